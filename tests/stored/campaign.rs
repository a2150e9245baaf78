//! A campaign's folder.

use crate::support::assert_has;
use crate::{OVERFLOW, OVERFLOW_ID, contents, stored};
use serde_json::json;

#[test]
fn its_status_has_every_figure() {
    let work = stored();
    let status = work.memrezz("status out");
    status.expect(0, "stopped after").and(OVERFLOW);
    assert_has(&status.text, &["5,000 at 8,605/s", "7 of 128", "5 inputs", "1 bug\n"]);
    assert_has(&status.text, &["1 edge, 3 store, 0 load", "1 crashing, 1 hanging"]);

    work.shell("memrezz status out --json > status.json").expect(0, "");
    let status = work.json("status.json");
    let total = json!({
        "runs": 5000, "runs_per_second": 8605, "seconds": 0, "edges": 7, "total_edges": 128,
        "corpus": 5, "edge_finds": 1, "store_finds": 3, "load_finds": 0, "crashes": 1, "hangs": 1,
        "last_find": 1798549130,
    });
    for (key, value) in total.as_object().unwrap() {
        assert_eq!([&status["total"][key], &status["instances"][0][key]], [value; 2], "{key}");
    }
    let words = ["name", "executor", "strategy", "stability"].map(|it| &status["instances"][0][it]);
    assert_eq!(words, ["default", "snapshot", "hybrid", "100.00%"]);
    assert_eq!([&status["running"], &status["untriaged_crashes"]], [0, 0]);
    assert_eq!([&status["bugs"][0]["id"], &status["bugs"][0]["summary"]], [OVERFLOW_ID, OVERFLOW]);
}

#[test]
fn its_page_has_the_bug_the_curves_and_the_closest_sites() {
    let work = stored();
    let before = contents(&work, "out");
    work.memrezz("report out -o page.html").expect(0, "");
    let page = work.text("page.html");
    assert_has(&page, &[OVERFLOW, "class=\"culprit\"><i>20</i>  kept[2 + one]", "3-byte region"]);
    assert_has(&page, &["5,000", "notes.c:40</span>", "notes.c:14</span>", "execs:202,op:havoc"]);
    assert_eq!(page.matches("<svg").count(), 4);
    assert_eq!(contents(&work, "out"), before);
}

#[test]
fn its_sarif_file_has_the_bug_alone() {
    let work = stored();
    work.memrezz("report out --sarif bugs.sarif").expect(0, "");
    let results = &work.json("bugs.sarif")["runs"][0]["results"];
    let [result] = &results.as_array().unwrap()[..] else { panic!("{results}") };
    let place = &result["locations"][0]["physicalLocation"];
    assert_eq!(result["ruleId"], "heap-buffer-overflow");
    assert_eq!(result["partialFingerprints"]["memrezzBug/v1"], OVERFLOW_ID);
    assert_eq!(place["artifactLocation"]["uri"], "notes.c");
    assert_eq!([&place["region"]["startLine"], &place["region"]["startColumn"]], [20, 17]);
}

#[test]
fn a_resume_carries_on_with_every_counter_entry_and_bug() {
    let work = stored();
    let kept = "out/bugs out/default/queue out/default/crashes out/default/hangs";
    let logs = ["plot_data", "history.jsonl"].map(|name| format!("out/default/{name}"));
    let (before, logged) = (contents(&work, kept), logs.each_ref().map(|log| work.text(log)));

    let resume = work.fuzz("-i - -o out -s 1 -E 1000 -t 5000 -- ./target @@");
    resume.expect(1, "resumed with 5").and("1 bug\n");
    assert!(!resume.text.contains("damaged"), "{}", resume.text);
    let count = |key| work.count("out/default", key);
    // The release did not log the call of `fread`.
    let new = work.names("out/default/queue").len() as u64 - 5;
    // LLVM 22 leaves the target one edge fewer.
    let edges = if env!("MEMREZZ_LLVM_MAJOR") == "22" { 7 } else { 8 };
    assert_eq!(["execs_done", "edges_found", "corpus_count"].map(count), [6000, edges, 5 + new]);
    assert_eq!(["corpus_found", "edge_finds", "store_finds"].map(count), [4 + new, 1, 3 + new]);
    assert_eq!(["saved_crashes", "total_crashes", "last_crash"].map(count), [1, 1, 1798549130]);
    assert_eq!(["saved_hangs", "total_tmout", "last_hang"].map(count), [1, 1, 1798549130]);
    assert!(count("logged_execs") >= 3994 && count("cycles_done") >= 7);

    let after = contents(&work, kept);
    assert!(before.lines().all(|file| after.contains(file)), "{after}");
    assert_eq!(after.lines().count(), before.lines().count() + new as usize);
    for (log, old) in logs.iter().zip(logged) {
        let new = work.text(log);
        assert!(new.len() > old.len() && new.starts_with(&old), "{new}");
    }
}

#[test]
fn a_resume_that_meets_the_bug_again_knows_it_and_files_a_new_one_beside_it() {
    let work = stored();
    let bug = format!("out/bugs/{OVERFLOW_ID}");
    let (before, crashes) = (contents(&work, &bug), work.saved("out/default/crashes"));
    work.write("words", "\"spills\"\n\"reuses\"\n");
    work.fuzz("-i - -o out -x words -s 1 -E 20000 -t 5000 -- ./target @@").expect(1, "2 bugs");
    assert_eq!(work.names("out/bugs"), [OVERFLOW_ID, "heap-use-after-free-reuse-1a32dccf"]);
    assert_eq!(contents(&work, &bug), before);
    let now = work.saved("out/default/crashes");
    assert!(now[0] == crashes[0] && now[1].0.starts_with("id:000001,"), "{now:?}");
}

#[test]
fn a_resume_restores_a_removed_bug_under_its_old_name() {
    let work = stored();
    std::fs::remove_dir_all(work.path("out/bugs")).unwrap();
    work.fuzz("-i - -o out -s 1 -E 1 -t 5000 -- ./target @@").expect(1, OVERFLOW);
    assert_eq!(work.names("out/bugs"), [OVERFLOW_ID]);
}

#[test]
fn the_tools_take_its_inputs() {
    let work = stored();
    work.memrezz("replay -t 2000 out -- ./target @@")
        .expect(1, "8 inputs: 5 passed, 3 failed, 1 bug")
        .and("orig:stalls: timed out");
    work.memrezz("triage -i out -o out -- ./target @@").expect(1, "known)");
    assert_eq!(work.names("out/bugs"), [OVERFLOW_ID]);
    work.memrezz("distill -i out -o few --strategy e -- ./target @@").expect(0, "kept 2 of 5");
}
