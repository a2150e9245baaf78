//! A job that would test nothing is refused.

use crate::support::Workspace;
use crate::{PROGRAM, program};

const FLAG: &str = "--allow-untested";

#[track_caller]
fn assert_refused_without_flag(work: &Workspace, target: &str, cause: &str) {
    work.inputs("in", "plain");
    for job in
        ["memrezz-fuzz -i in -o out -E 10", "memrezz replay in", "memrezz triage -i in -o out"]
    {
        work.shell(&format!("rm -rf out; {job} -- {target}")).expect(2, cause).and(FLAG);
        work.shell(&format!("rm -rf out; {job} {FLAG} -- {target}")).expect(0, "");
    }
}

#[test]
fn a_target_that_never_sees_its_input() {
    let work = program("");
    work.write("other", "plain");
    assert_refused_without_flag(&work, "./target other", "put @@");
    assert_refused_without_flag(&work, "./target other @@", "never reads the file at @@");
}

#[test]
fn a_target_whose_code_has_no_checks() {
    let work = program("-fno-sanitize=address");
    assert_refused_without_flag(&work, "./target @@", "has checks");
    work.shell("cc -w -c $TESTS/verdicts/fixtures/program.c; memrezz-cc program.o -o target")
        .expect(0, "");
    work.memrezz("replay in -- ./target @@").expect(2, "has checks");
    work.fuzz("-o plain -E 10 -- ./target @@").expect(2, "memrezz-cc");

    work.build(PROGRAM, "--memrezz-sanitizer=none");
    work.fuzz("-o chosen -E 10 -- ./target @@").expect(0, "0 bugs");
}

#[test]
fn an_emulated_wrapper_whose_program_would_run_natively() {
    let work = Workspace::empty();
    work.inputs("in", "spills");
    work.shell("cc -w $TESTS/verdicts/fixtures/program.c -o target").expect(0, "");
    work.memrezz("replay -Q in -- ./target @@").expect(1, "heap-buffer-overflow");
    work.memrezz("replay -Q in -- env ./target @@").expect(2, "./target");
    work.fuzz("-Q -i in -o out -E 10 -- env ./target @@").expect(2, "./target");
}
