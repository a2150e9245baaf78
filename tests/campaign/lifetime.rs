//! Stopping, resuming, and working with other instances.

use crate::support::{UNTIL_BUG, Workspace, wait_for, wait_until};
use std::collections::HashSet;

#[test]
fn ctrl_c_leaves_no_process_and_no_input_file() {
    let work = Workspace::with("parser", "");
    let campaign = work.start("-o out -- ./target @@");
    wait_until(|| work.has_passed("out/default", "execs_done", 0));
    let input_folder = wait_for(|| work.input_folder());
    assert!(input_folder.exists());
    work.fuzz("-i - -o out -E 1 -- ./target @@").expect(2, "another campaign is using");

    campaign.signal("INT").expect(0, "finished");
    assert_eq!(work.target_processes(), [""; 0]);
    assert!(!input_folder.exists());
    assert!(work.read("out/default/plot_data").starts_with(b"# relative_time, cycles_done"));
}

#[test]
fn a_killed_campaign_takes_its_target_along_and_resumes_with_a_rebuilt_one() {
    let work = Workspace::with("parser", "");
    let campaign = work.start("-o out -- ./target");
    wait_until(|| work.has_passed("out/default", "corpus_found", 20));
    campaign.signal("KILL");
    wait_until(|| work.target_processes().is_empty());
    let (queue, runs) = (work.queue("out/default"), work.count("out/default", "execs_done"));

    work.build("tests/campaign/fixtures/parser.c", "-O1");
    // Edges alone, since an input that is kept for a record may rightly be replaced.
    work.fuzz("-i - -o out --strategy e -s 1 -E 20000 -- ./target")
        .expect(0, &format!("resumed with {}", queue.len()));
    assert_eq!(work.queue("out/default")[..queue.len()], queue);
    assert!(work.count("out/default", "execs_done") >= runs + 20_000);
}

#[test]
fn a_resume_keeps_bugs_and_survives_damaged_state() {
    let work = Workspace::with("moods", "");
    work.write("words", "\"spills\"");
    work.fuzz(&format!("-o out -x words {UNTIL_BUG} -- ./target @@")).expect(1, "1 bug\n");
    let crashes = work.names("out/default/crashes");
    work.write("out/default/state.json", "{\"version\": 1, \"tot");
    work.fuzz("-i - -o out -x words -s 1 -E 2000 -- ./target @@").expect(1, "damaged");
    // The bug may be met again in the copy of its function that logs, which has another key.
    let resumed = work.names("out/default/crashes");
    assert_eq!(resumed[..crashes.len()], crashes);
    let keys: HashSet<_> = resumed.iter().map(|name| name.split_once("key:").unwrap().1).collect();
    assert_eq!(keys.len(), resumed.len());
    work.write("out/default/state.json", "{\"version\": 999}");
    work.fuzz("-i - -o out -E 1 -- ./target @@").expect(2, "another version");
}

#[test]
fn a_resume_confirms_again_a_bug_whose_folder_is_gone() {
    let work = Workspace::with("moods", "");
    work.write("in/crash", "spills");
    work.fuzz("-i in -o out -E 100 -- ./target @@").expect(1, "1 bug\n");
    let before = (work.names("out/bugs"), work.names("out/default/crashes"));
    std::fs::remove_dir_all(work.path("out/bugs")).unwrap();
    work.fuzz("-i - -o out -E 1 -- ./target @@").expect(1, "1 bug\n");
    assert_eq!((work.names("out/bugs"), work.names("out/default/crashes")), before);
}

#[test]
fn instances_run_their_own_strategies_and_take_each_others_finds() {
    let work = Workspace::with("parser", "");
    let campaign = work.start("-o out -j 2 --strategy e --strategy s -- ./target");
    // Either may take all there is to find from the other.
    let has_grown = |it| ["corpus_found", "corpus_imported"].map(|key| work.has_passed(it, key, 0));
    wait_until(|| ["out/default", "out/worker1"].iter().all(|it| has_grown(it).contains(&true)));
    campaign.signal("TERM").expect(0, "finished");
    assert_eq!(
        [work.stat("out/default", "strategy"), work.stat("out/worker1", "strategy")],
        ["e", "s"]
    );

    work.fuzz("-o out -S late -s 1 -E 2000 -- ./target").expect(0, "finished");
    assert!(work.names("out/late/queue").iter().any(|name| name.contains("sync:")));
}

#[test]
fn an_input_that_appears_in_a_foreign_folder_is_tried() {
    let work = Workspace::with("moods", "");
    work.write("foreign/dull", "dull");
    let campaign = work.start("-o out -F foreign -- ./target @@");
    wait_until(|| work.has_passed("out/default", "execs_done", 0));
    work.write("foreign/sharp", "spills");
    wait_until(|| !work.names("out/bugs").is_empty());
    campaign.signal("INT").expect(1, "1 bug\n");
    assert!(work.names("out/default/crashes")[0].contains("sync:foreign0"));
}
