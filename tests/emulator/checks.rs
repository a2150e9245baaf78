//! What is caught and what is not, on fixtures that list their own cases.

use crate::guest::{Guest, X86_64, on_both};
use crate::support::{Workspace, finish};

const HEAP: &str = "tests/emulator/fixtures/heap.cpp";
/// A binary does not say where its locals and globals begin and end. And this `qsort` is given one
/// element too many, but never touches it.
const UNDETECTED: [&str; 3] = ["stack-", "global-", "qsort|"];

#[track_caller]
fn check_cases(work: &Workspace) {
    check_cases_within("unlimited", work);
}

/// `kibibytes` of address space.
#[track_caller]
fn check_cases_within(kibibytes: &str, work: &Workspace) {
    let list = work.memrezz("emulate -- ./target");
    let cases = list.expect(0, "|").text.lines();
    let mistake = |line: &str| {
        let (name, phrases) = line.split_once('|').unwrap();
        let script = format!(r#"ulimit -v {kibibytes}; exec memrezz emulate -- ./target "$0""#);
        let run = finish(work.script(&script).arg(name).env("MEMREZZ_OPTIONS", "symbolize=0"));
        let is_right = match phrases {
            "" => run.status == Some(0) && run.text == "ok\n",
            _ => run.status == Some(1) && phrases.split('|').all(|it| run.text.contains(it)),
        };
        (!is_right).then(|| format!("{line}: {:?}\n{:.600}\n", run.status, run.text))
    };
    let detectable = cases.filter(|line| !UNDETECTED.iter().any(|kind| line.contains(kind)));
    let detectable: Vec<_> = detectable.collect();
    assert!(!detectable.is_empty(), "nothing ran");
    let mistakes: String = detectable.into_iter().filter_map(mistake).collect();
    assert!(mistakes.is_empty(), "{mistakes}");
}

fn heap_errors(guest: Guest) {
    check_cases(&guest.with(HEAP, "-O2"));
}

#[test]
fn heap_errors_unoptimised_at_a_fixed_address() {
    check_cases(&X86_64.with(HEAP, "-O0 -fno-pie -no-pie"));
}

#[test]
fn only_an_instructions_own_operand_is_checked() {
    check_cases(&X86_64.with("tests/emulator/fixtures/vectors.cpp", "-O1"));
}

#[test]
fn new_memory_is_not_zero() {
    check_cases(&X86_64.with("tests/sanitizer/fixtures/fresh.cpp", "-O1"));
}

#[test]
fn a_limited_address_space_is_enough() {
    let work = X86_64.with("tests/sanitizer/fixtures/limited.cpp", "-O1 -DUSABLE=200");
    check_cases_within("1048576", &work);
}

fn the_sanitizers_common_errors(guest: Guest) {
    check_cases(&guest.with("tests/sanitizer/fixtures/errors.cpp", "-O1"));
}

fn the_sanitizers_library_calls(guest: Guest) {
    check_cases(
        &guest.with("tests/sanitizer/fixtures/libc_errors.cpp", "-O0 -fno-builtin -fpermissive"),
    );
}

fn correct_programs(guest: Guest) {
    let work = guest.with("tests/emulator/fixtures/correct.cpp", "-O2 -D_FORTIFY_SOURCE=2");
    guest.build(&work, "tests/emulator/fixtures/library.c", "-O2 -shared -fPIC -o libextra.so");
    check_cases(&work);
}

#[test]
fn a_programs_own_operator_new_is_kept() {
    check_cases(&X86_64.with("tests/sanitizer/fixtures/replaced_new.cpp", "-O1"));
}

fn string_functions_give_the_c_librarys_results(guest: Guest) {
    let work = guest.with("tests/emulator/fixtures/strings.c", "-O1 -fno-builtin");
    let plain = work.memrezz("emulate --no-checks -- ./target");
    plain.expect(0, "wcscpy");
    assert_eq!(work.memrezz("emulate -- ./target").expect(0, "").text, plain.text);
}

on_both!(heap_errors the_sanitizers_common_errors the_sanitizers_library_calls correct_programs string_functions_give_the_c_librarys_results);
