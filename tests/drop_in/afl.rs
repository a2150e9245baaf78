//! What programs and commands that were written for AFL++ or OSS-Fuzz rely on.

use crate::pair::project;
use crate::support::{UNTIL_BUG, Workspace};

#[test]
fn the_coverage_macros_hide_parts_of_a_run() {
    let work = project();
    for flags in ["", "-DSTART_OFF"] {
        work.run(&format!("rm -rf in kept; $CC {flags} selective.c -o target"));
        for input in ["aaaaa", "xaaaa", "axaaa", "aaxaa", "aaaxa", "aaaax"] {
            work.write(&format!("in/{input}"), input);
        }
        work.memrezz("distill --strategy e -i in -o kept -- ./target").expect(0, "");
        assert_eq!(work.names("kept"), ["aaaaa", "axaaa"]);
    }
}

#[test]
fn the_leak_macros_work_in_a_build_that_asks_for_them() {
    let work = project();
    work.write(
        "leaks.c",
        "#include <stdlib.h>
         #include <unistd.h>
         void *volatile kept;
         void leak(void) { for (int count = 0; count < 8; count++) kept = malloc(9), kept = 0; }
         int main(int count, char **arguments) {
           __AFL_LSAN_OFF() leak(); __AFL_LSAN_ON();
           if (count > 1) leak();
           __AFL_LEAK_CHECK();
           _exit(0);
         }",
    );
    work.run("$CC leaks.c; ./a.out leak; AFL_USE_LSAN=1 $CC leaks.c; ./a.out");
    work.shell("./a.out leak").expect(1, "detected memory leaks");
}

#[test]
fn an_extension_reaches_the_campaign_the_tools_and_the_script() {
    let work = project();
    work.write(
        "viewer.c",
        r#"#include <stdio.h>
           #include <string.h>
           int main(int count, char **arguments) {
             FILE *file = fopen(arguments[1], "rb");
             int first = getc(file);
             if (strstr(arguments[1], ".img") && first == 'O') *(volatile int *)8 = 1;
           }"#,
    );
    work.run("$CC viewer.c -o target");
    work.fuzz(&format!("-o out -e img {UNTIL_BUG} -- ./target @@")).expect(1, "SEGV");
    work.shell(&format!("{}/replay.sh", work.only_bug("out"))).and("SEGV");
    work.memrezz("replay -e .img out/bugs -- ./target @@").expect(1, "SEGV");
    work.fuzz("-o other -e img -- ./target").expect(2, "add @@");
    work.fuzz("-o other -e ../img -- ./target @@").expect(2, "such as png");
}

fn zip(work: &Workspace, names: &str) {
    work.run(&format!(
        "python3 -c \"import zipfile, sys
with zipfile.ZipFile('harness_seed_corpus.zip', 'w', zipfile.ZIP_DEFLATED) as archive:
    for name in sys.argv[1:]: archive.writestr(name, name * 50)\" {names}"
    ));
}

#[test]
fn the_members_of_an_archive_are_seeds_and_stay_in_their_folder() {
    let work = project();
    work.run("$CC -fsanitize=fuzzer harness.c -o harness");
    let escaping = work.path("escaped");
    zip(&work, &format!("a b/a b/ ../../c {} __MACOSX/._a", escaping.display()));
    work.fuzz("-i harness_seed_corpus.zip -o out -E 100 -- ./harness")
        .expect(0, "using 4 of 4 seeds");
    assert!(
        !escaping.exists() && work.queue("out/default").iter().any(|it| it.1 == b"a".repeat(50))
    );
    work.run("head -c 100 harness_seed_corpus.zip >cut.zip");
    work.fuzz("-i cut.zip -o other -- ./harness")
        .expect(2, "cannot unpack the zip archive cut.zip");
}
