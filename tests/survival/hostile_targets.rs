//! Targets that work against the fuzzer.

use crate::support::{Running, UNTIL_BUG, Workspace, finish, wait_for, wait_until};
use std::os::unix::fs::PermissionsExt;

/// With the flags that each needs.
const EXECUTORS: [(&str, &str); 3] =
    [("fork", ""), ("snapshot", ""), ("persistent", "-DHARNESS -fsanitize=fuzzer")];

fn hostile(flags: &str) -> Workspace {
    let work = Workspace::with_source("tests/survival/hostile.c", flags);
    work.write("in/calm", "zazz");
    work.write("in/wild", "zzza");
    work
}

fn arguments(executor: &str, options: &str) -> String {
    let file = if executor == "persistent" { "" } else { "@@" };
    format!("-i in -o out --executor {executor} -m 64 {options} -- ./target {file}")
}

/// Under each executor, the campaign gets to the bug, finds no other, and leaves no process.
fn survives_with(options: &str, mischief: &str, check: impl Fn(&Workspace, &str)) {
    for (executor, flags) in EXECUTORS {
        let work = hostile(flags);
        work.write("words", "\"bugs\"");
        let ending = finish(work.fuzzer(&arguments(executor, options)).env("MISCHIEF", mischief));
        ending.expect(1, "heap-buffer-overflow");
        assert_eq!(work.names("out/bugs").len(), 1, "{executor}: {}", ending.text);
        assert_eq!(work.target_processes(), [""; 0], "{executor}");
        check(&work, &ending.text);
    }
}

fn survives(mischief: &str, check: impl Fn(&Workspace, &str)) {
    survives_with(&format!("{UNTIL_BUG} -t 200+"), mischief, check);
}

/// A seeded campaign never cuts a slow run short, so a dictionary shortens its way to the bug.
fn survives_slow(mischief: &str, check: impl Fn(&Workspace, &str)) {
    survives_with(&format!("{UNTIL_BUG} -t 60+ -x words"), mischief, check);
}

fn saves_a_hang(work: &Workspace, _printed: &str) {
    assert!(!work.names("out/default/hangs").is_empty());
}

#[test]
fn hanging_with_every_signal_blocked() {
    survives_slow("hang", saves_a_hang);
}

/// Only a campaign without `-s` cuts runs short. Comparisons lead it to the bug, not luck.
#[test]
fn hanging_in_runs_that_are_cut_short() {
    survives_with("--until-bug -E 2000000 -t 200+", "hang", saves_a_hang);
}

#[test]
fn stopping_itself() {
    survives_slow("stop", saves_a_hang);
}

#[test]
fn killing_the_fork_server() {
    survives("kill-server", |_, _| ());
}

#[test]
fn killing_the_fork_server_all_through_a_batch() {
    let work = hostile(EXECUTORS[2].1);
    let mut fuzzer = work.fuzzer(&arguments("persistent", "-s 1 -E 1500"));
    let ending = finish(fuzzer.env("MISCHIEF", "kill-server-often"));
    assert!(work.has_passed("out/default", "execs_done", 1499), "{}", ending.text);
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
    survives_slow("flood", saves_a_hang);
}

#[test]
fn exhausting_memory() {
    survives_slow("hoard", |work, _| assert!(work.count("out/default", "total_ooms") > 0));
}

#[test]
fn scribbling_over_the_shared_memory() {
    survives_slow("scribble", |work, printed| {
        assert!(printed.contains("wrote over the memory that it shares"), "{printed}");
        assert!(work.count("out/default", "edges_found") < 100, "{printed}");
    });
}

#[test]
fn leaving_children() {
    survives("children", |_, _| ());
}

fn leaving_children_for_ever(executor: &str, work: &Workspace) -> Running {
    Running::start(work.fuzzer(&arguments(executor, "-t 200+")).env("MISCHIEF", "children"))
}

#[test]
fn children_do_not_pile_up_and_none_outlives_a_killed_fuzzer() {
    for (executor, flags) in EXECUTORS {
        let work = hostile(flags);
        let (campaign, mut most) = (leaving_children_for_ever(executor, &work), 0);
        wait_until(|| {
            most = most.max(work.target_processes().len());
            work.has_passed("out/default", "execs_done", 20_000)
        });
        // A persistent worker counts them only once in 1,024 runs.
        let limit = if executor == "persistent" { 1300 } else { 20 };
        assert!((1..limit).contains(&most), "{executor}: {most} processes");
        campaign.signal("KILL");
        wait_until(|| work.target_processes().is_empty());
    }
}

#[test]
fn the_inputs_folder_is_private_and_does_not_outlive_a_killed_fuzzer() {
    for executor in ["fork", "snapshot"] {
        let work = hostile("");
        let campaign = leaving_children_for_ever(executor, &work);
        wait_until(|| work.has_passed("out/default", "execs_done", 0));
        let folder = wait_for(|| work.input_folder());
        assert_eq!(folder.metadata().unwrap().permissions().mode() & 0o777, 0o700);
        campaign.signal("KILL");
        wait_until(|| !folder.exists());
    }
}
