//! Mutation, trimming and repeatability.

use crate::support::{UNTIL_BUG, Workspace};

#[test]
fn a_dictionary_leads_where_comparisons_cannot() {
    let work = Workspace::with("moods", "");
    work.write("words", "\u{feff}# moods\r\n\r\n  mood@1 = \"sp\\x69lls\" \r\n");
    work.fuzz(&format!("-o out -x words {UNTIL_BUG} -- ./target @@")).expect(1, "in overflow");
}

#[test]
fn a_harness_mutates_and_crosses_over_for_itself() {
    for (flags, operation) in [("", "op:custom"), ("-DCROSS_OVER", "op:cross")] {
        let work = Workspace::with("sealed", &format!("-fsanitize=fuzzer {flags}"));
        work.fuzz(&format!("-o out {UNTIL_BUG} -- ./target")).expect(1, "ABRT");
        assert!(work.names("out/default/crashes")[0].contains(operation));
    }
}

#[test]
fn an_input_that_the_harness_rejects_is_never_kept() {
    let work = Workspace::with("parser", "-fsanitize=fuzzer -DHARNESS");
    work.write("seeds/rejected", "#()");
    work.write("words", "\"#(\"");
    work.fuzz("-i seeds -o out -x words -s 1 -E 50000 -- ./target")
        .expect(0, "rejected by the harness");
    let queue = work.queue("out/default");
    assert!(queue.len() > 10 && queue.iter().all(|(_, input)| !input.starts_with(b"#")));
}

#[test]
fn finds_lose_the_bytes_that_the_target_ignores() {
    let work = Workspace::with("parser", "");
    work.write("seed", format!("(a);{}", "-".repeat(3000)));
    work.fuzz("-i seed -o out --strategy e -s 1 -E 50000 -- ./target").expect(0, "finished");
    let queue = work.queue("out/default");
    assert_eq!(queue[0].1, work.read("seed"));
    let short = queue.iter().filter(|(_, input)| input.len() < 300).count();
    assert!(work.count("out/default", "trimmed_bytes") > 2900 && 2 * short > queue.len());
}

#[test]
fn a_seed_and_a_number_of_runs_repeat_a_campaign_exactly() {
    let work = Workspace::with("parser", "");
    let queue = |output: &str, seed: u32| {
        work.fuzz(&format!("-o {output} -s {seed} -E 40000 -- ./target @@"))
            .expect(0, "40000 runs");
        work.queue(&format!("{output}/default"))
    };
    let first = queue("first", 7);
    assert!(first.len() > 20);
    assert_eq!(first, queue("second", 7));
    assert_ne!(first, queue("third", 8));
}

#[test]
fn a_repeatable_campaign_counts_a_loop_whose_hits_wrap() {
    let work = Workspace::with("unruly", "-O0");
    work.write("seed", "L");
    let slowest = |mode: &str| {
        work.fuzz(&format!("-i seed -o {mode} -s 1 -E 20 -t 10000 -- ./target {mode}"))
            .expect(0, "finished");
        work.count(&format!("{mode}/default"), "slowest_exec_ms")
    };
    assert_eq!(slowest("behaves"), 0);
    assert!(slowest("loops-long") >= 4);
}

#[test]
fn the_count_of_a_long_loop_ends_before_the_time_out_and_is_no_bug() {
    let work = Workspace::with("long_loop", "-O0 -fsanitize=fuzzer");
    work.write("seed", "\x7f");
    for executor in ["persistent", "snapshot", "fork"] {
        work.fuzz(&format!(
            "-i seed -o {executor} --executor {executor} -s 1 -E 3 -t 400 -- ./target"
        ))
        .expect(0, "0 crashes");
        // A step for each 32 ns of the time-out, each counted as 1 ns.
        assert_eq!(work.count(&format!("{executor}/default"), "slowest_exec_ms"), 12);
    }
}

#[test]
fn edges_that_vary_by_chance_are_found_out_and_keep_few_inputs() {
    let work = Workspace::with("unruly", "-O0");
    work.fuzz("-o out -s 1 -E 20000 -- ./target rolls-dice").expect(0, "finished");
    assert!(work.count("out/default", "var_byte_count") > 0);
    assert!(work.count("out/default", "corpus_count") < 20);
}
