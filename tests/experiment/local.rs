use crate::demo::{MEMREZZ, OPENING, Trial, demo};
use crate::support::{Running, finish, succeed, wait_until};
use std::fs;
use std::path::Path;

fn number(trial: &Trial, column: &str) -> f64 {
    trial[column].parse().unwrap_or_else(|_| panic!("no {column} in {trial:?}"))
}

fn command(name: &str, script: &str) -> String {
    format!(
        "[[contestant]]\nname = '{name}'\nfuzzer = 'command'\ntoolchain = 'memrezz'\n\
         args = ['sh', '-c', '{script}', 'sh', '$TARGET']\n"
    )
}

#[test]
fn a_budget_in_runs_repeats_and_every_measure_is_taken() {
    let settings = "trials = 1\nseconds = 120\nruns = 20000\ncount_edges = true\ncount_bugs = true\n\
        [toolchain.told]\ncc = 'memrezz-cc'\ncxx = 'memrezz-c++'\nflags = '--memrezz-stats'\n";
    let twin = "[[contestant]]\nname = 'twin'\nfuzzer = 'memrezz'\ntoolchain = 'told'\n";
    let work = demo(&[OPENING, settings, MEMREZZ, twin]);
    work.run().expect(0, "[2/2, ");
    let [plain, twin] = &work.report()[..] else { panic!("not two trials") };
    for column in ["edges", "corpus_inputs", "distinct_bugs"] {
        assert_eq!(number(plain, column), number(twin, column), "{column}");
    }
    assert!(number(plain, "edges") > 10.0 && number(plain, "runs_per_second") > 0.0);
    assert_eq!(plain["filtered_percent"], "");
    assert!((1.0..99.0).contains(&number(twin, "filtered_percent")));
    assert!(work.text("test.html").contains("Edges over time"));
}

#[test]
fn a_bug_that_only_a_deep_check_sees_is_counted_apart() {
    let work =
        demo(&[OPENING, "trials = 1\nseconds = 120\nruns = 2000\ncount_bugs = true\n", MEMREZZ]);
    work.write(
        "demo/query.c",
        r#"#include <stdio.h>
        #include <stdlib.h>
        int main(int count, char **arguments) {
          char *volatile bytes = malloc(2);
          int first = getc(fopen(arguments[1], "r"));
          if (first == 'u' && bytes[0]) puts("set");
          if (first == 'o') bytes[2] = 0;
        }"#,
    );
    work.run().expect(0, "");
    let trial = &work.report()[0];
    assert_eq!(["distinct_bugs", "deep_bugs"].map(|it| number(trial, it)), [1.0, 1.0]);
}

#[test]
fn the_fixed_corpus_gives_a_speed_and_the_targets_own_memory() {
    let settings = "trials = 1\nseconds = 2\n\
        [replay]\nseconds = 1\ncorpus_from = 'memrezz'\ncorpus_seconds = 2\n";
    let work = demo(&[OPENING, settings, MEMREZZ]);
    work.write(
        "demo/query.c",
        r#"#include <stdio.h>
        volatile char table[64 << 20];
        int main(int count, char **arguments) {
          for (int at = 0; at < sizeof table; at += 4096) table[at] = 1;
          return getc(fopen(arguments[1], "r")) == 'a' && puts("a");
        }"#,
    );
    work.run().expect(0, "[1/1, ");
    let trial = &work.report()[0];
    assert!(number(trial, "replay_runs_per_second") > 0.0);
    assert!((64.0..256.0).contains(&number(trial, "replay_peak_memory_mib")), "{trial:?}");
}

#[test]
fn any_command_can_compete_and_its_failure_is_not_a_zero() {
    let works = command(
        "works",
        r#"test -x "$1" && printf x > $CORPUS/a && printf "a=%%%%" > $CORPUS/b && echo "execs_done : 7" > $STATS"#,
    );
    let breaks = command("breaks", "echo no licence; exit 3");
    let work = demo(&[OPENING, "trials = 1\nseconds = 60\n", &works, &breaks]);
    work.run().expect(2, "no licence");
    let [works, breaks] = &work.report()[..] else { panic!("not two trials") };
    assert_eq!((&*works["status"], number(works, "corpus_inputs")), ("finished", 3.0));
    assert_eq!((&*breaks["status"], &*breaks["corpus_inputs"]), ("failed", ""));
    assert!(work.text("test.md").contains("the fuzzer ended with exit status: 3"));

    work.run().expect(2, "0 trials to run");
    let retried = finish(&mut work.experiment("run test.toml --retry-failed"));
    retried.expect(2, "1 trial to run");
}

