//! `MEMREZZ_OPTIONS`.

use crate::program::Program;
use crate::support::{stderr, stdout};
use std::os::unix::process::ExitStatusExt;
use std::process::Output;

const SIGABRT: i32 = 6;
const SIGSEGV: i32 = 11;

fn program() -> Program {
    Program::build("reported.c", &["-O1", "-g"])
}

#[track_caller]
fn assert_says(run: &Output, phrase: &str) {
    assert!(stderr(run).contains(phrase), "{phrase:?} is missing from:\n{}", stderr(run));
}

#[test]
fn options_choose_how_a_run_ends() {
    let program = program();
    assert_eq!(program.run(&["overflow"], "symbolize=0,exitcode=77").status.code(), Some(77));
    let aborted = program.run(&["overflow"], "symbolize=0:abort_on_error=1");
    assert_eq!(aborted.status.signal(), Some(SIGABRT));
    assert_says(&aborted, "heap-buffer-overflow");
    assert_eq!(program.run(&["wild-read"], "handle_segv=0").status.signal(), Some(SIGSEGV));
    assert_eq!(program.run(&["abort"], "").status.signal(), Some(SIGABRT));
    assert_says(&program.run(&["abort"], "symbolize=0:handle_abort=1"), "MemRezz: ABRT");
}

#[test]
fn options_shape_the_report() {
    let program = program();
    let run = program.run(&["overflow"], "symbolize=0:report_name=AddressSanitizer");
    assert_says(&run, "ERROR: AddressSanitizer: heap-buffer-overflow");
    assert_says(&run, "SUMMARY: AddressSanitizer: heap-buffer-overflow");
    assert_says(&run, "+0x");
    assert!(!stderr(&run).contains("store_to"));
    let without_symbolizer = program.run(&["overflow"], "external_symbolizer_path=missing");
    assert_says(&without_symbolizer, "SUMMARY: MemRezz: heap-buffer-overflow");
}

#[test]
fn log_path_takes_the_report_and_never_loses_it() {
    let program = program();
    assert_eq!(stderr(&program.run(&["overflow"], "symbolize=0:log_path=log")), "");
    let files = program.folder().read_dir().unwrap().map(|entry| entry.unwrap().path());
    let logs: Vec<_> = files.filter(|path| path.file_stem().unwrap() == "log").collect();
    assert_eq!(logs.len(), 1);
    assert!(std::fs::read_to_string(&logs[0]).unwrap().contains("heap-buffer-overflow"));
    let run = program.run(&["overflow"], "symbolize=0:log_path=missing/log");
    assert_says(&run, "cannot write to log_path missing/log");
    assert_says(&run, "heap-buffer-overflow");
}

#[test]
fn leaks_are_reported_only_on_request() {
    let program = program();
    assert_eq!(program.mistake(&["leak"], "", &[]), None);
    let run = program.run(&["leak"], "detect_leaks=1");
    assert_says(&run, "detected memory leaks");
    assert_says(&run, " in make_object ");
    assert_eq!((run.status.code(), stdout(&run).as_str()), (Some(1), "ok\n"));
}

#[test]
fn a_bad_option_is_named() {
    let program = program();
    assert_says(&program.run(&["nothing"], "symbolise=0"), "symbolise");
    assert_says(&program.run(&["nothing"], "exitcode=many"), "exitcode");
}
