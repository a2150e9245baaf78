//! An experiment's file, its store and its CSV.

use crate::support::{Ending, Workspace, assert_has};
use crate::{OVERFLOW, contents};

fn stored() -> Workspace {
    let work = crate::stored();
    let recipe = "mkdir -p notes/seeds; cp notes.c recipe.toml notes
        cp seeds/plain seeds/spills notes/seeds";
    work.shell(recipe).expect(0, "");
    work
}

fn experiment(work: &Workspace, arguments: &str) -> Ending {
    work.shell(&format!(
        "export MEMREZZ_CACHE=$PWD/cache
        unshare --map-root-user --mount pinned/machine memrezz experiment {arguments}"
    ))
}

fn trials(work: &Workspace) -> Vec<Vec<(String, String)>> {
    let mut reader = csv::Reader::from_path(work.path("trials.csv")).unwrap();
    let columns = reader.headers().unwrap().clone();
    let filled = |line: csv::StringRecord| {
        let cells = columns.iter().zip(&line).filter(|(_, cell)| !cell.is_empty());
        cells.map(|(column, cell)| (column.to_owned(), cell.to_owned())).collect()
    };
    reader.records().map(Result::unwrap).map(filled).collect()
}

#[test]
fn the_store_alone_or_the_csv_alone_gives_the_whole_report() {
    for (removed, option) in [("trials.csv", "--store store"), ("store", "")] {
        let work = stored();
        let published = trials(&work);
        work.shell(&format!("rm -r {removed}")).expect(0, "");
        experiment(&work, &format!("report trials.toml {option}")).expect(0, "");
        assert_eq!(trials(&work), published, "without {removed}");
        let page = work.text("trials.md");
        assert_has(&page, &["4 of 4 finished", "Stored CPU", "7,136 (7,040–7,232)", "2.50×"]);
        assert_has(&work.text("trials.html"), &["Edges over time", OVERFLOW]);
    }
}

#[test]
fn a_resumed_run_adds_only_the_missing_trial() {
    let work = stored();
    let (published, before) = (trials(&work), contents(&work, "store"));
    let run = "run trials.toml --store store --contestant pinned";
    experiment(&work, run).expect(0, "0 trials to run");
    assert_eq!(contents(&work, "store"), before);

    work.write("trials.toml", work.text("trials.toml").replace("trials = 2", "trials = 3"));
    experiment(&work, run).expect(0, "1 trial to run").and("pinned #3");
    experiment(&work, "report trials.toml --store store").expect(0, "");
    let mut all = trials(&work);
    assert!(all.remove(2).contains(&("status".into(), "finished".into())));
    assert_eq!(all, published);
}

#[test]
fn a_new_memrezz_starts_its_trials_afresh_and_the_old_ones_stay() {
    let work = stored();
    let old = "store/notes/notes/pinned store/notes/notes/upgraded/430e4a631b08";
    let (published, before) = (trials(&work), contents(&work, old));
    experiment(&work, "run trials.toml --store store").expect(0, "2 trials to run");
    experiment(&work, "report trials.toml --store store").expect(0, "");
    let all = trials(&work);
    assert!(all.len() == 4 && all[..2] == published[..2] && all[2] != published[2], "{all:?}");
    assert_eq!(contents(&work, old), before);
}