#[test]
fn busy_loops_share_the_core_of_a_trial_and_end_with_it() {
    let work = demo(&[]);
    let note = work.path("note");
    let siblings = "for it in $(cat /proc/$PPID/task/*/children)";
    let script = format!(
        "{siblings}; do if grep -qx sh /proc/$it/comm; then \
         echo $it $(grep Cpus_allowed_list /proc/$it/status); fi; done > {}",
        note.display()
    );
    let contestant = command("crowded", &script) + "busy_loops = 3\n";
    work.write("test.toml", [OPENING, "trials = 1\nseconds = 60\n", &contestant].concat());
    work.run().expect(0, "[1/1, ");
    let note = work.text("note");
    let (ids, cores): (Vec<_>, Vec<_>) = note.lines().filter_map(|it| it.split_once(' ')).unzip();
    assert_eq!(cores, [cores[0]; 4], "{note}");
    assert!(ids.iter().all(|id| !Path::new("/proc").join(id).exists()), "{note}");
}

#[test]
fn an_interrupted_trial_leaves_no_process_no_folder_and_no_result() {
    let work = demo(&[]);
    let note = work.path("note");
    let script =
        format!(r#"test -e {0} && exit; echo $$ $CORPUS > {0}; exec sleep 100"#, note.display());
    let contestant = command("slow", &script);
    work.write("test.toml", [OPENING, "trials = 1\nseconds = 100\n", &contestant].concat());
    let runner = Running::start(&mut work.experiment("run test.toml"));
    wait_until(|| fs::read_to_string(&note).is_ok_and(|text| text.ends_with('\n')));
    runner.signal("TERM").expect(2, "interrupted");

    let note = work.text("note");
    let (process, corpus) = note.trim().split_once(' ').unwrap();
    assert!(!Path::new("/proc").join(process).exists() && !Path::new(corpus).exists());
    work.run().expect(0, "1 trial to run");
}

#[test]
fn published_trials_are_kept_and_added_to_without_their_store() {
    let experiment = |trials| {
        [OPENING, &format!("trials = {trials}\nseconds = 60\nruns = 500\n"), MEMREZZ].concat()
    };
    let work = demo(&[&experiment(1)]);
    work.run().expect(0, "1 trial to run");
    let first = work.report();

    fs::remove_dir_all(work.path("cache/trials")).unwrap();
    assert_eq!(work.report(), first);
    fs::remove_dir_all(work.path("cache/trials")).unwrap();
    work.write("test.toml", experiment(2));
    work.run().expect(0, "1 trial to run");
    let both = work.report();
    assert!(both.len() == 2 && both[0] == first[0], "{both:?}");

    work.write("large.toml", experiment(20));
    succeed(&mut work.experiment("report test.toml large.toml --summary all.md"));
    let summary = work.text("all.md");
    assert!(summary.contains("2 of 2 finished") && summary.contains("Not run."), "{summary}");

    let forgetful = finish(&mut work.experiment("report --summary large.toml test.toml"));
    forgetful.expect(2, "does not end in .md");
    assert_eq!(work.text("large.toml"), experiment(20));

    // A report without a contestant drops its lines, and they come back with it.
    let other = command("other", "true");
    fs::remove_dir_all(work.path("cache/trials")).unwrap();
    work.write("test.toml", [OPENING, "trials = 1\nseconds = 60\n", &other].concat());
    work.run().expect(0, "1 trial to run");
    assert_eq!(work.report().len(), 1);
    work.write("test.toml", experiment(2));
    assert_eq!(work.report(), both);

    work.write("test.csv", "program,contestant\na,b\n");
    finish(&mut work.experiment("report test.toml")).expect(2, "line 2");
    assert_eq!(work.text("test.csv"), "program,contestant\na,b\n");
}
