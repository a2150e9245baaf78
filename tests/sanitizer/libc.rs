//! A checked library function gives what the library's own gives.

use crate::program::Program;
use crate::support::{stderr, stdout};

#[track_caller]
fn compare_with_plain_clang(flags: &[&str]) {
    let [plain, checked] = [Program::build_plain, Program::build]
        .map(|build| build("libc_results.c", flags).run(&[], ""));
    assert!(plain.status.success(), "{}", stderr(&plain));
    assert!(checked.status.success(), "{}", stderr(&checked));
    let (expected, actual) = (stdout(&plain), stdout(&checked));
    for (expected, actual) in expected.lines().zip(actual.lines()) {
        assert_eq!(expected, actual);
    }
    assert_eq!(expected.lines().count(), actual.lines().count());
}

#[test]
fn valid_calls_keep_their_results() {
    compare_with_plain_clang(&["-O0", "-fno-builtin"]);
}

#[test]
fn valid_fortified_calls_keep_their_results() {
    compare_with_plain_clang(&["-O2", "-fno-builtin", "-D_FORTIFY_SOURCE=2"]);
}
