//! What new memory holds, and the address space that the heap takes.

use crate::program::Program;

/// How large a heap `min-shadow` finds room for depends on the layout, which this fixes.
const LIMITED: &str = "ulimit -v 1048576; exec setarch --addr-no-randomize";

fn build(fixture: &str, sanitizer: &str, flags: &[&str]) -> Program {
    let sanitizer = format!("--memrezz-sanitizer={sanitizer}");
    Program::build(fixture, &[&["-O1", &sanitizer], flags].concat())
}

#[test]
fn new_memory_is_not_zero() {
    for sanitizer in ["token", "token-lite", "token-paper", "min-shadow", "tree"] {
        let mut program = build("fresh.cpp", sanitizer, &[]);
        program.check_cases("quarantine_size_mb=0");
        program.start_with(LIMITED);
        program.check_cases("quarantine_size_mb=0");
    }
}

#[test]
fn clearing_a_huge_object_touches_no_page_that_it_need_not() {
    for sanitizer in ["token", "min-shadow", "tree"] {
        build("clearing.cpp", sanitizer, &[]).check_cases("");
    }
}

#[test]
fn most_of_a_limited_address_space_is_usable() {
    for (sanitizer, megabytes) in [("token", 900), ("tree", 750), ("min-shadow", 200)] {
        let mut program = build("limited.cpp", sanitizer, &[&format!("-DUSABLE={megabytes}")]);
        program.start_with(LIMITED);
        program.check_cases("");
    }
}

#[test]
fn a_program_may_limit_its_own_address_space() {
    build("limited.cpp", "token", &["-DOWN_LIMIT"]).check_cases("");
}

#[test]
fn the_reservation_is_neither_dumped_nor_locked() {
    for sanitizer in ["token", "min-shadow", "tree"] {
        build("reservation.cpp", sanitizer, &[]).check_cases("");
    }
}
