//! `afl-fuzz` with the plugin.

use crate::support::{llvm_tool, source, succeed};
use crate::workspace::{HARNESS, Workspace, carried, expect};
use std::collections::HashSet;

const SEED: &str = "AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA";

fn table() -> Workspace {
    Workspace::with("table", HARNESS, SEED)
}

/// The offsets that the queue reaches with the table's store.
fn stored_offsets(workspace: &Workspace, instance: &str) -> HashSet<u8> {
    let queue = workspace.inputs(&format!("{instance}/queue"));
    queue.iter().filter(|(_, it)| it.len() >= 8).map(|(_, input)| input[6] % 64).collect()
}

#[test]
fn stores_lead_to_a_bug_that_no_edge_does_and_cost_no_stability() {
    let workspace = Workspace::with("ladder", "", SEED);
    expect(0, &mut workspace.with_plugin("e|s|l", "-i in -- ./target @@"));
    assert_eq!(workspace.stat("default", "saved_crashes"), "1");
    assert_eq!(workspace.stat("default", "stability"), "100.00%");
}

#[test]
fn trimming_shortens_entries_and_keeps_their_stores() {
    let workspace = Workspace::with("table", HARNESS, &SEED.repeat(8));
    expect(0, &mut workspace.with_plugin("s", "-i in -E 40000 -- ./target"));
    let queue = workspace.inputs("default/queue");
    assert_eq!(queue[0].1, SEED.as_bytes());
    // Each entry was kept for an offset of its own, and edges count for nothing.
    assert!(queue.len() > 32);
    assert_eq!(stored_offsets(&workspace, "default").len(), queue.len());
}

#[test]
fn a_strategy_of_edges_keeps_no_stores() {
    let workspace = table();
    expect(0, &mut workspace.with_plugin("e", "-i in -E 10000 -- ./target"));
    assert!(workspace.inputs("default/queue").len() <= 3);
}

#[test]
fn a_conjunction_needs_both_signals_in_one_run() {
    let workspace = table();
    expect(0, &mut workspace.with_plugin("e&l", "-i in -E 40000 -- ./target"));
    let queue = workspace.inputs("default/queue");
    assert!(queue.iter().any(|(_, input)| input[0] == b'E'), "{queue:?}");
    assert!(queue.len() <= 3, "{queue:?}");
}

#[test]
fn a_resumed_campaign_keeps_nothing_twice_and_goes_on_finding() {
    let workspace = table();
    expect(0, &mut workspace.with_plugin("s", "-i in -E 100 -- ./target"));
    let before = workspace.inputs("default/queue").len();
    let printed = expect(0, &mut workspace.with_plugin("s", "-i - -E 40000 -- ./target"));
    assert!(printed.contains(&format!("resuming with {before} inputs")), "{printed}");
    let after = workspace.inputs("default/queue").len();
    assert!(after > before);
    assert_eq!(stored_offsets(&workspace, "default").len(), after);
    assert_eq!(workspace.stat("default", "stability"), "100.00%");
}

#[test]
fn damaged_state_is_named_and_learnt_again() {
    let workspace = table();
    expect(0, &mut workspace.with_plugin("s", "-i in -E 100 -- ./target"));
    workspace.write("out/default/memrezz_state", "\x01");
    let printed = expect(0, &mut workspace.with_plugin("s", "-i - -E 40000 -- ./target"));
    assert!(printed.contains("memrezz_state: it is damaged"), "{printed}");
    assert!(stored_offsets(&workspace, "default").len() > 32);
}

#[test]
fn a_main_instance_takes_the_stores_of_a_secondary_one() {
    let workspace = table();
    expect(0, &mut workspace.with_plugin("s", "-S side -i in -E 20000 -- ./target"));
    let mut main = workspace.with_plugin("s", "-M main -i in -E 3000 -- ./target");
    expect(0, main.env("AFL_IMPORT_FIRST", "1"));
    let queue = workspace.inputs("main/queue");
    assert!(queue.iter().filter(|(name, _)| name.contains("sync:side")).count() > 16);
    assert!(stored_offsets(&workspace, "main").is_superset(&stored_offsets(&workspace, "side")));
    assert_eq!(stored_offsets(&workspace, "main").len(), queue.len());
    assert_eq!(workspace.stat("main", "stability"), "100.00%");
}

#[test]
fn edges_take_over_when_the_slots_run_out() {
    let workspace = table();
    let mut command = workspace.with_plugin("s", "-i in -E 40000 -- ./target");
    let printed = expect(0, command.env("MEMREZZ_AFL_SLOTS", "1"));
    assert_eq!(printed.matches("slots are used up").count(), 1, "{printed}");
    let queue = workspace.inputs("default/queue");
    assert!((9..=12).contains(&queue.len()), "{queue:?}");
    assert!(queue.iter().any(|(_, input)| input[0] == b'E'));
    assert_eq!(workspace.stat("default", "stability"), "100.00%");
}

#[test]
fn another_mutator_is_told_what_was_new_whichever_comes_first() {
    let workspace = table();
    let mut clang = workspace.command(llvm_tool("clang"), "-shared -fPIC -o journal.so -I");
    succeed(
        clang
            .arg(carried("afl-include"))
            .arg(source("fuzzer-feedback/afl-plugin/examples/journal.c")),
    );
    let plugin = carried("afl-plugin");
    for chain in [format!("{plugin};./journal.so"), format!("./journal.so;{plugin}")] {
        let mut command = workspace.with_plugin("l", "-i in -E 3000 -- ./target");
        let printed = expect(0, command.env("AFL_CUSTOM_MUTATOR_LIBRARY", chain));
        let finds = workspace.inputs("default/queue").len() - 1;
        assert!(finds > 0 && !printed.contains("store, "), "{printed}");
        assert_eq!(
            printed.matches("journal: load, ").count() + printed.matches("edge, load, ").count(),
            finds,
            "{printed}"
        );
    }
}
