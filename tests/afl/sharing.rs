//! `memrezz-fuzz` and `afl-fuzz` in one output folder.

use crate::workspace::{Workspace, expect};
use std::os::unix::fs::PermissionsExt;

fn has_import(workspace: &Workspace, instance: &str, peer: &str) -> bool {
    let queue = workspace.inputs(&format!("{instance}/queue"));
    queue.iter().any(|(name, it)| name.contains(&format!("sync:{peer}")) && it.starts_with(b"bu"))
}

fn word() -> Workspace {
    let workspace = Workspace::with("word", "", "aaa");
    workspace.write("better/seed", "bux");
    workspace
}

#[test]
fn memrezz_takes_the_finds_of_afl() {
    let workspace = word();
    expect(0, &mut workspace.afl("afl-fuzz", "-o out -M afl -i better -E 1 -- ./target"));
    crate::support::output(&mut workspace.memrezz_fuzz("-S ours -i in -E 200 -- ./target"));
    assert!(has_import(&workspace, "ours", "afl"));
}

#[test]
fn afl_takes_the_finds_of_memrezz() {
    let workspace = word();
    crate::support::output(&mut workspace.memrezz_fuzz("-S ours -i better -E 20 -- ./target"));
    let mut afl = workspace.afl("afl-fuzz", "-o out -M afl -i in -E 100 -- ./target");
    expect(0, afl.env("AFL_IMPORT_FIRST", "1"));
    assert!(has_import(&workspace, "afl", "ours"));
}

#[test]
fn afl_reads_past_an_entry_that_was_removed() {
    let workspace = word();
    // The entry that AFL++ expects first is gone.
    workspace.write("out/ours/queue/id:000001,orig:seed", "bux");
    std::fs::create_dir_all(workspace.path("out/earlier/.synced")).unwrap();
    let printed =
        crate::support::output(&mut workspace.memrezz_fuzz("-S ours -i - -E 20 -- ./target"));
    assert_eq!(workspace.text("out/ours/queue/id:000000,gap"), "", "{printed:?}");
    let mut afl = workspace.afl("afl-fuzz", "-o out -M afl -i in -E 100 -- ./target");
    expect(0, afl.env("AFL_IMPORT_FIRST", "1"));
    assert!(has_import(&workspace, "afl", "ours"));
}

#[test]
fn whatsup_and_plot_read_the_statistics() {
    let workspace = Workspace::with("table", crate::workspace::HARNESS, "aaaaaaaa");
    expect(0, &mut workspace.memrezz_fuzz("-i in -V 2 -- ./target"));
    let printed = expect(0, &mut workspace.afl("afl-whatsup", "-d out"));
    let corpus = workspace.stat("default", "corpus_count");
    assert!(printed.contains(&format!("/{corpus} (")), "{printed}");
    assert!(!printed.contains("afl-whatsup: "), "{printed}");

    // Draws nothing, but keeps the script, which says where each column is expected.
    workspace.write("bin/gnuplot", "#!/bin/sh\ncat > script\necho > plots/exec_speed.png\n");
    std::fs::set_permissions(workspace.path("bin/gnuplot"), PermissionsExt::from_mode(0o755))
        .unwrap();
    let path = format!("{}:{}", workspace.path("bin").display(), std::env::var("PATH").unwrap());
    expect(0, workspace.afl("afl-plot", "out/default plots").env("PATH", path));
    assert!(
        workspace.text("script").contains("using 1:4 with filledcurve x1 title 'corpus count'")
    );
    let plot = workspace.text("out/default/plot_data");
    assert_eq!(plot.lines().last().unwrap().split(", ").nth(3), Some(&*corpus));
}
