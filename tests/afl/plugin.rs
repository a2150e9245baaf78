//! `afl-fuzz` with the plugin.

use crate::support::{Workspace, carried, finish, llvm_tool, source, succeed};
use crate::targets::{HARNESS, target};
use std::collections::HashSet;

const SEED: &str = "AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA";

fn table() -> Workspace {
    target("table", HARNESS, SEED)
}

/// The offsets that the queue reaches with the table's store.
fn stored_offsets(work: &Workspace, instance: &str) -> HashSet<u8> {
    let queue = work.queue(&format!("out/{instance}"));
    queue.iter().filter(|(_, it)| it.len() >= 8).map(|(_, input)| input[6] % 64).collect()
}

#[test]
fn stores_lead_to_a_bug_that_no_edge_does_and_cost_no_stability() {
    let work = target("ladder", "", SEED);
    finish(&mut work.with_plugin("e|s|l", "-i in -E 2000000 -- ./target @@")).expect(0, "");
    assert_eq!(work.stat("out/default", "saved_crashes"), "1");
    assert_eq!(work.stat("out/default", "stability"), "100.00%");
}

#[test]
fn trimming_shortens_entries_and_keeps_their_stores() {
    let work = target("table", HARNESS, &SEED.repeat(8));
    finish(&mut work.with_plugin("s", "-i in -E 40000 -- ./target")).expect(0, "");
    let queue = work.queue("out/default");
    assert_eq!(queue[0].1, SEED.as_bytes());
    // Each entry was kept for an offset of its own, and edges count for nothing.
    assert!(queue.len() > 32);
    assert_eq!(stored_offsets(&work, "default").len(), queue.len());
}

#[test]
fn a_strategy_of_edges_keeps_no_stores() {
    let work = table();
    finish(&mut work.with_plugin("e", "-i in -E 10000 -- ./target")).expect(0, "");
    assert!(work.queue("out/default").len() <= 3);
}

#[test]
fn a_conjunction_needs_both_signals_in_one_run() {
    let work = table();
    finish(&mut work.with_plugin("e&l", "-i in -E 40000 -- ./target")).expect(0, "");
    let queue = work.queue("out/default");
    assert!(queue.iter().any(|(_, input)| input[0] == b'E'), "{queue:?}");
    assert!(queue.len() <= 3, "{queue:?}");
}

#[test]
fn a_resumed_campaign_keeps_nothing_twice_and_goes_on_finding() {
    let work = table();
    finish(&mut work.with_plugin("s", "-i in -E 100 -- ./target")).expect(0, "");
    let before = work.queue("out/default").len();
    finish(&mut work.with_plugin("s", "-i - -E 40000 -- ./target"))
        .expect(0, &format!("resuming with {before} inputs"));
    let after = work.queue("out/default").len();
    assert!(after > before);
    assert_eq!(stored_offsets(&work, "default").len(), after);
    assert_eq!(work.stat("out/default", "stability"), "100.00%");
}

#[test]
fn damaged_state_is_named_and_learnt_again() {
    let work = table();
    finish(&mut work.with_plugin("s", "-i in -E 100 -- ./target")).expect(0, "");
    work.write("out/default/memrezz_state", "\x01");
    finish(&mut work.with_plugin("s", "-i - -E 40000 -- ./target"))
        .expect(0, "memrezz_state: it is damaged");
    assert!(stored_offsets(&work, "default").len() > 32);
}

#[test]
fn a_main_instance_takes_the_stores_of_a_secondary_one() {
    let work = table();
    finish(&mut work.with_plugin("s", "-S side -i in -E 20000 -- ./target")).expect(0, "");
    let mut main = work.with_plugin("s", "-M main -i in -E 20000 -- ./target");
    finish(main.env("AFL_IMPORT_FIRST", "1")).expect(0, "");
    let queue = work.queue("out/main");
    assert!(queue.iter().filter(|(name, _)| name.contains("sync:side")).count() > 16);
    assert!(stored_offsets(&work, "main").is_superset(&stored_offsets(&work, "side")));
    assert_eq!(stored_offsets(&work, "main").len(), queue.len());
    assert_eq!(work.stat("out/main", "stability"), "100.00%");
}

#[test]
fn edges_take_over_when_the_slots_run_out() {
    let work = table();
    let mut command = work.with_plugin("s", "-i in -E 40000 -- ./target");
    let printed = finish(command.env("MEMREZZ_AFL_SLOTS", "1")).expect(0, "").text.clone();
    assert_eq!(printed.matches("slots are used up").count(), 1, "{printed}");
    let queue = work.queue("out/default");
    assert!((9..=12).contains(&queue.len()), "{queue:?}");
    assert!(queue.iter().any(|(_, input)| input[0] == b'E'));
    assert_eq!(work.stat("out/default", "stability"), "100.00%");
}

#[test]
fn another_mutator_is_told_what_was_new_whichever_comes_first() {
    let work = table();
    let mut clang = work.command(llvm_tool("clang"), "-shared -fPIC -o journal.so -I");
    succeed(
        clang
            .arg(carried("afl-include"))
            .arg(source("fuzzer-feedback/afl-plugin/examples/journal.c")),
    );
    let plugin = carried("afl-plugin");
    for chain in [format!("{plugin};./journal.so"), format!("./journal.so;{plugin}")] {
        let mut command = work.with_plugin("l", "-i in -E 3000 -- ./target");
        let printed =
            finish(command.env("AFL_CUSTOM_MUTATOR_LIBRARY", chain)).expect(0, "").text.clone();
        let finds = work.queue("out/default").len() - 1;
        assert!(finds > 0 && !printed.contains("store, "), "{printed}");
        assert_eq!(
            printed.matches("journal: load, ").count() + printed.matches("edge, load, ").count(),
            finds,
            "{printed}"
        );
    }
}

#[test]
fn an_entry_gets_the_deep_checks_and_stays_in_the_queue() {
    for (flags, file) in [(HARNESS, ""), ("", "@@")] {
        let work = Workspace::with("deep", flags);
        work.write("in/seed", "U.");
        let line = format!("-i in -E 100000 -- ./target {file}");
        finish(work.with_plugin("e", &line).env("ONLY", "U")).expect(0, "");
        assert_eq!(work.stat("out/default", "saved_crashes"), "1");
        assert_eq!(work.queue("out/default")[0].1, b"U.");
        work.memrezz(&format!("replay out/default/crashes -- ./target {file}"))
            .expect(1, "use-of-uninitialized-value in use_unset");
    }
}

#[test]
fn aiming_tables_and_strings_lead_to_their_bugs() {
    for (function, seed) in [
        ("two_fields", "user"),
        ("field", "\x01\x01"),
        ("keyword", "x"),
        ("own_match", "name=value"),
    ] {
        let flags = format!("-fsanitize=fuzzer -DBUG={function}");
        let work = Workspace::with_source("tests/campaign/fixtures/aimed.c", &flags);
        work.write("in/seed", seed);
        finish(&mut work.with_plugin("e|s|l", "-i in -E 2000000 -- ./target")).expect(0, "");
        let crashes = work.names("out/default/crashes");
        assert!(crashes.iter().any(|name| name.contains("memrezz")), "{function}: {crashes:?}");
        assert_eq!(work.stat("out/default", "stability"), "100.00%");
    }
}
