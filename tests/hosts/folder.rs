//! `--sync` with a folder: what a store holds, and what jobs make of it.

use crate::support::{Workspace, assert_has, wait_until};
use serde_json::Value;
use std::fs;
use std::os::unix::fs::PermissionsExt;

const BUGGY: &str = "#include <stdint.h>\n#include <stdlib.h>\n#include <string.h>\n\
    int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {\n\
    if (size == 9 && memcmp(data, \"dangerous\", 9) == 0)\n\
    abort();\nreturn 0;\n}\n";

fn build(work: &Workspace, name: &str, source: &str) {
    work.write(&format!("{name}.c"), source);
    work.shell(&format!("$CC -O1 -g -fsanitize=fuzzer {name}.c -o {name}")).expect(0, "");
}

fn status(work: &Workspace) -> Value {
    let ending = work.shell("MEMREZZ_CACHE=cache memrezz status --json store");
    serde_json::from_str(&ending.expect(0, "").stdout).unwrap()
}

fn ids(status: &Value, list: &str) -> Vec<String> {
    status[list]
        .as_array()
        .unwrap()
        .iter()
        .map(|bug| bug["id"].as_str().unwrap().to_owned())
        .collect()
}

#[test]
fn jobs_that_keep_nothing_follow_a_bug_through_its_life() {
    let work = Workspace::empty();
    let job = |options: &str| {
        work.shell(&format!("rm -rf out; MEMREZZ_CACHE=cache memrezz-fuzz -o out --sync store {options} -- ./harness"))
    };
    build(&work, "harness", BUGGY);
    job("--until-bug -s 1 -E 100000").expect(1, "1 bug");
    assert_eq!(work.path("store").metadata().unwrap().permissions().mode() & 0o777, 0o700);
    let bug = ids(&status(&work), "bugs");
    assert_eq!(bug, work.names("out/bugs"));

    build(&work, "harness", &format!("\n\n{BUGGY}"));
    job("-E 1").expect(1, "harness.c:8, from another host");
    assert_eq!((ids(&status(&work), "bugs"), work.names("out/bugs")), (bug.clone(), bug.clone()));
    assert_ne!(work.shell(&format!("sh out/bugs/{}/replay.sh", bug[0])).status, Some(0));
    job("-E 1 --known store").expect(0, "from another host (known)");

    build(&work, "harness", &BUGGY.replace("abort();", "rand();"));
    work.shell("touch -d yesterday harness").expect(0, "");
    job("-E 1").expect(0, "fixed: ");
    assert_eq!(ids(&status(&work), "bugs"), bug, "an older build closes nothing for others");
    work.shell("touch harness").expect(0, "");
    job("-E 1").expect(0, "fixed: ");
    assert_eq!([ids(&status(&work), "bugs"), ids(&status(&work), "fixed")], [vec![], bug.clone()]);

    build(&work, "harness", BUGGY);
    job("-E 1").expect(1, "from another host");
    assert_eq!(ids(&status(&work), "bugs"), bug);
}

/// The bug of `BUGGY`, on the same line, for inputs that begin with one of the `letters`.
fn reached_by(letters: &str) -> String {
    BUGGY.replace(
        "memcmp(data, \"dangerous\", 9) == 0",
        &format!("data[0] && strchr(\"{letters}\", data[0])"),
    )
}

#[test]
fn the_build_that_closed_a_bug_reopens_it() {
    let work = Workspace::empty();
    let job = |seed: &str| {
        work.write("seed", seed);
        work.shell("rm -rf out; memrezz-fuzz -i seed -o out -E 1 --sync store -- ./harness")
    };
    build(&work, "harness", &reached_by("dh"));
    job("dangerous").expect(1, "1 bug");
    build(&work, "harness", &reached_by("xh"));
    job("safe").expect(0, "fixed: ");
    assert_eq!(ids(&status(&work), "fixed").len(), 1);
    job("hazardous").expect(1, "1 bug");
    assert_eq!(ids(&status(&work), "bugs").len(), 1);
    job("safe").expect(1, "from another host");
}

#[test]
fn a_bug_is_closed_only_when_the_inputs_of_other_hosts_pass_too() {
    let work = Workspace::empty();
    build(&work, "harness", &reached_by("dh"));
    for (host, seed, options) in [("one", "dangerous", ""), ("two", "hazardous", "--sync store")] {
        work.write("seed", seed);
        work.fuzz(&format!("-i seed -o {host} -E 1 {options} -- ./harness")).expect(1, "1 bug");
    }
    work.shell("cp -a one three").expect(0, "");
    build(&work, "harness", &reached_by("xh"));
    work.fuzz("--resume -o one -E 1 --sync store -- ./harness").expect(1, "from another host");
    assert_eq!(ids(&status(&work), "bugs").len(), 1);
    build(&work, "harness", &reached_by("xy"));
    work.fuzz("--resume -o three -E 1 --sync store -- ./harness").expect(0, "fixed: ");
    assert_eq!(ids(&status(&work), "fixed").len(), 1);
}

