//! AFL++'s own tools run the default build.

use crate::session::{AFL_LOOP, HARNESS, PARSER};
use crate::support::{Workspace, finish, finish_with_stdin};
use std::fs::File;
use std::path::Path;

fn showmap_tells_inputs_apart(program: &Path) {
    const CRASHED: i32 = 2;
    let work = Workspace::empty();
    let showmap = |input: &str| {
        work.write("input", input);
        let input = File::open(work.path("input")).unwrap();
        let ending = finish_with_stdin(work.afl("afl-showmap", "-o map --").arg(program), input);
        (ending.status, work.text("map"))
    };
    let (text, empty) = (showmap("text"), showmap(""));
    assert_eq!((text.0, empty.0), (Some(0), Some(0)));
    assert_ne!(text.1, empty.1);
    assert_eq!(showmap("text"), text);
    assert_eq!(showmap("!").0, Some(CRASHED));

    // For a folder it uses the fork server.
    work.write("in/a", "text");
    work.write("in/b", "text");
    finish(work.afl("afl-showmap", "-i in -o maps --").arg(program)).expect(0, "");
    assert!(!work.text("maps/a").is_empty());
    assert_eq!(work.text("maps/a"), work.text("maps/b"));
}

pub fn fuzz_finds_the_overflow(program: &Path, arguments: &[&str]) {
    let work = Workspace::empty();
    // One bit away from the input that overflows.
    work.write("in/seed", " ");
    let ending = finish(work.afl_fuzz("-i in -E 200000 --").arg(program).args(arguments));
    ending.expect(0, "");
    let mut crashes = work.saved("out/default/crashes");
    crashes.retain(|(name, _)| name.contains("sig:06"));
    assert!(!crashes.is_empty(), "{}", ending.text);
    assert!(crashes.iter().all(|(_, input)| input.starts_with(b"!")));
}

#[test]
fn showmap_runs_an_ordinary_program() {
    showmap_tells_inputs_apart(&PARSER);
}

#[test]
fn showmap_runs_a_harness() {
    showmap_tells_inputs_apart(&HARNESS);
}

#[test]
fn fuzz_runs_an_ordinary_program() {
    fuzz_finds_the_overflow(&PARSER, &["@@"]);
    fuzz_finds_the_overflow(&PARSER, &[]);
}

#[test]
fn fuzz_runs_a_harness() {
    fuzz_finds_the_overflow(&HARNESS, &[]);
}

#[test]
fn fuzz_runs_afl_loop() {
    fuzz_finds_the_overflow(&AFL_LOOP, &[]);
}
