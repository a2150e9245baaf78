//! Several harnesses on one budget. The seeds show the bugs, so nothing depends on the time.

use crate::support::{Ending, Workspace};

const BUILD: &str =
    "for flags in count: parse:-DTOKENS=16 'strict.v2:-DTOKENS=16 -DJSMN_STRICT'; do
                         $CC -g -O1 -fsanitize=fuzzer ${flags#*:} json.c -o build/${flags%:*}
                     done";
const PLANT: &str =
    r#"sed -i '/Quote: end of string/i if (c == 126 \&\& js[len] == 1) return 0;' jsmn.h"#;

fn project() -> Workspace {
    let work = Workspace::copy_of("tests/daily/fixtures");
    work.write("seed.json", r#"["~"]"#);
    work.write("build/parse.options", "[libfuzzer]\nmax_len = 64\nlen_control = 0\n");
    work.write("build/parse.dict", "\"null\"\n");
    work.shell(&format!(
        "cp /usr/include/jsmn.h .; {BUILD}
         for name in count parse; do python3 -m zipfile -c build/${{name}}_seed_corpus.zip seed.json; done"
    ))
    .expect(0, "");
    work
}

/// Also returns the messages of its alerts.
#[track_caller]
fn day(work: &Workspace, edit: &str, flags: &str) -> (Ending, Vec<String>) {
    work.shell(&format!("{edit}; {BUILD}")).expect(0, "");
    let ending = work.memrezz(&format!("batch -V 2 -j 2 {flags} build"));
    let log = work.json(&format!("{}/bugs.sarif", flags.split(' ').nth(1).unwrap()));
    let results = log["runs"][0]["results"].as_array().unwrap().iter();
    (ending, results.map(|it| it["message"]["text"].as_str().unwrap().to_owned()).collect())
}

#[test]
fn a_week_in_a_real_library() {
    let work = project();
    let (monday, alerts) = day(&work, "cp jsmn.h sound.h", "-o out");
    monday.expect(0, "0 open bugs").and("`len_control` in [libfuzzer] has no effect");
    assert_eq!(alerts, [""; 0]);
    assert!(
        work.queue("out/parse")
            .iter()
            .all(|(name, input)| input.len() <= 64 && !name.contains("sync"))
    );

    work.memrezz("status out").expect(0, "target    3 harnesses");
    let (tuesday, alerts) = day(&work, PLANT, "-o out");
    tuesday.expect(1, "1 open bug\n");
    assert!(alerts.len() == 1 && alerts[0].contains("in jsmn_parse_string"), "{alerts:?}");

    let (pull_request, alerts) =
        day(&work, "sed -i '1i // moved' jsmn.h", "-o branch --known out/bugs");
    pull_request.expect(0, "(known)");
    assert_eq!(alerts.len(), 1);

    let (thursday, alerts) = day(&work, "cp jsmn.h buggy.h; cp sound.h jsmn.h", "-o out");
    thursday.expect(0, "fixed: heap-buffer-overflow");
    assert_eq!(alerts, [""; 0]);

    let (friday, alerts) = day(&work, "cp buggy.h jsmn.h", "-o out");
    friday.expect(1, "regression: heap-buffer-overflow");
    assert!(alerts.len() == 1 && alerts[0].contains("(a regression)"), "{alerts:?}");
    assert_eq!(work.names("out/bugs").len(), 1);
}

#[test]
fn what_is_broken_is_named_after_the_others_have_run() {
    let work = project();
    work.shell(
        "cd build; for name in archive options mode; do cp count $name; done; chmod -x mode
         echo no >archive_seed_corpus.zip; printf '[libfuzzer]\\nmax_len=big' >options.options; cp /bin/true tool",
    )
    .expect(0, "");
    let ending = work.memrezz("batch -o out -V 1 -j 2 build missing");
    ending
        .expect(2, "archive could not be fuzzed: cannot unpack")
        .and("max_len = big")
        .and("passed over");
    ending.and("mode could not be fuzzed").and("missing could not be fuzzed");
    assert!(work.count("out/count", "execs_done") > 0 && work.path("out/report.html").exists());
}
