//! A command that is killed leaves no process and no temporary file.

use crate::three_bugs;
use crate::workspace::{Running, wait_until};
use std::path::PathBuf;

#[test]
fn nothing_outlives_a_killed_command() {
    let work = three_bugs("", &[("in/hang", "!h")]);
    for args in [
        "minimize -i in/hang -o small",
        "throughput --seconds 120 in",
        "compare-executors --orders 100 in",
    ] {
        let args = format!("{args} -- ./target @@");
        let command = Running::start(&mut work.command(env!("CARGO_BIN_EXE_memrezz"), &args));
        let input = std::cell::OnceCell::new();
        wait_until(|| {
            let line = work.target_processes().pop().unwrap_or_default();
            line.split('\0').nth(1).is_some_and(|file| input.set(PathBuf::from(file)).is_ok())
        });
        command.signal("KILL");
        let folder = input.get().unwrap().parent().unwrap();
        wait_until(|| work.target_processes().is_empty() && !folder.exists());
        wait_until(|| work.names(".") == ["in", "target"]);
    }
}
