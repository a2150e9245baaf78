//! What a report says, and which modules are looked at.

use crate::guest::{Guest, X86_64, on_both};
use crate::support::{Ending, Workspace, finish};
use memrezz_target::verdict::Report;

const STACKS: &str = "tests/emulator/fixtures/stacks.cpp";

/// The functions of each stack, as far as they have a source or are the library's entry.
fn stacks(run: &Ending) -> Vec<String> {
    let function = |line: &str| {
        let is_shown = line.contains("stacks.cpp:") || line.contains("memrezz-guest");
        Some(line.split_once(" in ").filter(|_| is_shown)?.1.split([' ', '(']).next()?.to_owned())
    };
    let frames = |part: &str| {
        let lines = part.lines().filter(|line| line.starts_with("    #"));
        lines.filter_map(function).collect::<Vec<_>>().join(" ")
    };
    run.expect(1, "").text.split("\n\n").map(frames).filter(|stack| !stack.is_empty()).collect()
}

fn the_shadow_stack_follows_every_way_out_of_a_function(guest: Guest) {
    let work = guest.with(STACKS, "-O1 -g -fno-inline");
    let run = |way: &str| work.memrezz(&format!("emulate -- ./target {way}"));
    for way in ["return", "longjmp", "throw", "signal"] {
        let expected = ["use work main", "free release work main", "malloc make work main"];
        assert_eq!(stacks(&run(way)), expected, "{way}");
    }
    let threaded = run("thread");
    threaded.and("freed by thread T1").and("previously allocated by thread T0");
    assert_eq!(stacks(&threaded)[1], "free release");
    let wild = run("wild");
    assert_eq!(
        stacks(wild.and("SEGV on unknown address 0x000000000010").and("a WRITE")),
        ["use work main"]
    );
    assert_eq!(stacks(run("strlen").and("SEGV")), ["strlen work main"]);
    assert_eq!(stacks(run("jump").and("jumped to this address")), ["work main"]);
    run("recurse").expect(1, "stack-overflow on address");
}

fn a_stripped_program_is_reported_by_module_and_offset(guest: Guest) {
    let work = guest.with(STACKS, "-O1 -g -fno-inline");
    finish(&mut work.command(format!("{}-linux-gnu-strip", guest.0), "target -o stripped"))
        .expect(0, "");
    let report = Report::parse(&work.memrezz("emulate -- ./stripped return").text).unwrap();
    let frame = &report.frames[0];
    assert!(frame.module.as_ref().unwrap().ends_with("/stripped") && frame.function.is_none());
    let question = format!("-f -C -e target {:#x}", frame.offset.unwrap());
    finish(&mut work.command(format!("{}-linux-gnu-addr2line", guest.0), &question))
        .expect(0, "use(");
}

on_both!(the_shadow_stack_follows_every_way_out_of_a_function a_stripped_program_is_reported_by_module_and_offset);

fn with_options(work: &Workspace, options: &str, arguments: &str) -> Ending {
    finish(work.command(env!("CARGO_BIN_EXE_memrezz"), arguments).env("MEMREZZ_OPTIONS", options))
}

#[test]
fn the_runtimes_options_apply() {
    let work = X86_64.with(STACKS, "-O1");
    let run = |options| with_options(&work, options, "emulate -- ./target return");
    run("exitcode=7:report_name=AddressSanitizer")
        .expect(7, "ERROR: AddressSanitizer: heap-use-after-free");
    assert_eq!(run("abort_on_error=1").status, None);
    assert_eq!(run("log_path=report").expect(1, "").text, "");
    assert!(work.names(".").iter().any(|name| name.starts_with("report.")));
    run("exitcode=many").expect(2, "`many` is not a value for `exitcode`");
}

#[test]
fn only_the_chosen_modules_are_checked() {
    let work = X86_64.with("tests/emulator/fixtures/library.c", "-O1 -shared -fPIC");
    std::fs::rename(work.path("target"), work.path("libextra.so")).unwrap();
    X86_64.build(
        &work,
        "tests/emulator/fixtures/caller.c",
        "-L. -lextra -Wl,-rpath,$ORIGIN -o target",
    );
    let run = |options: &str| work.memrezz(&format!("emulate {options} -- ./target"));
    run("").expect(1, "in read_byte").and("libextra.so+0x");
    run("--module libextra").expect(1, "heap-buffer-overflow");
    run("--module target").expect(0, "");
    run("--exclude-module libextra.so").expect(0, "");
    run("--no-checks").expect(0, "");
    run("--module libabsent").expect(0, "loaded no module named \"libabsent\"");
}
