//! `memrezz blockers`, and its part of the report.

use crate::support::{Workspace, assert_has};
use serde_json::{Value, json};

const SOURCE: &str = "tests/report/fixtures/stuck.c";

fn stuck(flags: &str) -> Workspace {
    let work = Workspace::with_source(SOURCE, &format!("-fsanitize=fuzzer {flags}"));
    work.write("seed", "some text");
    work.fuzz("-i seed -o out -s 1 -E 1 -G 100 -- ./target").expect(0, "0 bugs");
    work
}

fn answer(work: &Workspace, arguments: &str) -> Value {
    serde_json::from_str(
        &work.memrezz(&format!("blockers --json {arguments}")).expect(0, "").stdout,
    )
    .unwrap()
}

#[test]
fn each_branch_gets_the_advice_that_fits_it_and_following_that_helps() {
    for level in ["-O0", "-O2"] {
        let work = stuck(level);
        let found = answer(&work, "out -n 4");
        let blockers = found["blockers"].as_array().unwrap().iter();
        let facts = blockers.map(|it| {
            json!([it["line"], it["leads_to"][0], it["affected_by_input"], it["advice"]["kind"]])
        });
        let expected = json!([
            [25, "parse_header", true, "dictionary"],
            [27, "parse_trailer", true, "max_len"],
            [29, "validate", false, "harness"],
            [31, "parse_signed", true, "seed"],
        ]);
        assert_eq!(Value::from_iter(facts), expected, "{found:#}");
        assert_eq!(found["blockers"][1]["operands"][0], json!(["9", "5000"]));
        assert_eq!(found["blockers"][1]["advice"]["bytes"], 5001);
        assert_eq!(found["unreachable_functions"].as_array().unwrap().len(), 1, "{found:#}");
        assert_eq!(found["unreachable_functions"][0]["function"], "write_file");

        work.write("words", found["blockers"][0]["advice"]["word"].as_str().unwrap());
        work.fuzz("-i - -o out -x words --without input-to-state -s 1 -E 20000 -G 100 -- ./target")
            .expect(0, "");
        assert!(
            answer(&work, "out")["blockers"].as_array().unwrap().iter().all(|it| it["line"] != 25)
        );
    }
}

#[test]
fn a_second_way_to_the_same_closed_gates_does_not_outrank_them() {
    let found = answer(&stuck("-O0 -DHAS_REPEAT"), "out -n 3");
    let lines = found["blockers"].as_array().unwrap().iter().map(|it| it["line"].clone());
    assert_eq!(Value::from_iter(lines), json!([25, 27, 29]), "{found:#}");
}

#[test]
fn the_text_and_the_report_show_the_source() {
    let work = stuck("");
    let phrases = ["parse at stuck.c:29", "if (strict_mode)", "-G 5001", "write_file at stuck.c"];
    assert_has(&work.memrezz("blockers out").expect(0, "").stdout, &phrases);
    work.memrezz("report out").expect(0, "wrote");
    assert_has(&work.text("out/report.html"), &phrases);
}

#[test]
fn what_is_missing_is_named_and_the_rest_is_still_said() {
    let work = stuck("");
    work.build(SOURCE, "-fsanitize=fuzzer -g0");
    let ending = work.memrezz("blockers out");
    ending.expect(0, "has been rebuilt").and("has no debug information").and("parse_header");
    work.memrezz("report out").expect(0, "wrote");
    assert_has(&work.text("out/report.html"), &["is not here as it was fuzzed"]);

    work.shell("rm out/default/queue/*").expect(0, "");
    work.memrezz("blockers out").expect(0, "has no corpus").and("write_file");
    work.shell("mv target moved").expect(0, "");
    work.memrezz("blockers out").expect(2, "name the target after `--`");
    work.shell("rm out/default/target.json").expect(0, "");
    work.memrezz("blockers out").expect(2, "does not say how its target is run");
    work.memrezz("blockers out -- ./moved").expect(0, "write_file");
}

#[test]
fn no_advice_is_given_that_cannot_help() {
    let work = stuck("-DHAS_MODE");
    let advice = |arguments: &str, function: &str| {
        let found = answer(&work, arguments);
        let mut blockers = found["blockers"].as_array().unwrap().iter();
        blockers.find(|it| it["leads_to"][0] == function).unwrap()["advice"]["kind"].clone()
    };
    assert_eq!(advice("out", "write_file"), "harness");
    work.shell("rm out/default/target.json").expect(0, "");
    assert_eq!(advice("out -- ./target", "parse_trailer"), "seed");
}

#[test]
fn the_corpus_is_run_under_the_limits_of_its_campaign() {
    let work = Workspace::with_source(SOURCE, "-fsanitize=fuzzer -DIS_LARGE");
    work.write("seed", "some text");
    work.fuzz("-i seed -o out -s 1 -E 1 -m none -- ./target").expect(0, "0 bugs");
    assert_eq!(answer(&work, "out")["notes"], json!([]));
}
