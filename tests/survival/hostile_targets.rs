//! Targets that work against the fuzzer.

use crate::workspace::{Running, UNTIL_BUG, Workspace, finish, wait_until};
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

/// With the flags that each needs.
const EXECUTORS: [(&str, &str); 3] =
    [("fork", ""), ("snapshot", ""), ("persistent", "-DHARNESS -fsanitize=fuzzer")];

fn hostile(flags: &str) -> Workspace {
    let work = Workspace::with_source("tests/survival/hostile.c", flags);
    work.write("in/calm", "aaaz");
    work.write("in/wild", "aaaa");
    work
}

fn arguments(executor: &str, options: &str) -> String {
    let file = if executor == "persistent" { "" } else { "@@" };
    format!("-i in -o out --executor {executor} -t 200+ -m 64 {options} -- ./target {file}")
}

/// Under each executor, the campaign gets to the bug, finds no other, and leaves no process.
fn survives(mischief: &str, check: impl Fn(&Workspace, &str)) {
    for (executor, flags) in EXECUTORS {
        let work = hostile(flags);
        let ending = finish(work.fuzzer(&arguments(executor, UNTIL_BUG)).env("MISCHIEF", mischief));
        ending.expect(1, "heap-buffer-overflow");
        assert_eq!(work.names("out/bugs").len(), 1, "{executor}: {}", ending.text);
        assert_eq!(work.target_processes(), [""; 0], "{executor}");
        check(&work, &ending.text);
    }
}

fn saves_a_hang(work: &Workspace, _printed: &str) {
    assert!(!work.names("out/default/hangs").is_empty());
}

#[test]
fn hanging_with_every_signal_blocked() {
    survives("hang", saves_a_hang);
}

#[test]
fn stopping_itself() {
    survives("stop", saves_a_hang);
}

#[test]
fn killing_the_fork_server() {
    survives("kill-server", |_, _| ());
}

#[test]
fn closing_every_descriptor() {
    survives("close", |_, _| ());
}

#[test]
fn reusing_every_descriptor() {
    survives("reuse", |_, _| ());
}

#[test]
fn flooding_its_output() {
    survives("flood", saves_a_hang);
}

#[test]
fn exhausting_memory() {
    survives("hoard", |work, _| assert!(work.count("out/default", "total_ooms") > 0));
}

#[test]
fn scribbling_over_the_shared_memory() {
    survives("scribble", |work, printed| {
        assert!(printed.contains("wrote over the memory that it shares"), "{printed}");
        assert!(work.count("out/default", "edges_found") < 100, "{printed}");
    });
}

#[test]
fn leaving_children() {
    survives("children", |_, _| ());
}

#[test]
fn children_do_not_pile_up_and_nothing_outlives_a_killed_fuzzer() {
    for (executor, flags) in EXECUTORS {
        let work = hostile(flags);
        let campaign =
            Running::start(work.fuzzer(&arguments(executor, "")).env("MISCHIEF", "children"));
        let mut most = 0;
        while work.count("out/default", "execs_done") < 20_000 {
            most = most.max(work.target_processes().len());
            std::thread::sleep(std::time::Duration::from_millis(50));
        }
        // A persistent worker counts them only once in 1,024 runs.
        assert!(
            most < if executor == "persistent" { 1300 } else { 20 },
            "{executor}: {most} processes"
        );

        let command_lines = std::iter::repeat_with(|| work.target_processes()).flatten();
        let file = command_lines.map(|line| line.split('\0').nth(1).map(str::to_owned)).next();
        let folder = file.flatten().and_then(|file| Some(Path::new(&file).parent()?.to_owned()));
        if let Some(Ok(folder)) = folder.as_ref().map(fs::metadata) {
            assert_eq!(folder.permissions().mode() & 0o777, 0o700);
        }
        campaign.signal("KILL");
        wait_until(|| work.target_processes().is_empty());
        wait_until(|| folder.as_ref().is_none_or(|folder| !folder.exists()));
    }
}