#[test]
fn a_bug_that_is_removed_from_the_store_stays_away() {
    let work = Workspace::empty();
    build(&work, "harness", BUGGY);
    work.write("seed", "dangerous");
    work.fuzz("-i seed -o first -E 1 --sync store -- ./harness").expect(1, "1 bug");
    work.fuzz("-o second -E 1 --sync store -- ./harness").expect(1, "from another host");
    work.shell("rm -r store/bugs/* second/bugs/*").expect(0, "");
    work.fuzz("--resume -o second -E 1 --sync store -- ./harness").expect(0, "0 bugs");
}

#[test]
fn a_known_store_may_be_new_and_its_later_bugs_are_known_too() {
    let work = Workspace::empty();
    let hashing = "unsigned long hash = 0;\n\
        for (size_t i = 0; i < size; i++) hash = (hash ^ hash >> 29 ^ data[i]) * 0x9e3779b97f4a7c15;\n";
    let hash = b"dangerous".iter().fold(0u64, |hash, &byte| {
        (hash ^ hash >> 29 ^ u64::from(byte)).wrapping_mul(0x9e3779b97f4a7c15)
    });
    let test = format!("{hashing}if (hash == {hash}UL)");
    build(
        &work,
        "harness",
        &BUGGY.replace("if (size == 9 && memcmp(data, \"dangerous\", 9) == 0)", &test),
    );
    let pull_request =
        work.start("-o pull --without operands --sync store --known store -- ./harness");
    wait_until(|| work.path("store/memrezz.json").exists());
    work.write("seed", "dangerous");
    work.fuzz("-i seed -o main -E 1 --sync store -- ./harness").expect(1, "1 bug");
    wait_until(|| work.path("pull/bugs").exists());
    pull_request.signal("INT").expect(0, "from another host (known)");
}

#[test]
fn a_bug_of_two_harnesses_keeps_one_id_and_is_closed_for_both() {
    let work = Workspace::empty();
    let build_both = |source: &str| {
        build(&work, "first", source);
        work.shell("cp first last").expect(0, "");
    };
    build_both(&reached_by("d"));
    for name in ["last", "first"] {
        work.write(&format!("{name}_seed_corpus/crash"), "dangerous");
        work.shell(&format!("rm -rf out; memrezz batch -o out -V 1 --sync store {name}"))
            .expect(1, "");
    }
    let batch = || work.shell("rm -rf out; memrezz batch -o out -V 2 --sync store first last");
    work.shell("mv store/first/bugs aside").expect(0, "");
    build_both(&format!("\n\n{}", reached_by("d")));
    batch().expect(1, "1 open bug");
    assert_eq!(ids(&status(&work), "bugs"), work.names("aside"));

    work.shell("mv aside store/first/bugs").expect(0, "");
    build_both(&BUGGY.replace("abort();", "rand();"));
    batch().expect(0, "0 open bugs");
    assert_eq!(
        [ids(&status(&work), "bugs"), ids(&status(&work), "fixed")].map(|it| it.len()),
        [0, 1]
    );
}

#[test]
fn a_batch_has_a_store_for_each_harness() {
    let work = Workspace::empty();
    build(&work, "reader", BUGGY);
    build(&work, "writer", &BUGGY.replace("abort();", "rand();"));
    work.write("reader_seed_corpus/crash", "dangerous");
    work.write("writer_seed_corpus/own", "only for the writer");
    work.shell("memrezz batch -o first -V 2 --sync store reader writer").expect(1, "1 open bug");
    work.shell("rm -r *_seed_corpus; memrezz batch -o second -V 2 --sync store reader writer")
        .expect(1, "from another host");
    let has_seed = |name: &str| {
        work.queue(&format!("second/{name}.hosts"))
            .iter()
            .any(|(_, it)| it == b"only for the writer")
    };
    assert_eq!(["reader", "writer"].map(has_seed), [false, true]);

    let fleet = status(&work);
    assert_eq!((ids(&fleet, "bugs").len(), fleet["instances"].as_array().unwrap().len()), (1, 4));
    work.fuzz("-o alone -E 1 --sync store -- ./reader").expect(2, "add its name to the URL");
    work.fuzz("-o alone -E 1 --sync store/writer -- ./reader").expect(2, "another program");
    work.fuzz("-o alone --resume -E 1 --sync store/reader -- ./reader")
        .expect(1, "from another host");
}

