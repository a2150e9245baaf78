//! From many crashes to a few folders.

use crate::support::{Workspace, finish, llvm_tool, source};
use crate::{THREE_BUGS, three_bugs};

/// The minimised input of each bug, in order.
fn inputs(work: &Workspace, output: &str) -> Vec<String> {
    let input = |id| String::from_utf8(work.read(&format!("{output}/bugs/{id}/input"))).unwrap();
    let mut inputs: Vec<_> = work.names(&format!("{output}/bugs")).iter().map(input).collect();
    inputs.sort();
    inputs
}

#[test]
fn a_thousand_crashes_of_three_bugs_become_three_folders() {
    let work = three_bugs("", &[]);
    for number in 0..1000 {
        let path = format!("{number:010b}").replace('0', "(").replace('1', "[");
        let bug = ["a", "b", "c"][number % 3];
        work.write(&format!("crashes/{number}"), format!("{path}{number}!{bug} and so on"));
    }
    work.memrezz("triage -i crashes -o out -j 2 -- ./target @@")
        .expect(1, "1000 inputs: 3 bugs")
        .and("(334 inputs)");
    assert_eq!(inputs(&work, "out"), ["!a", "!b", "!c"]);
    assert_eq!(work.names("out"), [".triaged", "bugs"]);
    assert_eq!(work.names("crashes").len(), 1000);
}

#[test]
fn a_folder_tells_of_its_minimised_input_and_its_script_spares_that_input() {
    let work = three_bugs("", &[("crash", "((some text!c")]);
    work.memrezz("triage -i crash -o it's$(out) -- ./target @@ remove").expect(1, "1 bug");
    let folder = format!("it's$(out)/bugs/{}", work.names("it's$(out)/bugs")[0]);
    let read = |name| String::from_utf8(work.read(&format!("{folder}/{name}"))).unwrap();
    for _ in 0..2 {
        let mut script = work.command(work.path(&folder).join("replay.sh"), "");
        finish(script.current_dir("/")).expect(1, "heap-use-after-free").and("three_bugs.c:");
    }
    finish(&mut work.command(work.path(&folder).join("replay.sh"), "echo"))
        .expect(0, "input remove");
    assert_eq!([read("input"), read("original")], ["!c", "((some text!c"]);
    assert!(!read("report.txt").contains("round_bracket"));
    let json: serde_json::Value = serde_json::from_str(&read("report.json")).unwrap();
    let sizes = (&json["input_bytes"], &json["original_bytes"], &json["minimized"]);
    assert_eq!(sizes, (&2.into(), &13.into(), &true.into()));
    work.memrezz("replay it's$(out)/bugs -- ./target")
        .expect(1, "2 inputs: 0 passed")
        .and("callers/round_bracket");
}

#[test]
fn only_the_crashes_of_other_fuzzers_folders_are_taken_and_the_stale_ones_are_kept() {
    let artifact = format!("libfuzzer/crash-{}", "5e".repeat(20));
    let work = three_bugs(
        "",
        &[
            ("afl/main/fuzzer_stats", "!b"),
            ("afl/main/queue/id:000000", "!b"),
            ("afl/main/hangs/id:000000", "!h"),
            ("afl/main/crashes/README.txt", "!b"),
            ("afl/main/crashes/id:000000,sig:06", "x!a"),
            ("afl/main/crashes.2024-01-01-00:00:00/id:000000,sig:06", "fixed since"),
            ("libfuzzer/fuzz-0.log", "!b"),
            (&artifact, "x!c"),
        ],
    );
    work.memrezz("triage -i afl -o out -- ./target @@").expect(1, "2 inputs: 1 bug, and 1 that");
    let [stale] = &work.names("out/unconfirmed")[..] else { panic!("one did not crash") };
    assert!(stale.starts_with("no-crash,"));
    assert_eq!(work.read(&format!("out/unconfirmed/{stale}")), b"fixed since");

    work.memrezz("triage -i afl -i libfuzzer -o out -- ./target @@").expect(1, "(1 input, known)");
    assert_eq!(
        (inputs(&work, "out"), work.names("out/unconfirmed").len()),
        (vec!["!a".into(), "!c".into()], 1)
    );
}

#[test]
fn crashes_that_the_target_never_sees_get_advice() {
    let work = three_bugs("", &[("crash", "!a"), ("empty", "")]);
    work.memrezz("triage -i crash -o out -- ./target empty").expect(2, "put @@");
    work.memrezz("triage -i crash -o crash/out -- ./target").expect(2, "cannot write to crash/out");
}

#[test]
fn a_libfuzzer_build_with_asan_has_the_same_bugs() {
    let work =
        three_bugs("", &[("in/1", "(!a"), ("in/2", "[!b"), ("in/3", "([!c"), ("in/4", "[(!b")]);
    let flags = "-O2 -g -DHARNESS -fsanitize=address,fuzzer -o asan";
    finish(work.command(llvm_tool("clang"), flags).arg(source(THREE_BUGS))).expect(0, "");
    work.memrezz("triage -i in -o own -- ./target").expect(1, "3 bugs");
    work.memrezz("triage -i in -o other -- ./asan").expect(1, "3 bugs");
    assert_eq!(work.names("other/bugs"), work.names("own/bugs"));
    assert_eq!(inputs(&work, "other"), ["!a", "!b", "!c"]);
}
