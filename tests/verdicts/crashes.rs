//! A crash that the target really had counts.

use crate::support::{UNTIL_BUG, Workspace, finish};
use crate::{OVERFLOW, harness, program};

#[test]
fn an_error_is_seen_whatever_the_target_does_to_hide_it() {
    let work = program("");
    let wild = "SEGV in store_wildly at program.c:";
    let overflows = ["redirects", "closes", "ignores", "forks", "cramps"].map(|it| (it, OVERFLOW));
    for (word, error) in overflows.into_iter().chain([("handles", wild), ("jumps", wild)]) {
        work.inputs(word, word);
        work.memrezz(&format!("replay {word} -- ./target @@")).expect(1, error);
        work.memrezz(&format!("minimize -i {word}/{word} -o {word}.min -- ./target @@"))
            .expect(0, "");
        work.write(&format!("{word}/plain"), "plain");
        work.memrezz(&format!("distill -i {word} -o {word}.few -- ./target @@")).expect(1, word);
        work.dictionary(word);
        for executor in ["fork", "snapshot"] {
            let args = format!("-o {word}.{executor} -x words --executor {executor} {UNTIL_BUG}");
            work.fuzz(&format!("{args} -- ./target @@")).expect(1, error);
        }
    }
}

#[test]
fn a_symbolizer_that_hangs_or_babbles_costs_only_the_names() {
    let work = program("");
    work.inputs("in", "spills");
    for (name, body) in [("hangs", "exec sleep 600"), ("babbles", "exec yes '{odd'")] {
        work.write_program(name, format!("#!/bin/sh\n{body}\n"));
        let settings = format!("export MEMREZZ_OPTIONS=external_symbolizer_path=$PWD/{name}");
        for command in ["./target in/spills", "memrezz replay in -- ./target @@"] {
            work.shell(&format!("{settings}; {command}")).expect(1, "heap-buffer-overflow");
        }
    }
}

#[test]
fn a_trap_of_hardened_libcxx_is_reported() {
    let flags = "--driver-mode=g++ -fsanitize=fuzzer -stdlib=libc++ \
                 -D_LIBCPP_HARDENING_MODE=_LIBCPP_HARDENING_MODE_FAST";
    let work = Workspace::with_source("tests/verdicts/fixtures/hardened.cpp", flags);
    work.write("input", "z");
    work.shell("./target input").expect(1, "hardened.cpp:7");
    work.fuzz(&format!("-o out {UNTIL_BUG} -- ./target")).expect(1, "hardened.cpp:7");
}

#[test]
fn a_crash_that_needs_earlier_inputs_gets_the_shortest_sequence() {
    let work = harness("");
    work.dictionary("arms primes fires");
    work.fuzz(&format!("-o out -x words {UNTIL_BUG} -- ./target")).expect(1, OVERFLOW);
    let bug = work.only_bug("out");
    let earlier = work.names(&format!("{bug}/earlier"));
    let files = earlier.iter().map(|name| format!("earlier/{name}")).chain(["input".into()]);
    let first_word =
        |name| work.read(&format!("{bug}/{name}")).split(|&it| it == b' ').next().unwrap().to_vec();
    assert_eq!(Vec::from_iter(files.map(first_word)), [&b"arms"[..], b"primes", b"fires"]);
    assert!(work.text(&format!("{bug}/first-report.txt")).contains("in overflow"));
    work.shell(&format!("{bug}/replay.sh")).expect(1, "heap-buffer-overflow");
    work.memrezz("replay out -- ./target").expect(1, OVERFLOW);
}

#[test]
fn a_crash_that_nothing_repeats_fails_with_the_report_from_when_it_happened() {
    let work = program("");
    work.inputs("seeds", "plain flukes");
    work.write("once", "");
    work.fuzz("-i seeds -o out -E 100 -- ./target @@").expect(1, OVERFLOW);
    let bug = work.only_bug("out");
    assert!(work.text(&format!("{bug}/report.json")).contains("\"repeats\": false"));
    assert!(work.text(&format!("{bug}/report.txt")).contains("WRITE of size 1"));
}

