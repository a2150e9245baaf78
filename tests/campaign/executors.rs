//! The choice of executor, and the commands that measure and compare executors.

use crate::support::Workspace;

#[test]
fn auto_says_what_it_chose_and_why() {
    let work = Workspace::with("unruly", "");
    work.fuzz("-o calm -s 1 -E 100 -- ./target calm").expect(0, "snapshot executor: it agrees");
    assert_eq!(work.stat("calm/default", "executor"), "snapshot");
    work.fuzz("-o forks -s 1 -E 100 -- ./target always-forks")
        .expect(0, "fork executor: most runs");
    work.build("tests/campaign/fixtures/parser.c", "-fsanitize=fuzzer -DHARNESS");
    work.fuzz("-o harness -E 100 -- ./target").expect(0, "persistent executor: the target is");
}

#[test]
fn auto_falls_back_when_mutants_escape_although_the_seeds_did_not() {
    let work = Workspace::with("unruly", "");
    work.write("seed", "S");
    work.fuzz("-i seed -o out -s 1 -E 11000 -G 1 -- ./target forks-on-most")
        .expect(0, "using the snapshot executor")
        .and("falling back to the fork executor");
    assert_eq!(work.stat("out/default", "executor"), "fork");
}

#[test]
fn every_executor_finds_the_same_corpus() {
    let work = Workspace::with("parser", "-fsanitize=fuzzer -DHARNESS");
    let [fork, snapshot, persistent] = ["fork", "snapshot", "persistent"].map(|executor| {
        work.fuzz(&format!("-o {executor} --executor {executor} -s 1 -E 4000 -- ./target"))
            .expect(0, "as asked");
        work.queue(&format!("{executor}/default"))
    });
    assert!(fork.len() > 10);
    assert_eq!(fork, snapshot);
    assert_eq!(fork, persistent);
}

#[test]
fn a_corpus_can_be_replayed_for_speed_and_for_agreement() {
    let work = Workspace::with("moods", "");
    for (name, input) in [("quiet", "a"), ("loud", "1234567x"), ("crashing", "aborts")] {
        work.write(&format!("corpus/{name}"), input);
    }
    work.memrezz("throughput --executor snapshot --seconds 0.3 corpus -- ./target @@")
        .expect(0, "\"executor\":\"snapshot\"")
        .and("\"runs\":");
    work.memrezz("compare-executors corpus -- ./target @@").expect(0, "3 agree, 0 differ");

    work.fuzz("-i corpus -o out -s 1 -E 1 -- ./target @@").expect(1, "finished");
    let agreeing = format!(" {} agree, 0 differ", work.names("out/default/queue").len());
    work.memrezz("compare-executors out -- ./target @@").expect(0, &agreeing);
}
