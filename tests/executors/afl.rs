//! AFL++'s own tools run the default build.

use crate::session::{AFL_LOOP, HARNESS, PARSER};
use crate::support::{output, stdout};
use std::fs::{self, File};
use std::path::Path;
use std::process::Command;

/// These keep AFL++ from asking for changes to the system's settings.
fn afl(tool: &str, folder: &Path) -> Command {
    let settings = [
        "AFL_SKIP_CPUFREQ",
        "AFL_NO_AFFINITY",
        "AFL_NO_UI",
        "AFL_I_DONT_CARE_ABOUT_MISSING_CRASHES",
    ];
    let mut command = Command::new(tool);
    command.envs(settings.map(|name| (name, "1"))).current_dir(folder);
    command
}

fn showmap_tells_inputs_apart(program: &Path) {
    const CRASHED: i32 = 2;
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name);
    fs::create_dir(path("in")).unwrap();
    let showmap = |input: &str| {
        fs::write(path("input"), input).unwrap();
        let mut command = afl("afl-showmap", folder.path());
        command.args(["-o", "map", "--"]).arg(program).stdin(File::open(path("input")).unwrap());
        (output(&mut command).status.code(), fs::read_to_string(path("map")).unwrap())
    };
    let (text, empty) = (showmap("text"), showmap(""));
    assert_eq!((text.0, empty.0), (Some(0), Some(0)));
    assert_ne!(text.1, empty.1);
    assert_eq!(showmap("text"), text);
    assert_eq!(showmap("!").0, Some(CRASHED));

    // For a folder it uses the fork server.
    for name in ["in/a", "in/b"] {
        fs::write(path(name), "text").unwrap();
    }
    let mut command = afl("afl-showmap", folder.path());
    let result = output(command.args(["-i", "in", "-o", "maps", "--"]).arg(program));
    assert!(result.status.success(), "{}", stdout(&result));
    let maps = ["maps/a", "maps/b"].map(|name| fs::read_to_string(path(name)).unwrap());
    assert!(!maps[0].is_empty());
    assert_eq!(maps[0], maps[1]);
}

pub fn fuzz_finds_the_overflow(program: &Path, arguments: &[&str]) {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name);
    fs::create_dir(path("in")).unwrap();
    // One bit away from the input that overflows.
    fs::write(path("in/seed"), " ").unwrap();
    let mut command = afl("afl-fuzz", folder.path());
    command.env("AFL_BENCH_UNTIL_CRASH", "1");
    command.args(["-i", "in", "-o", "out", "-s", "1", "-V", "30", "-t", "2000", "--"]);
    let result = output(command.arg(program).args(arguments));
    assert!(result.status.success(), "{}", stdout(&result));
    let crashes = fs::read_dir(path("out/default/crashes")).unwrap().map(|it| it.unwrap().path());
    let crashes: Vec<_> = crashes.filter(|it| it.to_string_lossy().contains("sig:06")).collect();
    assert!(!crashes.is_empty(), "{}", stdout(&result));
    assert!(crashes.iter().all(|crash| fs::read(crash).unwrap().starts_with(b"!")));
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
