//! What memory feedback keeps, and the bugs that only it leads to.

use crate::support::{Ending, Workspace, source};

/// Returns the workspace of a puzzle, with its seed in `seed`.
fn puzzle(name: &str) -> Workspace {
    let work = Workspace::with_source(&format!("targets/puzzles/{name}.c"), "");
    let seeds = [name, "default"].map(|name| source(&format!("targets/puzzles/{name}.seed")));
    work.write("seed", seeds.iter().find_map(|path| std::fs::read(path).ok()).unwrap());
    work
}

/// Ten times the most runs that any puzzle has needed, with six seeds each.
const PUZZLE_RUNS: u64 = 25_000_000;

/// Returns how many runs memory feedback needs to meet an error of this `kind`.
fn solve(work: &Workspace, kind: &str) -> u64 {
    work.fuzz(&format!("-i seed -o out --until-bug -s 1 -E {PUZZLE_RUNS} -- ./target @@"))
        .expect(1, kind);
    work.count("out/default", "execs_done")
}

/// The control: the same campaign on edges alone.
fn fuzz_on_edges(work: &Workspace, runs: u64) -> Ending {
    work.fuzz(&format!("-i seed -o edges --until-bug -s 1 -E {runs} --strategy e -- ./target @@"))
}

macro_rules! puzzles {
    ($($name:ident: $kind:literal,)*) => {$(
        #[test]
        fn $name() {
            let work = puzzle(stringify!($name));
            let runs = solve(&work, $kind);
            fuzz_on_edges(&work, runs).expect(0, "0 bugs");
            let count = |key| work.count("edges/default", key);
            assert_eq!(["execs_done", "corpus_count", "logged_execs"].map(count), [runs, 1, 0]);
        }
    )*};
}

// In as many runs as memory feedback needs for these, edges alone keep nothing but the seed.
puzzles! {
    copy_length: "stack-buffer-overflow",
    headroom: "heap-buffer-overflow",
    shuffled_states: "global-buffer-overflow",
    stack_underflow: "heap-buffer-",
    state_table: "global-buffer-overflow",
    walked_pointer: "global-buffer-overflow",
    write_cursor: "heap-buffer-overflow",
}

/// Many mutants of its seed overflow, so it needs no guidance.
#[test]
fn index_sum_falls_to_edges_alone_too() {
    let work = puzzle("index_sum");
    solve(&work, "stack-buffer-overflow");
    fuzz_on_edges(&work, PUZZLE_RUNS).expect(1, "stack-buffer-overflow");
    assert_eq!(work.count("edges/default", "corpus_count"), 1);
}

/// The signals that the name of each find gives as its reason.
fn reasons(work: &Workspace, instance: &str) -> Vec<String> {
    let reason = |name: String| Some(name.split_once(",new:")?.1.split(',').next()?.to_owned());
    work.names(&format!("{instance}/queue")).into_iter().filter_map(reason).collect()
}

#[test]
fn each_strategy_keeps_inputs_only_for_its_own_signals() {
    let work = Workspace::with("parser", "");
    for (output, strategy, allowed) in [
        ("edges", "edge", &["e"][..]),
        ("stores", "s", &["s"]),
        ("loads", "L", &["l"]),
        ("both", "e&l", &["el"]),
        ("quiet", "mem&!e", &["s", "l", "sl"]),
    ] {
        work.fuzz(&format!("-o {output} --strategy {strategy} -s 1 -E 20000 -- ./target"))
            .expect(0, "finished");
        let reasons = reasons(&work, &format!("{output}/default"));
        assert!(reasons.len() > 2, "{strategy}: {reasons:?}");
        assert!(
            reasons.iter().all(|reason| allowed.contains(&&reason[..])),
            "{strategy}: {reasons:?}"
        );
    }
    assert!(work.count("stores/default", "store_features") > 0);
    assert_eq!(work.count("stores/default", "load_features"), 0);
}

#[test]
fn an_address_build_keeps_an_input_for_each_new_address_and_no_records() {
    let work = Workspace::with("parser", "--memrezz-feedback=address");
    work.fuzz("-o out -s 1 -E 30000 -- ./target").expect(0, "finished");
    assert!(reasons(&work, "out/default").iter().filter(|reason| *reason == "l").count() > 50);
    assert_eq!(work.stat("out/default", "records"), "0");
    assert!(work.count("out/default", "logged_execs") > 15_000);
}
