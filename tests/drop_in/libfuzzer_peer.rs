//! The same command lines on a libFuzzer build and on a MemRezz build.

use crate::pair::{Pair, kind};
use crate::support::Ending;

const BUILD: &str = "$CC -g -O1 -fsanitize=fuzzer,address harness.c";

fn outcome(ending: &Ending, files: Vec<String>) -> (Option<i32>, Option<String>, Vec<String>) {
    (ending.status, kind(ending), files)
}

/// For inputs that each fuzzer finds for itself.
fn outcome_without_hashes(ending: &Ending, files: Vec<String>) -> (Option<i32>, Vec<String>) {
    let mut kinds: Vec<_> =
        files.iter().map(|name| name.split('-').next().unwrap().to_owned()).collect();
    kinds.dedup();
    (ending.status, kinds)
}

#[test]
fn each_kind_of_failure_has_the_same_status_summary_and_file() {
    let pair = Pair::build(&format!("{BUILD} -o harness"));
    for (how, status) in [
        ("overflow", 1),
        ("segv", 1),
        ("wrap", 1),
        ("abort", 77),
        ("trap", 77),
        ("leak", 77),
        ("exit", 77),
        ("write", 77),
        ("hang", 70),
        ("greed", 71),
        ("nothing", 0),
    ] {
        let timeout = if how == "hang" { 1 } else { 60 };
        let start = format!(
            "mkdir c; printf '|{how}|' >c/a; OBEY=1 ../harness -timeout={timeout} -malloc_limit_mb=100"
        );
        let (own, _, files) = pair.agree(&format!("{start} -runs=0 c"), outcome);
        assert_eq!((own, files.len()), (Some(status), 1 + usize::from(status != 0)), "{how}");
        assert_eq!(pair.agree(&format!("{start} -runs=2 c/a"), outcome).0, Some(status));
    }
}

#[test]
fn flags_and_options_choose_the_status_and_the_file() {
    let pair = Pair::build(&format!("{BUILD} -o harness"));
    for (how, line, status) in [
        ("abort", "../harness -error_exitcode=5 -artifact_prefix=found-", 5),
        ("hang", "../harness -timeout=1 -timeout_exitcode=6 -exact_artifact_path=exact", 6),
        (
            "overflow",
            "ASAN_OPTIONS=exitcode=7 ../harness -create_missing_dirs=1 -artifact_prefix=a/b/",
            7,
        ),
        ("abort", "ASAN_OPTIONS=handle_abort=1:exitcode=8 ../harness", 8),
        ("overflow", "ASAN_OPTIONS=abort_on_error=1 ../harness", 134),
        ("wrap", "ASAN_OPTIONS=allocator_may_return_null=1 ../harness", 0),
        ("leak", "ASAN_OPTIONS=detect_leaks=0 ../harness -detect_leaks=0", 0),
        ("leak", "echo leak:fail >known; LSAN_OPTIONS=suppressions=known ../harness", 0),
        ("greed", "../harness -rss_limit_mb=200", 71),
        ("greed", "../harness -rss_limit_mb=0", 0),
        ("abort", "../harness -max_len=4", 0),
        ("abort", "mv c/a seed; ../harness -seed_inputs=seed", 77),
        ("abort", "mv c/a seed; printf seed >list; ../harness -seed_inputs=@list", 77),
        ("abort", "../harness -artifact_prefix=missing/", 1),
        ("abort", "../harness missing", 1),
        ("abort", "../harness -dict=missing", 1),
        ("abort", "../harness -help=1", 0),
    ] {
        let script =
            format!("mkdir c; printf '|{how}|' >c/a; export OBEY=1; {line} -runs=0 c; exit");
        assert_eq!(pair.agree(&script, outcome).0, Some(status), "{line}");
    }
}

#[test]
fn a_harness_that_always_fails_leaves_the_empty_input() {
    for how in ["overflow", "hang"] {
        let pair = Pair::build(&format!("{BUILD} -DALWAYS='\"{how}\"' -o harness"));
        let (_, _, files) = pair.agree("../harness -timeout=2", outcome);
        assert!(files[0].ends_with("-da39a3ee5e6b4b0d3255bfef95601890afd80709"), "{files:?}");
    }
}

