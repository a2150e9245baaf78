//! Each says what will not work, and what will.

use crate::guest::{AARCH64, Guest, X86_64, on_both};
use crate::support::{UNTIL_BUG, Workspace, finish};

const GATE: &str = "tests/emulator/fixtures/gate.c";

#[track_caller]
fn all_refuse(work: &Workspace, arguments: &str, phrases: [&str; 2]) {
    work.write("input", "x");
    for ending in [
        work.memrezz(&format!("emulate {arguments}")),
        work.memrezz(&format!("replay -Q input {arguments}")),
        work.fuzz(&format!("-Q -o out {arguments}")),
    ] {
        ending.expect(2, phrases[0]).and(phrases[1]);
    }
    assert!(!work.path("out").exists());
}

#[test]
fn a_qemu_that_will_not_do() {
    let work = X86_64.with(GATE, "");
    let mut without_path = work.command(env!("CARGO_BIN_EXE_memrezz"), "emulate -- ./target");
    finish(without_path.env("PATH", "/nowhere")).expect(2, "cannot run qemu-x86_64");
    all_refuse(&work, "--qemu ./absent -- ./target", ["apt install qemu-user", "work without it"]);
    work.write_program("bare", "#!/bin/sh\nqemu-x86_64 \"$@\" | grep -v plugin\n");
    all_refuse(&work, "--qemu ./bare -- ./target", ["no plugin support", "Debian 13's is static"]);
    all_refuse(&work, "--qemu qemu-aarch64 -- ./target", ["emulates aarch64", "needs qemu-x86_64"]);
}

#[test]
fn a_file_that_cannot_be_emulated() {
    const MACHINE_AT: usize = 18;
    const RISC_V: u8 = 243;
    let work = X86_64.with(GATE, "");
    let mut program = work.read("target");
    work.write_program("cut", &program[..100]);
    all_refuse(&work, "-- ./cut", ["damaged ELF file", "copy it again"]);
    program[MACHINE_AT] = RISC_V;
    work.write_program("foreign", program);
    all_refuse(&work, "-- ./foreign", ["unsupported architecture: RISC-V", "x86-64 and aarch64"]);
    work.write_program("script", "#!/bin/sh\n");
    all_refuse(&work, "-- ./script", ["is a script", "its interpreter"]);
    X86_64.build(&work, GATE, "-fsanitize=address -o sanitized");
    all_refuse(&work, "-- ./sanitized", ["built with a sanitizer", "a plain build"]);
    work.build(GATE, "");
    all_refuse(&work, "-- ./target", ["built with memrezz-cc", "without -Q"]);
}

#[test]
fn a_sysroot_must_hold_the_loader() {
    let work = AARCH64.with(GATE, "-Wl,--dynamic-linker=/lib/ld-own.so.1");
    all_refuse(&work, "-- ./target", ["needs the loader /lib/ld-own.so.1", "--sysroot"]);
    all_refuse(&work, "--sysroot root -- ./target", ["is not a folder", "correct its path"]);
    work.write("root/lib/other", "");
    all_refuse(&work, "--sysroot root -- ./target", ["lacks /lib/ld-own.so.1", "stands for /"]);
    for (from, to) in [("ld-linux-aarch64.so.1", "ld-own.so.1"), ("libc.so.6", "libc.so.6")] {
        let libraries = std::path::Path::new("/usr/aarch64-linux-gnu/lib");
        std::fs::copy(libraries.join(from), work.path("root/lib").join(to)).unwrap();
    }
    work.write("input", "HEAP");
    work.memrezz("emulate --sysroot root -- ./target input").expect(1, "root/lib/libc.so.6+0x");
}

#[test]
fn a_plain_program_needs_q_and_so_do_its_options() {
    let work = X86_64.with(GATE, "");
    work.fuzz("-o out -- ./target").expect(2, "add -Q");
    work.fuzz("-Q -o out --module libc.so.6 -- ./target").expect(2, "gives no feedback");
    work.fuzz("-o out --module target -- ./target").expect(2, "--module needs -Q");
}

#[test]
fn an_allocator_of_the_programs_own_is_refused() {
    for flags in ["-DOWN_MALLOC", "-DOWN_MALLOC -g -fvisibility=hidden"] {
        let work = X86_64.with(GATE, flags);
        all_refuse(&work, "-- ./target", ["has its own malloc", "--no-checks"]);
        work.write("input", "HEAP");
        work.memrezz("emulate --no-checks -- ./target input").expect(0, "");
    }
}

#[test]
fn another_c_library_is_refused() {
    let work = X86_64.with(GATE, "-Wl,--dynamic-linker=./ld-musl-x86_64.so.1");
    std::fs::copy("/lib64/ld-linux-x86-64.so.2", work.path("ld-musl-x86_64.so.1")).unwrap();
    all_refuse(&work, "-- ./target", ["has another C library than glibc", "--no-checks"]);
    work.write("input", "HEAP");
    work.memrezz("emulate --no-checks -- ./target input").expect(0, "");
}

#[test]
fn a_program_that_becomes_another_is_refused() {
    Workspace::empty()
        .memrezz("emulate -- env true")
        .expect(2, "true\", which would not be checked");
}

fn a_static_binary_is_fuzzed_for_its_signals(guest: Guest) {
    let work = guest.with(GATE, "-O1 -static");
    all_refuse(&work, "-- ./target", ["statically linked", "--no-checks"]);
    work.memrezz("triage -Q -o bugs -i input -- ./target").expect(2, "statically linked");
    work.write("seeds/seed", "some words to start from");
    work.fuzz(&format!("-Q --no-checks -i seeds -o out {UNTIL_BUG} -- ./target @@"))
        .expect(1, "SEGV");
}

on_both!(a_static_binary_is_fuzzed_for_its_signals);
