//! From crashes to bugs, and failures that are not bugs.

use crate::support::{UNTIL_BUG, Workspace, finish};

#[test]
fn a_bug_is_reported_and_replays_however_the_input_arrives() {
    let work = Workspace::with("magic", "");
    work.write("seed", "some text here 12");
    let deliveries = ["-- ./target @@", "-- ./target", "-f in.dat -- ./target in.dat"];
    for (index, delivery) in deliveries.into_iter().enumerate() {
        work.fuzz(&format!("-i seed -o out{index} {UNTIL_BUG} {delivery}"))
            .expect(1, "ERROR: MemRezz: heap-buffer-overflow")
            .and("report.txt");
        let [id] = &work.names(&format!("out{index}/bugs"))[..] else { panic!("one bug") };
        assert!(id.starts_with("heap-buffer-overflow-overflow-"), "{id}");
        let folder = format!("out{index}/bugs/{id}");
        assert_eq!(
            work.names(&folder),
            ["input", "original", "replay.sh", "report.json", "report.txt"]
        );
        assert!(work.read(&format!("{folder}/input"))[8..].starts_with(b"sesame"));

        let _ = std::fs::remove_file(work.path("in.dat"));
        let replay =
            finish(work.command(work.path(&folder).join("replay.sh"), "").current_dir("/"));
        assert_ne!(replay.and("magic.c:").status, Some(0));
    }
}

#[test]
fn one_bug_on_two_paths_is_one_folder_and_another_bug_is_another() {
    let work = Workspace::with("moods", "");
    for mood in ["spills", "relays", "aborts", "plain"] {
        work.write(&format!("seeds/{mood}"), mood);
    }
    work.fuzz("-i seeds -o out -s 1 -E 2000 -- ./target @@").expect(1, "2 bugs");
    let bugs = work.names("out/bugs");
    assert!(bugs[0].starts_with("ABRT-main-") && bugs[1].starts_with("heap-buffer-overflow-"));
    assert!(work.names("out/default/crashes").iter().all(|name| name.contains(",bug:")));
}

#[test]
fn a_bug_is_minimised_even_if_the_target_reads_one_fixed_file() {
    let work = Workspace::with("moods", "");
    let crash = format!("spills{}", " and more".repeat(100));
    work.write("seed", &crash);
    for (output, delivery) in [("own", "-- ./target @@"), ("fixed", "-f in -- ./target in")] {
        work.fuzz(&format!("-i seed -o {output} -s 1 -E 100 {delivery}")).expect(1, "1 bug\n");
        let folder = format!("{output}/bugs/{}", work.names(&format!("{output}/bugs"))[0]);
        assert_eq!(work.read(&format!("{folder}/input")), b"spills");
        assert_eq!(work.read(&format!("{folder}/original")), crash.as_bytes());
    }
}

#[test]
fn a_resume_minimises_what_had_no_time() {
    let work = Workspace::with("moods", "");
    work.write("crash", "spills and more");
    work.fuzz("-o out -E 100 -- ./target @@").expect(0, "0 bugs");
    work.memrezz("triage -i crash -o out --minimize-for 0 -- ./target @@").expect(1, "1 bug");
    let input = format!("out/bugs/{}/input", work.names("out/bugs")[0]);
    assert_eq!(work.read(&input), b"spills and more");
    work.fuzz("-i - -o out -s 1 -E 100 -- ./target @@").expect(1, "1 bug\n");
    assert_eq!(work.read(&input), b"spills");
}

#[test]
fn two_uncaught_exceptions_are_two_bugs() {
    let work = Workspace::with_source("tests/campaign/fixtures/throws.cpp", "--driver-mode=g++");
    work.write("words", "\"first\"\n\"other\"\n");
    work.fuzz("-o out -x words -s 1 -E 20000 -- ./target").expect(1, "2 bugs");
    let bugs = work.names("out/bugs");
    assert!(bugs[0].starts_with("ABRT-first-") && bugs[1].starts_with("ABRT-other-"), "{bugs:?}");
    let report = work.read(&format!("out/bugs/{}/report.txt", bugs[1]));
    assert!(report.starts_with(b"==") && report.ends_with(b">   what():  other\n"));
}

#[test]
fn a_signal_that_may_be_from_outside_and_does_not_recur_is_kept_but_is_no_bug() {
    let work = Workspace::with("moods", "");
    work.write("seed", "teases");
    work.write("once", "");
    work.fuzz("-i seed -o out -E 500 --executor fork -- ./target @@").expect(0, "did not recur");
    assert!(work.names("out/default/crashes")[0].ends_with(",unconfirmed"));
}

#[test]
fn hangs_and_runs_over_the_memory_limit_are_saved_but_are_no_bugs() {
    let work = Workspace::with("moods", "");
    for (mood, kind, count, is_oom) in
        [("stalls", "hang", "saved_hangs", false), ("hoards", "oom", "saved_ooms", true)]
    {
        work.write("words", format!("\"{mood}\""));
        for executor in ["fork", "snapshot"] {
            let args = format!("-o {kind}.{executor} -x words -m 16 -t 1000 --executor {executor}");
            work.fuzz(&format!("{args} --strategy e --fail-on {kind} {UNTIL_BUG} -- ./target @@"))
                .expect(1, "0 bugs");
            let instance = format!("{kind}.{executor}/default");
            let saved = work.saved(&format!("{instance}/hangs"));
            assert!(!saved.is_empty() && work.count(&instance, count) == saved.len() as u64);
            for (name, input) in saved {
                assert!(input.starts_with(mood.as_bytes()), "{name}");
                assert_eq!(name.ends_with(",oom"), is_oom, "{name}");
            }
        }
    }
}
