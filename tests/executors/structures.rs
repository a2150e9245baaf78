//! The shadow and the tree under each executor, and what switching among builds relies on.

use crate::session::{EXECUTORS, STATES, Session, TIMEOUT, build, build_states};
use crate::{afl, errors, isolation, support};
use memrezz_abi::channel::flags::{LIST_KNOWN, LOG_LOADS, LOG_STORES};
use memrezz_target::executor::ExecutorKind::{Fork, Snapshot};
use memrezz_target::executor::{Executor, Failure, Request};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

const MIN_SHADOW: &str = "--memrezz-sanitizer=min-shadow";
const TREE: &str = "--memrezz-sanitizer=tree";

static OTHER_STATES: LazyLock<[PathBuf; 2]> =
    LazyLock::new(|| [MIN_SHADOW, TREE].map(|flag| build_states(&[flag])));
static HARNESSES: LazyLock<[PathBuf; 2]> = LazyLock::new(|| {
    [MIN_SHADOW, TREE].map(|flag| build("harness.c", &["-O1", "-fsanitize=fuzzer", flag]))
});

#[test]
fn no_state_leaks_into_another_run() {
    OTHER_STATES.iter().for_each(|states| isolation::mix_runs(states, &[101]));
}

#[test]
fn later_runs_report_the_same_errors_as_forked_ones() {
    OTHER_STATES.iter().for_each(|states| errors::compare_errors(states));
}

#[test]
fn a_harness_runs_under_every_executor() {
    for (harness, executor) in HARNESSES.iter().flat_map(|it| EXECUTORS.map(|each| (it, each))) {
        let mut session = Session::start(harness, &[], executor);
        for _ in 0..2 {
            assert!(session.print("text").ends_with(" text\n"));
            assert_eq!(session.print("allocate"), "");
            assert!(matches!(session.run("!").failure, Some(Failure::Crash { .. })));
            assert!(session.take_output().contains("heap-buffer-overflow"));
        }
        assert_eq!(session.executor.usage().escapes, 0);
    }
}

#[test]
fn afl_finds_the_overflow() {
    for (flag, harness) in [MIN_SHADOW, TREE].into_iter().zip(&*HARNESSES) {
        afl::fuzz_finds_the_overflow(&build("parser.c", &["-O1", flag]), &["@@"]);
        afl::fuzz_finds_the_overflow(harness, &[]);
    }
}

#[test]
fn edges_sites_and_features_are_those_of_tokens() {
    let observe = |states: &Path| {
        let Session { executor, run, .. } = &mut Session::start(states, &["@@"], Snapshot);
        let runs =
            ["heap_addresses", "deep_stack", "large_bss", "uninitialized_stack"].map(|name| {
                let flags = LOG_LOADS | LOG_STORES | LIST_KNOWN;
                assert_eq!(
                    executor
                        .inspect(name.as_bytes(), Request::new(flags, TIMEOUT), run)
                        .unwrap()
                        .failure,
                    None
                );
                assert!(!run.hits.is_empty() && !run.features.is_empty());
                (run.hits.clone(), run.features.clone())
            });
        (executor.hello().identity, executor.hello().edges, executor.hello().sites, runs)
    };
    let expected = observe(&STATES);
    OTHER_STATES.iter().for_each(|states| assert_eq!(observe(states), expected));
}

#[test]
fn the_identity_follows_the_code_and_not_the_folder() {
    let root = support::Workspace::empty();
    let identity = |folder: &str, size: u32, flag: &str| {
        let (folder, head) = (root.path(folder), "#include <stdio.h>\n#include <stdlib.h>\n");
        let code = format!(
            "{head}__attribute__((noinline)) void tell(void) {{ fputs(__FILE__, stderr); }}\n\
             int main(void) {{ void *volatile object = malloc({size}); tell(); }}\n"
        );
        fs::create_dir(&folder).unwrap();
        fs::write(folder.join("main.c"), code).unwrap();
        let program = support::build(&folder, &folder.join("main.c"), &["-O2", flag]);
        Session::start(&program, &[], Fork).executor.hello().identity
    };
    let original = identity("one", 16, MIN_SHADOW);
    assert_eq!(identity("a-longer-name", 16, TREE), original);
    assert_ne!(identity("two", 17, MIN_SHADOW), original);
}

#[test]
fn a_tree_counts_the_accesses_of_each_run() {
    let count = |session: &mut Session, name| session.run(name).slot.metadata_accesses;
    let [min_shadow, tree] = &*OTHER_STATES;
    for executor in [Fork, Snapshot] {
        let session = &mut Session::start(tree, &["@@"], executor);
        let few = count(session, "initialized_data");
        assert!((1..1000).contains(&few), "{few}");
        assert!(count(session, "deep_stack") > 2000);
        assert_eq!(count(session, "initialized_data"), few);
    }
    assert_eq!(count(&mut Session::start(min_shadow, &["@@"], Fork), "deep_stack"), 0);
}

#[test]
fn a_full_heap_grows_under_the_fuzzer_and_else_gives_null() {
    let program = build("hungry.c", &["-O1", MIN_SHADOW]);
    for executor in [Fork, Snapshot] {
        let mut session = Session::start(&program, &[], executor);
        let steps = [
            ("1 700", 1, 1),
            ("1 20000", 0, 1),
            ("2 700", 2, 4),
            ("8 700", 8, 8),
            ("30 700", 21, 16),
        ];
        for (input, given, heap_gib) in steps {
            assert_eq!(session.print(input), format!("{given}\n"), "{input}");
            assert_eq!(session.executor.usage().heap_gib, Some(heap_gib), "{input}");
        }
    }
    for (options, given) in [("", "21\n"), ("heap_size_gb=4", "5\n")] {
        let mut shell = Command::new("sh");
        shell.args(["-c", r#"echo 30 700 | "$0""#]).arg(&program).env("MEMREZZ_OPTIONS", options);
        assert_eq!(support::stdout(&support::succeed(&mut shell)), given);
    }
}