#[test]
fn a_late_host_starts_from_a_distilled_corpus() {
    const INPUTS: usize = 3000;
    let work = Workspace::empty();
    build(&work, "harness", &BUGGY.replace("abort();", "rand();"));
    for number in 0..INPUTS {
        let input = if number == 1234 { "dangerous".to_owned() } else { number.to_string() };
        work.write(&format!("first/earlier/queue/id:{number:06}"), input);
    }
    // A build that has lost most of its edges publishes none.
    work.shell("cp -a first broken").expect(0, "");
    work.write("better/edges.json", "1000");
    let broken = work.start("-o broken --sync better -- ./harness");
    wait_until(|| {
        let progress = fs::read(work.path("broken/other.hosts/.progress.json")).unwrap_or_default();
        let progress: Value = serde_json::from_slice(&progress).unwrap_or_default();
        progress["sent"]["earlier/queue"] == INPUTS && progress["undistilled"].as_u64() < Some(100)
    });
    broken.signal("INT");
    assert!(!work.path("better/corpus.json").exists());

    let first = work.start("-o first --sync store -- ./harness");
    wait_until(|| work.path("store/corpus.json").exists());
    first.signal("INT");
    work.fuzz("-o late -E 1 --sync store -- ./harness").expect(0, "syncing with store");
    let arrived = work.queue("late/other.hosts");
    assert!(
        arrived.len() < INPUTS / 10 && arrived.iter().any(|(_, it)| it == b"dangerous"),
        "{}",
        arrived.len()
    );

    // A resume asks only for what is new, and a host without the corpus still has the batches.
    work.fuzz("-o late --resume -E 1 --sync store -- ./harness").expect(0, "");
    assert_eq!(work.queue("late/other.hosts"), arrived);
    fs::remove_dir_all(work.path("store/corpus")).unwrap();
    work.fuzz("-o later -E 1 --sync store -- ./harness").expect(0, "");
    assert!(work.queue("later/other.hosts").len() >= INPUTS);
}

#[test]
fn damaged_and_stray_objects_harm_nothing_and_a_later_format_is_refused() {
    let work = Workspace::empty();
    build(&work, "harness", BUGGY);
    work.write("seeds/one", "a seed that must arrive");
    work.fuzz("-i seeds -o first --until-bug -s 1 -E 100000 --sync store -- ./harness")
        .expect(1, "");
    let (batch, bug) = (work.names("store/inputs").remove(0), work.names("store/bugs").remove(0));
    let half = work.read(&format!("store/inputs/{batch}"))[..20].to_vec();
    for name in [
        "inputs/0000000000001-half",
        "inputs/..x",
        "inputs/deep/er",
        "bugs/half",
        "hosts/half",
        "corpus.json",
    ] {
        work.write(&format!("store/{name}"), &half);
    }
    // Its description names another bug, as one that was meant to leave its folder would.
    fs::copy(work.path(&format!("store/bugs/{bug}")), work.path("store/bugs/renamed")).unwrap();
    fs::File::create(work.path("store/inputs/0000000000002-huge"))
        .unwrap()
        .set_len(1 << 40)
        .unwrap();

    let ending = work.fuzz("-o second -E 1 --sync store -- ./harness");
    assert_has(
        &ending.expect(1, "from another host").text,
        &["0000000000001-half, which is damaged", "renamed, which is"],
    );
    assert!(
        work.queue("second/other.hosts").iter().any(|(_, it)| it == b"a seed that must arrive")
    );
    assert_eq!([work.names("second/bugs"), ids(&status(&work), "bugs")], [[bug.clone()], [bug]]);

    work.fuzz("-o third --sync second -- ./harness")
        .expect(2, "second is a campaign's output folder");
    work.write("store/memrezz.json", r#"{"version": 2}"#);
    work.fuzz("-o third --sync store -- ./harness").expect(2, "in format 2, from a later MemRezz");
}

#[test]
fn a_fix_of_the_minimised_input_alone_closes_nothing_and_no_target_sees_a_secret() {
    let work = Workspace::empty();
    let source = |test: &str| {
        let test = format!("size >= 9 && getenv(\"AWS_SECRET_ACCESS_KEY\") == 0 && {test}");
        BUGGY.replace("size == 9", &test)
    };
    let job = |options: &str| {
        work.shell(&format!("rm -rf out; AWS_SECRET_ACCESS_KEY=x memrezz-fuzz -o out --sync store {options} -- ./harness"))
    };
    build(&work, "harness", &source("1"));
    work.write("seed", "dangerous, and longer than it need be");
    job("-i seed --until-bug").expect(1, "1 bug");
    assert_eq!(work.read(&format!("{}/input", work.only_bug("out"))), b"dangerous");
    build(&work, "harness", &source("size != 9"));
    job("-E 1").expect(1, "from another host");
}
