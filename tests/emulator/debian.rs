//! Debian's own programs do ordinary work as they do natively, with no report.

use crate::support::{Workspace, finish_with_stdin, source};
use std::fs::File;

#[track_caller]
fn runs_as_natively(program: &str, arguments: &[&str], stdin: Option<&str>) {
    let work = Workspace::empty();
    let emulated = work.command(env!("CARGO_BIN_EXE_memrezz"), &format!("emulate -- {program}"));
    let [native, emulated] = [work.command(program, ""), emulated].map(|mut command| {
        command.args(arguments).current_dir(source("")).env("LC_ALL", "C.UTF-8");
        finish_with_stdin(&mut command, File::open(source(stdin.unwrap_or("/dev/null"))).unwrap())
    });
    assert!(!native.expect(0, "").text.is_empty());
    assert_eq!(emulated.expect(0, "").text, native.text);
}

#[test]
fn xmllint() {
    let seeds =
        ["doctype", "elements", "namespaces"].map(|it| format!("targets/libxml2/seeds/{it}.xml"));
    let arguments = ["--format", "--encode", "ISO-8859-15", &seeds[0], &seeds[1], &seeds[2]];
    runs_as_natively("/usr/bin/xmllint", &arguments, None);
}

#[test]
fn readelf() {
    runs_as_natively("/usr/bin/readelf", &["-aW", "--debug-dump=frames", "/bin/ls"], None);
}

#[test]
fn file() {
    runs_as_natively(
        "/usr/bin/file",
        &["/bin/ls", "README.md", "Cargo.lock", "scripts/lint"],
        None,
    );
}

#[test]
fn sqlite3() {
    runs_as_natively("/usr/bin/sqlite3", &[], Some("targets/sqlite/workload.sql"));
}

#[test]
fn python3() {
    runs_as_natively("/usr/bin/python3", &["-B", "tests/emulator/fixtures/work.py"], None);
}

#[test]
fn the_environment_and_the_descriptors_are_the_programs_own() {
    runs_as_natively("/bin/sh", &["-c", "env | sort; ls /proc/self/fd; echo \"$0\""], None);
}
