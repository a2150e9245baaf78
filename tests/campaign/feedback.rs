//! What memory feedback keeps, and the bugs that only it leads to.

use crate::workspace::{UNTIL_BUG, Workspace, in_repository};

/// Returns the workspace of a puzzle, with its seed in `seed`.
fn puzzle(name: &str) -> Workspace {
    let work = Workspace::with_source(&format!("targets/puzzles/{name}.c"), "");
    let seeds =
        [name, "default"].map(|name| in_repository(&format!("targets/puzzles/{name}.seed")));
    work.write("seed", seeds.iter().find_map(|path| std::fs::read(path).ok()).unwrap());
    work
}

macro_rules! puzzles {
    ($($name:ident: $kind:literal,)*) => {$(
        #[test]
        fn $name() {
            let work = puzzle(stringify!($name));
            work.fuzz(&format!("-i seed -o out {UNTIL_BUG} -- ./target @@")).expect(1, $kind);
        }
    )*};
}

puzzles! {
    copy_length: "stack-buffer-overflow",
    headroom: "heap-buffer-overflow",
    index_sum: "stack-buffer-overflow",
    shuffled_states: "global-buffer-overflow",
    stack_underflow: "heap-buffer-",
    state_table: "global-buffer-overflow",
    walked_pointer: "global-buffer-overflow",
    write_cursor: "heap-buffer-overflow",
}

#[test]
fn edges_alone_make_no_progress_in_a_puzzle_and_log_nothing() {
    let work = puzzle("write_cursor");
    work.fuzz("-i seed -o out --strategy e -E 100000 -- ./target @@").expect(0, "1 input (");
    assert_eq!(work.stat("out/default", "logged_execs"), "0");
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
