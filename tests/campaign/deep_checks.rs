//! The deep checks in campaigns and in the tools.

use crate::support::{UNTIL_BUG, Workspace, assert_has, finish};

const HARNESS: &str = "-DHARNESS -fsanitize=fuzzer";
const BUGS: [&str; 3] = [
    "intra-object-overflow-leave_field",
    "stack-use-after-return-use_returned",
    "use-of-uninitialized-value-use_unset",
];

fn with_seeds(flags: &str, seeds: &[&str]) -> Workspace {
    let work = Workspace::with("deep", flags);
    seeds.iter().for_each(|seed| work.write(&format!("in/{seed}"), seed));
    work
}

/// Without the hashes that end them.
fn bugs(work: &Workspace, output: &str) -> Vec<String> {
    let names = work.names(&format!("{output}/bugs"));
    names.iter().map(|name| name.rsplit_once('-').unwrap().0.to_owned()).collect()
}

#[test]
fn every_executor_checks_its_seeds_and_keeps_them() {
    for (executor, flags, file) in
        [("persistent", HARNESS, ""), ("snapshot", "", "@@"), ("fork", "", "@@")]
    {
        let work = with_seeds(flags, &["D.", "F..", "R...", "U...."]);
        let line = format!("-i in -o out -s 1 -E 20 --executor {executor} -- ./target {file}");
        finish(work.fuzzer(&line).env("REMOVES", "1")).expect(1, "3 bugs");
        assert_eq!(bugs(&work, "out"), BUGS, "{executor}");
        assert!(work.queue("out/default").len() >= 4);
        assert_eq!(work.count("out/default", "deep_backlog"), 0);
    }
}

#[test]
fn a_finding_is_a_bug_like_any_other() {
    let work = with_seeds(HARNESS, &["U and more"]);
    work.fuzz("-i in -o out -s 1 -E 3 -- ./target").expect(1, "1 bug\n");
    let bug = format!("out/bugs/{}", work.names("out/bugs")[0]);
    assert_eq!(work.read(&format!("{bug}/input")).len(), 2);
    let report = work.text(&format!("{bug}/report.txt"));
    assert_has(&report, &["deep.c:", "heap allocation of 4 bytes", "    uninit:use_unset\n"]);
    work.shell(&format!("{bug}/replay.sh")).expect(1, "use-of-uninitialized-value");
    work.memrezz("report out --sarif out.sarif");
    assert_has(&work.text("out.sarif"), &["use-of-uninitialized-value", "deep.c"]);
    work.memrezz("report out");
    assert_has(&work.text("out/report.html"), &["use-of-uninitialized-value"]);
}

#[test]
fn an_entry_with_a_finding_still_leads_to_a_worse_bug() {
    let work = with_seeds(HARNESS, &["U..."]);
    finish(work.fuzzer("-i in -o out -s 1 -E 100000 -- ./target").env("ONLY", "U"))
        .expect(1, "2 bugs");
    assert_eq!(bugs(&work, "out"), ["heap-buffer-overflow-use_unset", BUGS[2]]);
}

#[test]
fn a_mutant_that_joins_no_queue_is_sampled() {
    let work = with_seeds(HARNESS, &["S."]);
    let line = format!("-i in -o out --strategy e {UNTIL_BUG} -- ./target");
    finish(work.fuzzer(&line).env("ONLY", "S")).expect(1, "use-of-uninitialized-value in set_some");
}

#[test]
fn a_target_that_differs_from_itself_is_not_blamed() {
    let work = with_seeds(HARNESS, &["D."]);
    finish(work.fuzzer("-i in -o out -s 1 -E 300000 -- ./target").env("ONLY", "D"))
        .expect(0, "0 crashes");
    assert!(work.count("out/default", "deep_execs") > 100);
}

#[test]
fn the_flag_the_option_and_suppressions_choose_the_findings() {
    let work = with_seeds(HARNESS, &["F..", "R...", "U...."]);
    work.write("known", "bounds:leave_*\r\nuninit:deep.c\r\n");
    for (output, flag, options, expected) in [
        ("a", "--deep-checks none", "deep_checks=all", &BUGS[..0]),
        ("b", "--deep-checks uninit,return", "", &BUGS[1..]),
        ("c", "", "deep_checks=bounds", &BUGS[..1]),
        ("d", "", "suppressions=known", &BUGS[1..2]),
    ] {
        let line = format!("-i in -o {output} -s 1 -E 8 {flag} -- ./target");
        finish(work.fuzzer(&line).env("MEMREZZ_OPTIONS", options))
            .expect(expected.len().min(1) as i32, "");
        assert_eq!(bugs(&work, output), expected, "{flag} {options}");
    }
    work.fuzz("-o e --deep-checks bound -- ./target").expect(2, "`bound` is no deep check");
}

#[test]
fn a_resume_checks_only_what_has_not_had_these_checks() {
    let work = with_seeds(HARNESS, &["F..", "xx"]);
    work.fuzz("-i in -o out -s 1 -E 4 --deep-checks return -- ./target").expect(0, "");
    let checked = work.count("out/default", "deep_execs");
    work.fuzz("-i - -o out -s 1 -E 4 --deep-checks return -- ./target").expect(0, "");
    assert_eq!((checked, work.count("out/default", "deep_execs")), (2, 2));
    work.fuzz("-i - -o out -s 1 -E 4 -- ./target").expect(1, "leave_field");
}

#[test]
fn the_tools_make_the_same_checks() {
    let work = with_seeds("", &["D.", "F..", "R...", "U....", "Ubad"]);
    work.memrezz("replay in -- ./target @@").expect(1, "1 passed, 4 failed, 4 bugs");
    work.memrezz("replay in --deep-checks none -- ./target @@").expect(1, "4 passed, 1 failed");
    work.memrezz("triage -i in -o out -- ./target @@").expect(1, "");
    assert_eq!(bugs(&work, "out")[1..], BUGS);
    work.memrezz("minimize -i in/R... -o small -- ./target @@").expect(0, "");
    assert_eq!(work.read("small").len(), 2);
}