#[test]
fn fuzzing_finds_a_failure_alone_in_jobs_and_forked() {
    let pair = Pair::build(&format!("{BUILD} -DFINDABLE='\"overflow\"' -o harness"));
    for (line, status, files) in [
        ("../harness -seed=1", 1, "crash"),
        ("../harness -jobs=2 -workers=2", 1, "crash fuzz"),
        ("../harness -fork=2", 1, "crash"),
        ("../harness -max_len=1 -runs=3000", 0, ""),
        ("echo >stop; ../harness -max_len=1 -stop_file=stop", 0, "stop"),
        (
            "printf OVerlong >long; ../harness -minimize_crash=1 -runs=9999 -exact_artifact_path=min long; [ $(cat min) = OV ]",
            0,
            "long min",
        ),
        ("printf fine >fine; ../harness -minimize_crash=1 -runs=99 fine", 1, "fine"),
        (
            "printf OVer >long; ../harness -cleanse_crash=1 -exact_artifact_path=min long; [ \"$(cat min)\" = 'OV  ' ]",
            0,
            "long min",
        ),
    ] {
        let (own, left) = pair.agree(line, outcome_without_hashes);
        assert_eq!((own, left.join(" ").as_str()), (Some(status), files), "{line}");
    }
}

#[test]
fn a_merge_keeps_the_same_files_and_leaves_a_crash_out() {
    let pair = Pair::build(&format!("{BUILD} -DFINDABLE='\"abort\"' -o harness"));
    let script =
        "mkdir to a b; printf zz >to/old; printf yy >a/same; printf Ox >a/new; printf Oxx >b/longer
                  printf OV >b/crash; ../harness -merge=1 to a b; ls to";
    let (merged, files) =
        pair.agree(script, |ending, files| (ending.expect(0, "").stdout.clone(), files));
    assert!(merged.lines().count() > 1 && files.iter().any(|name| name.starts_with("crash-")));
}

#[test]
fn close_fd_mask_hides_the_same_output() {
    let pair = Pair::build(&format!("{BUILD} -o harness"));
    for mask in 0..4 {
        let script = format!(
            "mkdir c; printf '|print|' >c/a; OBEY=1 ../harness -close_fd_mask={mask} -runs=0 c"
        );
        let has = |ending: &Ending, _| {
            [
                ending.stdout.contains("to stdout"),
                ending.stderr.contains("to stderr"),
                ending.stderr.contains("Done "),
            ]
        };
        assert_eq!(pair.agree(&script, has), [mask & 1 == 0, mask & 2 == 0, true]);
    }
}

#[test]
fn the_lines_that_scripts_parse_have_the_same_form() {
    let pair = Pair::build(&format!("{BUILD} -o harness"));
    let patterns = [
        "^INFO: Seed: 7$",
        "^INFO: Loaded [0-9]+ modules +[(][0-9]+ .*[)]",
        "^INFO: +1 files found in c$",
        "^INFO: -max_len is not provided; libFuzzer will not generate inputs larger than 4096 bytes$",
        "^INFO: seed corpus: files: 1 min: 2b max: 2b total: 2b rss: [0-9]+Mb$",
        "^Dictionary: 1 entries$",
        "^#[0-9]+.INITED cov: [0-9]+ ft: [0-9]+ corp: [0-9]+/[0-9]+b .*exec/s: [0-9]+ rss: [0-9]+Mb$",
        "^#[0-9]+.NEW    cov: [0-9]+ ft: [0-9]+ corp: [0-9]+/[0-9]+b .* L: [0-9]+/[0-9]+ MS: ",
        "^#20000.DONE   cov: [0-9]+ ",
        "^Done 20000 runs in [0-9]+ second[(]s[)]$",
        "^stat::number_of_executed_units: 20000$",
        "^stat::average_exec_per_sec:     [0-9]+$",
        "^stat::new_units_added:          [1-9][0-9]*$",
        "^stat::slowest_unit_time_sec:    0$",
        "^stat::peak_rss_mb:              [0-9]+$",
    ];
    let checks: String =
        patterns.map(|it| format!("grep -qE '{it}' log || echo 'no {it}'\n")).concat();
    let script = format!(
        "mkdir c; printf hi >c/a; echo '\"word\"' >words
         ../harness -seed=7 -runs=20000 -dict=words -print_final_stats=1 c 2>log; cat log >&2
         {checks}
         rm c/a; for file in c/*; do [ c/$(sha1sum <$file | cut -c -40) = $file ]; done"
    );
    assert_eq!(pair.agree(&script, |ending, _| ending.expect(0, "").stdout.clone()), "");
}
