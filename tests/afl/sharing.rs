//! `memrezz-fuzz` and `afl-fuzz` in one output folder.

use crate::support::{Workspace, finish};
use crate::targets::{HARNESS, target};

fn has_import(work: &Workspace, instance: &str, peer: &str) -> bool {
    let queue = work.queue(&format!("out/{instance}"));
    queue.iter().any(|(name, it)| name.contains(&format!("sync:{peer}")) && it.starts_with(b"bu"))
}

fn word() -> Workspace {
    let work = target("word", "", "aaa");
    work.write("better/seed", "bux");
    work
}

#[test]
fn memrezz_takes_the_finds_of_afl() {
    let work = word();
    finish(&mut work.afl("afl-fuzz", "-o out -s 1 -M afl -i better -E 1 -- ./target"))
        .expect(0, "");
    work.fuzz("-o out -s 1 -S ours -i in -E 200 -- ./target");
    assert!(has_import(&work, "ours", "afl"));
}

#[test]
fn afl_takes_the_finds_of_memrezz() {
    let work = word();
    work.fuzz("-o out -s 1 -S ours -i better -E 20 -- ./target");
    let mut afl = work.afl("afl-fuzz", "-o out -s 1 -M afl -i in -E 100 -- ./target");
    finish(afl.env("AFL_IMPORT_FIRST", "1")).expect(0, "");
    assert!(has_import(&work, "afl", "ours"));
}

#[test]
fn afl_reads_past_an_entry_that_was_removed() {
    let work = word();
    // The entry that AFL++ expects first is gone.
    work.write("out/ours/queue/id:000001,orig:seed", "bux");
    std::fs::create_dir_all(work.path("out/earlier/.synced")).unwrap();
    let printed = work.fuzz("-o out -s 1 -S ours -i - -E 20 -- ./target");
    assert_eq!(work.text("out/ours/queue/id:000000,gap"), "", "{printed:?}");
    let mut afl = work.afl("afl-fuzz", "-o out -s 1 -M afl -i in -E 100 -- ./target");
    finish(afl.env("AFL_IMPORT_FIRST", "1")).expect(0, "");
    assert!(has_import(&work, "afl", "ours"));
}

#[test]
fn whatsup_and_plot_read_the_statistics() {
    let work = target("table", HARNESS, "aaaaaaaa");
    work.fuzz("-o out -i in -s 1 -E 20000 -- ./target").expect(0, "");
    let printed = finish(&mut work.afl("afl-whatsup", "-d out")).expect(0, "").text.clone();
    let corpus = work.stat("out/default", "corpus_count");
    assert!(printed.contains(&format!("/{corpus} (")), "{printed}");
    assert!(!printed.contains("afl-whatsup: "), "{printed}");

    // Draws nothing, but keeps the script, which says where each column is expected.
    work.write_program("bin/gnuplot", "#!/bin/sh\ncat > script\necho > plots/exec_speed.png\n");
    let path = format!("{}:{}", work.path("bin").display(), std::env::var("PATH").unwrap());
    finish(work.afl("afl-plot", "out/default plots").env("PATH", path)).expect(0, "");
    assert!(work.text("script").contains("using 1:4 with filledcurve x1 title 'corpus count'"));
    let plot = work.text("out/default/plot_data");
    assert_eq!(plot.lines().last().unwrap().split(", ").nth(3), Some(&*corpus));
}