#[test]
fn a_harness_may_neither_exit_nor_write_to_its_input() {
    let work = harness("");
    for (word, kind) in [("exits", "fuzz-target-exited"), ("writes", "overwrites-const-input")] {
        work.inputs(word, word);
        work.memrezz(&format!("replay {word} -- ./target")).expect(1, kind);
        work.dictionary(word);
        for executor in ["persistent", "fork", "snapshot"] {
            let args = format!("-o {word}.{executor} -x words --executor {executor} {UNTIL_BUG}");
            work.fuzz(&format!("{args} -- ./target")).expect(1, kind);
        }
    }
}

#[test]
fn what_fails_under_libfuzzer_fails_in_replay() {
    let work = Workspace::empty();
    work.shell(
        "$LLVM/clang -g -w -fsanitize=fuzzer,address $TESTS/verdicts/fixtures/harness.c -o target",
    )
    .expect(0, "");
    work.inputs("in", "plain exits writes leaks hoards");
    work.memrezz("replay in -- ./target").expect(1, "5 inputs: 1 passed, 4 failed");
}

#[test]
fn leaks_count_where_the_build_asks_for_them() {
    let work = harness("");
    work.inputs("in", "plain leaks");
    work.fuzz("-i in -o unasked -E 1000 -- ./target").expect(0, "0 bugs");
    work.dictionary("leaks");
    for sanitizer in ["address", "leak"] {
        work.build(crate::HARNESS, &format!("-fsanitize=fuzzer,{sanitizer}"));
        work.memrezz("replay in -- ./target").expect(1, "1 passed, 1 failed").and("64 byte");
        work.fuzz(&format!("-o {sanitizer} -x words {UNTIL_BUG} -- ./target")).expect(1, "64 byte");
    }
    for variable in ["MEMREZZ_OPTIONS", "ASAN_OPTIONS", "LSAN_OPTIONS"] {
        let mut fuzzer = work.fuzzer(&format!("-i in -o {variable} -E 1000 -- ./target"));
        finish(fuzzer.env(variable, "detect_leaks=0")).expect(0, "0 bugs");
    }
    work.build(crate::HARNESS, "-fsanitize=fuzzer,address -DDECLINES_LEAKS");
    work.fuzz("-i in -o declined -E 1000 -- ./target").expect(0, "0 bugs");
    work.shell("ASAN_OPTIONS=detect_leaks=1 ./target in/leaks").expect(1, "64 byte");
}

#[test]
fn a_companion_reports_leaks_even_in_the_shortest_campaign() {
    let work = harness("");
    work.inputs("in", "plain leaks");
    work.shell(
        "$LLVM/clang -g -w -fsanitize=fuzzer,address $TESTS/verdicts/fixtures/harness.c -o asan",
    )
    .expect(0, "");
    work.fuzz("-i in -o out -w ./asan -E 2 --companion-share 1 -- ./target")
        .expect(1, "memory-leak in leak");
}

#[test]
fn each_caller_of_a_failing_helper_is_named() {
    let work = harness("");
    work.inputs("in", "plain header trailer");
    work.fuzz("-i in -o out -E 1000 -- ./target").expect(1, "1 bug");
    assert_eq!(work.names(&format!("{}/callers", work.only_bug("out"))).len(), 1);
    work.memrezz("status out").expect(0, "also through check_trailer");
    work.shell("memrezz report out --sarif out/bugs.sarif; cat out/bugs.sarif")
        .expect(0, "check_header")
        .and("check_trailer");
}

#[test]
fn crashes_are_in_the_sarif_file_until_triage_has_judged_them() {
    let work = harness("");
    work.fuzz("-o out -E 100 -- ./target").expect(0, "0 bugs");
    work.write("out/default/crashes/id:000000,sig:06,src:000000", "spills");
    let sarif = || work.shell("memrezz report out --sarif bugs.sarif >&2; cat bugs.sarif");
    sarif().expect(0, "\"ruleId\": \"untriaged-crash\"");
    work.memrezz("triage -i out -o out -- ./target").expect(1, OVERFLOW);
    assert!(!sarif().expect(0, "heap-buffer-overflow").text.contains("untriaged"));
}
