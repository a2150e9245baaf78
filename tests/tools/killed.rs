//! A command that is killed leaves no process and no temporary file.

use crate::support::{Running, wait_for, wait_until};
use crate::three_bugs;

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
        let folder = wait_for(|| work.input_folder());
        command.signal("KILL");
        wait_until(|| work.target_processes().is_empty() && !folder.exists());
        wait_until(|| work.names(".") == ["in", "target"]);
    }
}
