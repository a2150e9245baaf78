//! A campaign that cannot run says why and what to do, and one that can is not stopped by its seeds.

use crate::support::{Running, Workspace, finish};

#[test]
fn a_faulty_command_line_names_the_cause_and_writes_nothing() {
    let work = Workspace::with("parser", "");
    work.write("words", "\r\n# comment\r\n\"broken\r\n");
    for (args, cause, remedy) in [
        ("-- ./absent", "./absent does not exist", "correct the path"),
        ("-- ./words", "not an executable", "that you may run"),
        ("-- /bin/cat", "not instrumented", "CC=memrezz-cc"),
        ("--strategy e|x -- ./target", "`x` is not a signal", "hybrid"),
        ("--strategy !e -- ./target", "nothing is new", "hybrid"),
        ("-i absent -- ./target", "seed folder absent", "leave out -i"),
        ("-i - -- ./target", "no campaign to resume", "-i SEEDS"),
        ("-x words -- ./target", "words, line 3", "name="),
        ("-F absent -- ./target", "cannot read absent", "-F"),
        ("-S bugs -- ./target", "are taken", "letters, digits"),
        ("-j 2 -f file -- ./target", "cannot share", "@@"),
        ("--executor persistent -- ./target", "cannot run persistently", "snapshot"),
    ] {
        work.fuzz(&format!("-o out -E 1 {args}")).expect(2, cause).and(remedy);
        assert!(!work.path("out").exists(), "{args}");
    }
}

#[test]
fn a_target_that_never_gets_going_is_refused() {
    let work = Workspace::with("unruly", "");
    for (mood, cause) in [
        ("dies-at-start", "no licence file"),
        ("hangs-at-start", "hangs at start"),
        ("always-dies", "dies on every input"),
        ("always-hangs", "hangs on every input"),
    ] {
        let mut fuzzer = work.fuzzer(&format!("-o out -E 1 -t 200 -- ./target {mood}"));
        finish(fuzzer.env("MEMREZZ_START_SECONDS", "2")).expect(2, cause);
        assert!(!work.path("out").exists(), "{mood}");
    }
}

#[test]
fn an_earlier_campaign_is_not_overwritten() {
    let work = Workspace::with("parser", "");
    work.fuzz("-o out -E 2000 -- ./target").expect(0, "finished");
    let before = (work.queue("out/default"), work.read("out/default/fuzzer_stats"));
    work.fuzz("-o out -E 2000 -- ./target").expect(2, "earlier campaign").and("-i -");
    assert_eq!(before, (work.queue("out/default"), work.read("out/default/fuzzer_stats")));
}

#[test]
fn a_memory_strategy_needs_a_target_that_logs() {
    let work = Workspace::with("parser", "--memrezz-feedback=none");
    work.fuzz("-o out -E 100 --strategy s -- ./target").expect(2, "MEMREZZ_FEEDBACK=none");
    work.fuzz("-o out -E 100 -- ./target").expect(0, "only edges guide");
}

#[test]
fn troublesome_seeds_are_noted_and_the_campaign_goes_on() {
    let work = Workspace::with("moods", "");
    for (name, content) in [
        ("empty", ""),
        ("deep/er/plain", "plain"),
        ("twin", "plain"),
        ("huge", &"h".repeat(5000)),
        ("crashing", "spills"),
        ("hanging", "stalls"),
    ] {
        work.write(&format!("seeds/{name}"), content);
    }
    work.fuzz("-i seeds -o out -G 100 -t 1000 -s 1 -E 3000 -- ./target @@")
        .expect(1, "using 3 of 6 seeds")
        .and("twin is a duplicate")
        .and("huge is too long")
        .and("crashing crashes")
        .and("hanging hangs");
    assert_eq!(work.count("out/default", "execs_done"), 3000);
    assert!(work.queue("out/default").iter().all(|(_, input)| input.len() <= 100));
}

#[test]
fn a_campaign_with_no_usable_seed_starts_from_nothing() {
    let work = Workspace::with("moods", "");
    work.write("seeds/crashing", "aborts");
    work.fuzz("-i seeds -o out -E 1000 -- ./target @@").expect(1, "starting from nothing");
}

#[test]
fn the_status_holds_when_the_log_cannot_be_written() {
    let (work, full) = (Workspace::empty(), std::fs::File::create("/dev/full").unwrap());
    Running::spawn(work.fuzzer("-o out -- ./absent").stderr(full)).wait().expect(2, "");
}

#[test]
fn each_limit_can_be_reached_and_is_named_when_passed() {
    let work = Workspace::with("parser", "");
    let at_limits = |excess: usize| {
        work.write("long", format!("\"{}\"", "a".repeat(4096 + excess)));
        work.write("folder/word", "a".repeat(4096 + excess));
        work.write("large", "#".repeat((16 << 20) + excess));
        let depth = 32 + excess;
        [
            format!("-G {}", (32 << 20) + excess),
            "-x long".to_owned(),
            "-x folder".to_owned(),
            "-x large".to_owned(),
            format!("--strategy {}e{}", "(".repeat(depth), ")".repeat(depth)),
        ]
    };
    let causes = ["33554432", "over 4096 bytes", "over 4096 bytes", "over 16 MiB", "32 deep"];
    for (args, cause) in at_limits(1).iter().zip(causes) {
        work.fuzz(&format!("-o out -E 1 {args} -- ./target")).expect(2, cause);
        assert!(!work.path("out").exists(), "{args}");
    }
    work.fuzz(&format!("-o out -E 1 {} -- ./target", at_limits(0).join(" "))).expect(0, "finished");

    // A file without an end is refused as quickly.
    work.fuzz("-o other -x /dev/zero -- ./target").expect(2, "over 16 MiB");
    work.memrezz("minimize -i /dev/zero -o small -- ./target").expect(2, "over 32 MiB");
    work.write("corpus/huge", vec![0; (32 << 20) + 1]);
    work.memrezz("throughput corpus -- ./target").expect(2, "over 32 MiB");
}
