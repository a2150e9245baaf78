//! `memrezz coverage`.

use crate::project::{CAMPAIGN, project};
use crate::support::{Workspace, assert_has};

const CORPUS: &str =
    "mkdir corpus; printf a > corpus/a; printf a > corpus/twin; printf b > corpus/b";

/// How often the lcov file says that the line of `parser.c` with `text` ran.
fn count(project: &Workspace, text: &str) -> u64 {
    let (lcov, key) =
        (project.text("coverage/coverage.lcov"), format!("DA:{},", project.line_of(text)));
    let (_, record) = lcov.split_once("/parser.c\n").unwrap();
    record.lines().find_map(|line| line.strip_prefix(&key)).unwrap().parse().unwrap()
}

#[test]
fn inputs_that_crash_or_hang_are_named_and_change_no_count() {
    let project = project();
    project.expect(0, CORPUS);
    let text = project.expect(
        0,
        "memrezz-cc --memrezz-coverage -DSTALLS main.c parser.c -o counting
        printf '!' > corpus/crashing; printf stall > corpus/hanging
        memrezz coverage -i corpus -j 2 -t 2000 -- ./counting @@",
    );
    assert_has(
        &text,
        &["crashing, which crashes", "hanging, which hangs", "2 of 4 inputs", "lines "],
    );
    let counts =
        ["// begins", "// empty", "// overflows", "// hangs"].map(|line| count(&project, line));
    assert_eq!(counts, [2, 0, 0, 0]);
    assert_has(&project.text("coverage/html/index.html"), &["parser.c"]);
}

#[test]
fn harnesses_shared_libraries_and_plain_clang_builds_are_covered() {
    let project = project();
    project.expect(0, CORPUS);
    for (build, arguments) in [
        ("memrezz-cc --memrezz-coverage -O2 -fsanitize=fuzzer harness.c parser.c", ""),
        ("$LLVM/clang -fprofile-instr-generate -fcoverage-mapping main.c parser.c", "@@"),
        (
            "$LLVM/clang -fprofile-instr-generate -fcoverage-mapping -fsanitize=fuzzer harness.c parser.c",
            "",
        ),
        (
            "export MEMREZZ_COVERAGE=1; memrezz-cc -shared -fPIC parser.c -o libparser.so
            memrezz-cc main.c -L. -lparser -Wl,-rpath,$PWD",
            "",
        ),
    ] {
        let measure = format!("memrezz coverage -i corpus -- ./counting {arguments}");
        project.expect(0, &format!("rm -rf coverage; {build} -o counting; {measure}"));
        assert_eq!(count(&project, "// begins"), 2, "{build}");
    }
    project.expect(1, "./counting corpus/a");
    assert!(!project.path("default.profraw").exists());
}

#[test]
fn every_run_of_a_large_corpus_counts_once() {
    let project = project();
    project.expect(
        0,
        "mkdir corpus; for n in $(seq 300); do echo $n > corpus/$n; done
        memrezz-cc --memrezz-coverage main.c parser.c -o counting
        memrezz coverage -i corpus -j 2 -- ./counting",
    );
    assert_eq!(count(&project, "// begins"), 300);
}

#[test]
fn a_campaign_stands_for_its_queues_and_its_target_is_refused_with_the_remedy() {
    let project = project();
    project.expect(1, CAMPAIGN);
    let refusal = project.expect(2, "memrezz coverage -i out -- ./target @@");
    assert_has(&refusal, &["not a coverage build", "--memrezz-coverage"]);

    let distinct = project.expect(0, "cksum out/*/queue/* | cut -d' ' -f1,2 | sort -u | wc -l");
    let text = project.expect(
        0,
        "memrezz-cc --memrezz-coverage main.c parser.c -o counting
        memrezz coverage -i out -- ./counting @@",
    );
    assert_has(&text, &[&format!("{0} of {0} inputs", distinct.trim())]);
}
