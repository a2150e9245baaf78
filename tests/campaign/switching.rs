//! `--build`: several builds of one target, and the heap sizes of `min-shadow`.

use crate::support::{UNTIL_BUG, Workspace};

const SOURCE: &str = "tests/campaign/fixtures/workloads.c";

/// Builds the fixture with each sanitizer, under that one's name.
fn builds(sanitizers: &[&str], flags: &str) -> Workspace {
    let work = Workspace::with("workloads", flags);
    for sanitizer in sanitizers {
        work.build(SOURCE, &format!("{flags} --memrezz-sanitizer={sanitizer} -o {sanitizer}"));
    }
    work
}

/// The choice goes by the clock, so the builds differ by more than a busy machine's pauses.
#[test]
fn the_campaign_leaves_a_far_slower_build_and_says_so() {
    let work = builds(&["tree"], "-DALWAYS_SWEEPS");
    work.fuzz("-o out -s 1 -E 1 -t 20000 --strategy e --build target -- ./tree")
        .expect(0, "/target (token): it is");
    assert_eq!(work.stat("out/default", "sanitizer"), "token");
    assert!(work.stat("out/default", "build").ends_with("/target"));
    assert!(work.stat("out/default", "afl_banner").ends_with("/tree"));
    assert!(work.count("out/default", "samplings") > 0);
    assert!(work.stat("out/default", "sampling_share").ends_with('%'));
    work.memrezz("status out").expect(0, "token; switches: 1");
}

#[test]
fn fuzzans_rule_takes_the_tree_for_few_accesses_and_the_shadow_for_many() {
    let work = builds(&["tree", "min-shadow"], "");
    for (seed, expected) in [("idle", "tree"), ("sweeps", "min-shadow")] {
        work.write("seed", seed);
        let builds = "--switch-by counts --build tree --build min-shadow";
        work.fuzz(&format!("-i seed -o {seed} -E 1 {builds} -- ./target")).expect(0, "switching");
        assert_eq!(work.stat(&format!("{seed}/default"), "sanitizer"), expected);
    }
}

#[test]
fn a_switch_loses_nothing() {
    let work = Workspace::with("parser", "");
    work.build("tests/campaign/fixtures/parser.c", "--memrezz-sanitizer=tree -o tree");
    // Only the first build starts late, and so hides the comparisons of its start-up.
    // A long loop is counted by its checks, which differ between the builds.
    let args = "-s 1 -E 20000 --without operands -G 250";
    work.fuzz(&format!("-o alone {args} -- ./target @@")).expect(0, "finished");
    work.fuzz(&format!("-o both {args} --switch-by counts --build tree -- ./target @@"))
        .expect(0, "finished");
    assert!(work.count("both/default", "build_switches") > 0);
    assert!(work.names("alone/default/queue").len() > 5);
    assert_eq!(work.queue("both/default"), work.queue("alone/default"));
}

#[test]
fn a_bug_that_another_build_meets_is_the_targets_bug() {
    let work = builds(&["tree"], "");
    work.write("seeds/idle", "idle");
    work.write("seeds/spills", "spills");
    work.fuzz(&format!("-i seeds -o out {UNTIL_BUG} --switch-by counts --build tree -- ./target"))
        .expect(1, "heap-buffer-overflow in main");
    assert!(work.names("out/default/crashes")[0].contains(",by:tree-"));
    let script = work.read(&format!("out/bugs/{}/replay.sh", work.names("out/bugs")[0]));
    assert!(String::from_utf8(script).unwrap().contains("/target'"));
}

#[test]
fn an_input_that_exhausts_one_heap_size_is_rerun_with_the_next() {
    let work = builds(&["min-shadow"], "");
    work.write("seeds/two", "large 2");
    work.write("seeds/five", "large 5 ");
    for executor in ["fork", "snapshot"] {
        let args = format!("-i seeds -o {executor} --executor {executor} -t 20000 -m none -E 1");
        work.fuzz(&format!("{args} -- ./min-shadow")).expect(0, "using 2 of 2 seeds");
        let count = |key| work.count(&format!("{executor}/default"), key);
        assert_eq!(
            ["heap_gib", "heap_reruns", "total_crashes", "total_ooms"].map(count),
            [8, 2, 0, 0]
        );
    }
    work.write("beyond", "large 2!");
    work.fuzz("-i beyond -o out -t 20000 -m none -E 1 -- ./min-shadow")
        .expect(1, "heap-buffer-overflow");
}

#[test]
fn builds_that_cannot_stand_in_for_each_other_are_refused_by_name() {
    let work = builds(&["tree", "none"], "");
    work.build(SOURCE, "-DALWAYS_SWEEPS -o changed");
    work.build("tests/campaign/fixtures/moods.c", "-o foreign");
    work.build(SOURCE, "--memrezz-feedback=none -o blind");
    for (other, reason) in
        [("changed", "different sources"), ("foreign", "different sources"), ("blind", "FEEDBACK")]
    {
        let refusal = work.fuzz(&format!("-o out --build tree --build {other} -- ./target"));
        refusal.expect(2, reason).and("/target and ").and(&format!("/{other} "));
    }
    work.fuzz("-o out --build none -- ./target").expect(2, "/none has none of MemRezz's");
    work.fuzz("-o out --build target --switch-by counts -- ./target").expect(2, "=tree");
    assert!(!work.path("out").exists());
}
