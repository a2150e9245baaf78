//! What happens to a campaign from outside.

use crate::support::{SEEDED, Workspace, finish, wait_until};
use std::collections::BTreeSet;
use std::fs;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::time::Duration;

fn numbers(work: &Workspace, subfolder: &str) -> BTreeSet<String> {
    let names = work.names(&format!("out/default/{subfolder}"));
    names.into_iter().map(|name| name.split(',').next().unwrap().to_owned()).collect()
}

#[test]
fn a_hundred_kills_at_random_moments_lose_nothing() {
    let work = Workspace::with("moods", "");
    work.write("words", "\"spills\"\n\"relays\"\n\"aborts\"");
    work.fuzz("-o out -E 1 -- ./target @@").expect(0, "finished");
    // Edges alone, since an input that is kept for a record may rightly be replaced.
    let resume = "-i - -o out -x words --strategy e";
    let (mut queue, mut crashes, mut runs) = (BTreeSet::new(), BTreeSet::new(), 0);
    for round in 0..100_u64 {
        let campaign = work.start(&format!("{resume} -- ./target @@"));
        let random = BuildHasherDefault::<DefaultHasher>::default().hash_one(round);
        std::thread::sleep(Duration::from_micros(random % (2000 * (round + 25))));
        let ending = campaign.signal("KILL");
        assert!(ending.status.is_none() && !ending.text.contains("damaged"), "{}", ending.text);

        let now = (numbers(&work, "queue"), numbers(&work, "crashes"));
        assert!(now.0.is_superset(&queue) && now.1.is_superset(&crashes), "round {round}");
        assert!(work.count("out/default", "execs_done") >= runs);
        ((queue, crashes), runs) = (now, work.count("out/default", "execs_done"));
    }
    work.fuzz(&format!("{resume} -s 1 -E 20000 -- ./target @@")).expect(1, "finished");
    assert!(work.names("out/default/crashes").iter().all(|name| name.contains(",bug:")));
    for bug in work.names("out/bugs") {
        let replay = finish(&mut work.command(work.path(&format!("out/bugs/{bug}/replay.sh")), ""));
        assert_ne!(replay.and("ERROR: MemRezz").status, Some(0));
    }
    wait_until(|| work.names("out") == ["bugs", "default"] && work.target_processes().is_empty());
}

#[test]
fn seeds_that_a_killed_campaign_had_not_reached_are_loaded_by_its_resume() {
    let work = Workspace::with("moods", "");
    work.write("in/first", "calm");
    (0..20).for_each(|number| work.write(&format!("in/slow{number}"), format!("stalls{number}")));
    work.write("in/last", "spills, and is the longest");
    let campaign = work.start("-i in -o out -t 500 -- ./target @@");
    wait_until(|| !work.names("out/default/queue").is_empty());
    campaign.signal("KILL");
    work.fuzz("-i - -o out -t 50 -E 1 -- ./target @@").expect(1, "1 bug\n");
}

#[test]
fn a_full_disk_stops_the_campaign_and_a_resume_has_all_of_it() {
    let work = Workspace::with("parser", "");
    let script = "mkdir out && mount -t tmpfs -o size=96k disk out || exit 9\n\
        \"$0\" -o out $1 -- ./target @@; echo \"status $?\"\n\
        echo \"resumed with $(ls out/default/queue | wc -l) inputs\" > expected\n\
        mount -o remount,size=64m out && exec \"$0\" -i - -o out -E 1 -- ./target @@";
    let mut unshare = work.command("unshare", "--user --map-root-user --mount sh -c");
    let ending = finish(unshare.args([script, env!("CARGO_BIN_EXE_memrezz-fuzz"), SEEDED]));
    ending.expect(0, "status 2").and("make room on its disk").and("No space left");
    ending.and(&work.text("expected"));
    assert!(!ending.text.contains("damaged"), "{}", ending.text);
}

#[test]
fn a_replaced_target_stops_the_campaign_and_a_resume_takes_the_new_one() {
    let work = Workspace::with("parser", "");
    let campaign = work.start("-o out -- ./target @@");
    wait_until(|| work.has_passed("out/default", "corpus_found", 5));
    work.build("tests/campaign/fixtures/moods.c", "-o new");
    fs::rename(work.path("new"), work.path("target")).unwrap();
    campaign.wait().expect(2, "has changed").and("-i -");
    let resumed = format!("resumed with {}", work.names("out/default/queue").len());
    work.fuzz("-i - -o out -E 100 -- ./target @@").expect(0, &resumed);
}

#[test]
fn no_damage_to_the_saved_state_stands_in_the_way_of_a_resume() {
    let work = Workspace::with("parser", "");
    work.fuzz("-o out -s 1 -E 3000 -- ./target @@").expect(0, "finished");
    let huge = format!(r#"{{"version":1,"totals":{{"runs":{0},"milliseconds":{0}}}}}"#, u64::MAX);
    for damage in [&b""[..], b"\xff\0\xfe", b"[]", br#"{"version":1,"totals":7}"#, huge.as_bytes()]
    {
        for file in ["state.json", "records.json", "history.jsonl", "fuzzer_stats", "plot_data"] {
            work.write(&format!("out/default/{file}"), damage);
        }
        let resumed = format!("resumed with {}", work.names("out/default/queue").len());
        work.fuzz("-i - -o out -E 1 -- ./target @@").expect(0, &resumed);
        work.memrezz("report out").expect(0, "report.html");
    }
}
