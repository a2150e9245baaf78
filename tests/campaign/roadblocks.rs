//! Each technique gets past its roadblock, and in as many runs a campaign without it does not.

use crate::support::{UNTIL_BUG, Workspace};

fn blocked(function: &str, seed: &[u8]) -> Workspace {
    let work = Workspace::with("roadblocks", &format!("-fsanitize=fuzzer -DBUG={function}"));
    work.write("seed", seed);
    work
}

#[track_caller]
fn only_found_with(technique: &str, function: &str, seed: &[u8]) -> Workspace {
    let work = blocked(function, seed);
    work.fuzz(&format!("-i seed -o out {UNTIL_BUG} -- ./target")).expect(1, "1 bug");
    let runs = work.count("out/default", "execs_done");
    work.fuzz(&format!("-i seed -o without --without {technique} -s 1 -E {runs} -- ./target"))
        .expect(0, "0 bugs");
    work
}

fn sealed(text: &[u8]) -> Vec<u8> {
    let step = |sum: u32, &byte: &u8| {
        (sum ^ u32::from(byte)).wrapping_mul(16777619).wrapping_add(sum >> 15)
    };
    [&text.iter().fold(1, step).to_be_bytes(), text].concat()
}

#[test]
fn tests_that_the_optimiser_would_merge_are_passed_one_by_one() {
    let work = blocked("merged", b"abcdefghijklmnopqrstuvwxyz");
    work.fuzz(&format!("-i seed -o out {UNTIL_BUG} -- ./target")).expect(1, "ABRT");
    assert!(work.count("out/default", "edges_found") >= 6);

    let runs = work.count("out/default", "execs_done");
    let merged = Workspace::with("roadblocks", "-fsanitize=fuzzer --memrezz-keep-branches=0");
    merged.write("seed", "abcdefghijklmnopqrstuvwxyz");
    merged.fuzz(&format!("-i seed -o out -s 1 -E {runs} -- ./target")).expect(0, "0 bugs");
}

#[test]
fn arithmetic_is_undone_by_the_distance_between_operands() {
    only_found_with("operands", "arithmetic", b"abcdefgh");
    only_found_with("operands", "division", b"abcd");
    only_found_with("operands", "long_string", &Vec::from_iter(100..200));
}

#[test]
fn a_keyword_that_is_tested_letter_by_letter_is_spelt_out() {
    let work = only_found_with("spelling", "letters", b"some words that are no keyword");
    assert!(work.names("out/default/crashes")[0].contains("op:spelling"));
}

#[test]
fn a_number_is_written_in_hexadecimal() {
    only_found_with("encodings", "hexadecimal", b"1a2b3c");
}

#[test]
fn nested_checksums_are_bypassed_and_the_crash_is_repaired() {
    let work = only_found_with("checksums", "sealed", &sealed(&sealed(b"a text of some length")));
    assert_eq!(work.count("out/default", "checksums"), 2);
    for (name, crash) in work.saved("out/default/crashes") {
        assert_eq!(crash, sealed(&sealed(&crash[8..])), "{name}");
    }
}

#[test]
fn a_crash_that_only_a_bypass_causes_is_no_bug() {
    let work = blocked("sealed_twice", &sealed(b"a text of some more length"));
    work.fuzz("-i seed -o out -s 1 -E 3000 -- ./target")
        .expect(0, "0 crashes")
        .and("did not recur without the bypass");
    assert_eq!(work.count("out/default", "checksums"), 1);

    let work = blocked("sealed_state", &sealed(b"a text of some more length"));
    work.fuzz("-i seed -o out -s 1 -E 300000 -- ./target")
        .expect(0, "did not recur in a new process");
}

#[test]
fn a_leak_behind_a_checksum_is_repaired_too() {
    let work = Workspace::with("roadblocks", "-fsanitize=fuzzer,address -DBUG=sealed_leak");
    work.write("seed", sealed(b"a text of some more length"));
    work.fuzz(&format!("-i seed -o out {UNTIL_BUG} -- ./target")).expect(1, "memory-leak");
}

#[test]
fn nested_sizes_grow_together() {
    let record = |inner: Vec<u8>, depth: u8| {
        let mark = (0..=255u8).find(|it| it.wrapping_mul(7) == 0x93 + depth).unwrap();
        [&(inner.len() as u16).to_be_bytes()[..], &inner, &[mark]].concat()
    };
    only_found_with("sizes", "nested_sizes", &[2, 1, 0].into_iter().fold(vec![0xEE; 6], record));
}

#[test]
fn the_few_bytes_that_are_read_get_the_mutants() {
    let work = only_found_with("focus", "far_record", &[0x80; 4096]);
    work.memrezz("status out").expect(0, "found with memory feedback: focus");
}

#[test]
fn fragments_of_two_seeds_are_joined() {
    let work = blocked("language", b"if (ready) { stop(); }");
    work.write("other", "x = lookup[key(a, b)];");
    work.fuzz(&format!("-i seed -i other -o out {UNTIL_BUG} -- ./target")).expect(1, "ABRT");
    assert!(work.names("out/default/crashes")[0].contains("op:fragments"));
}

#[test]
fn inputs_grow_only_when_short_ones_have_had_their_runs() {
    let work = blocked("long_input", b"abcdefgh");
    let runs_to_bug = |folder: &str, without: &str| {
        let options = format!("--strategy e --without blind,input-to-state,operands{without}");
        work.fuzz(&format!("-i seed -o {folder} {options} {UNTIL_BUG} -- ./target"))
            .expect(1, "ABRT");
        work.count(&format!("{folder}/default"), "execs_done")
    };
    assert!(runs_to_bug("slowly", "") > 5 * runs_to_bug("at-once", ",slow-growth"));
}
