//! What a report says.

use crate::program::Program;
use crate::support::stderr;

/// Each error of `reported.c`, with phrases that its report holds in this order.
type Expectations<'a> = &'a [(&'a str, &'a [&'a str])];

#[track_caller]
fn check(expectations: Expectations) {
    for level in ["-O0", "-O2"] {
        let program = Program::build("reported.c", &[level, "-g"]);
        for (error, phrases) in expectations {
            let run = program.run(&[error], "");
            let report = stderr(&run);
            assert_eq!(run.status.code(), Some(1), "{error} at {level}:\n{report}");
            phrases.iter().fold(report.as_str(), |rest, phrase| match rest.split_once(phrase) {
                Some((_, rest)) => rest,
                None => panic!("{error} at {level}: {phrase:?} is missing or misplaced:\n{report}"),
            });
        }
    }
}

#[test]
fn a_use_after_free_shows_three_stacks() {
    let freed = [
        "==ERROR: MemRezz: heap-use-after-free on address 0x",
        "\nREAD of size 4 at 0x",
        " thread T0\n    #0 0x",
        " in load_from ",
        "reported.c:14:",
        "\n    #1 0x",
        " in main ",
        " is located 4 bytes inside of 13-byte region [0x",
        "\nfreed by thread T0 here:\n",
        " in free",
        " in drop_object ",
        "\npreviously allocated by thread T0 here:\n",
        " in malloc",
        " in make_object ",
        "\nSUMMARY: MemRezz: heap-use-after-free ",
        "reported.c:14:",
        " in load_from\n",
    ];
    check(&[
        ("freed", &freed),
        ("freed-strlen", &["READ of size", " in strlen", " in measure ", " in main ", "freed by"]),
        ("freed-in-thread", &["thread T1", " in use_in_thread ", "freed by thread T0"]),
        (
            "double-free",
            &["attempting double-free", " in drop_object ", "freed by", "allocated by"],
        ),
    ]);
}

#[test]
fn an_overflow_gives_its_distance_from_the_object() {
    check(&[
        ("overflow", &["WRITE of size 1", "2 bytes after 13-byte region", " in make_object "]),
        ("underflow", &["READ of size 4", "4 bytes before 13-byte region"]),
        ("stack", &["0 bytes after 24-byte variable 'buffer'", "in frame own_buffer", "(line 19)"]),
        ("global", &["1 bytes after global variable 'table'", "reported.c", "of size 10"]),
    ]);
}

#[test]
fn a_wild_access_gives_its_address_and_direction() {
    check(&[
        ("wild-read", &["SEGV on unknown address 0x000000012340", "READ", "load_from", "main"]),
        ("wild-write", &["SEGV on unknown address 0x000000012341", "WRITE", "store_to", "main"]),
        ("null-write", &["SEGV on unknown address 0x000000000000", "WRITE", "zero page"]),
        ("wild-strlen", &["SEGV on unknown address 0x000000012340", "READ", " in measure "]),
        ("wild-call", &["SEGV on unknown address 0x000000012340", "jumped", " in main "]),
    ]);
}

#[test]
fn an_exhausted_stack_is_reported_in_any_thread() {
    check(&[
        ("recursion", &["stack-overflow on address", " T0)", " in recurse ", " in recurse "]),
        ("thread-recursion", &["stack-overflow on address", " T1)", " in recurse "]),
    ]);
}

#[test]
fn the_symbolizers_end_does_not_run_the_programs_handler() {
    check(&[("child-handler", &["heap-buffer-overflow", " in store_to ", "ABORTING"])]);
}
