//! AFL++'s tools with no plugin. `tests/executors/afl.rs` has the plainest cases.

use crate::support::{finish, output};
use crate::targets::{HARNESS, target};
use std::collections::HashSet;

/// Runs one input for each mood. Returns how many processes ended runs, and their moods in order.
fn run_moods(moods: &str, executor: &str) -> (usize, String) {
    let work = target("moods", "", "");
    for (number, mood) in moods.chars().enumerate() {
        work.write(&format!("moods/{number:03}"), mood.to_string());
    }
    let mut command = work.afl("afl-showmap", "-q -t 1000 -i moods -o maps -- ./target");
    output(command.env("MEMREZZ_EXECUTOR", executor).env("MEMREZZ_OPTIONS", "keep_files=1"));
    let runs = work.text("runs");
    let runs = runs.lines().map(|line| line.split_once(' ').unwrap());
    let (processes, moods): (HashSet<_>, String) = runs.unzip();
    (processes.len(), moods)
}

#[test]
fn an_unmodified_program_is_restored_unless_the_user_asks_for_fork() {
    let moods = "a".repeat(100);
    assert!(run_moods(&moods, "auto").0 < 20);
    assert_eq!(run_moods(&moods, "snapshot"), (1, moods.clone()));
    assert_eq!(run_moods(&moods, "fork"), (100, moods));
}

#[test]
fn runs_go_on_after_escapes_and_time_outs_and_escaped_time_outs() {
    let mut ended: Vec<char> = run_moods("aebHchdaaaa", "snapshot").1.chars().collect();
    ended.sort_unstable();
    assert_eq!(String::from_iter(ended), "aaaaabcde");
}

#[test]
fn a_program_that_can_tell_snapshots_from_forks_is_forked() {
    let moods = "p".repeat(50);
    assert_eq!(run_moods(&moods, "snapshot").1, "p");
    assert!(run_moods(&moods, "auto").0 >= 50);
}

#[test]
fn the_same_build_logs_comparisons() {
    let work = target("magic", "", "0123456789abcdefghijklmn");
    let mut command = work.with_plugin("hybrid", "-i in -c ./target -E 500000 -- ./target");
    for has_plugin in [true, false] {
        if !has_plugin {
            command.env_remove("AFL_CUSTOM_MUTATOR_LIBRARY");
        }
        finish(command.env("AFL_NO_AUTODICT", "1")).expect(0, "");
        assert_eq!(work.stat("out/default", "saved_crashes"), "1");
    }
}

#[test]
fn cmin_keeps_one_input_for_each_path() {
    let work = target("word", "", "xxx");
    for input in ["yyy", "bxx", "byy", "bux"] {
        work.write(&format!("in/{input}"), input);
    }
    finish(&mut work.afl("afl-cmin", "-i in -o kept -- ./target @@")).expect(0, "");
    assert_eq!(std::fs::read_dir(work.path("kept")).unwrap().count(), 3);
}

#[test]
fn tmin_shrinks_a_crash() {
    let work = target("word", "", "bug and more");
    finish(&mut work.afl("afl-tmin", "-i in/seed -o least -- ./target @@")).expect(0, "");
    assert_eq!(work.text("least"), "bug");
}

#[test]
fn a_rejected_input_shows_no_edges() {
    let work = target("table", HARNESS, "long enough");
    work.write("in/short", "short");
    finish(&mut work.afl("afl-showmap", "-i in -o maps -- ./target")).expect(0, "");
    let has_edges = |map| work.text(map).lines().any(|line| !line.starts_with("000000:"));
    assert!(has_edges("maps/seed") && !has_edges("maps/short"));
}
