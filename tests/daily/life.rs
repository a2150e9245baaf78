//! A bug is open, moves, is fixed and comes back.

use crate::support::{Ending, Workspace, assert_has};

const BUILD: &str = "$CC -g -fsanitize=fuzzer two_bugs.c -o harness";
const DAILY: &str = "--resume -i seeds -o out -s 1 -E 20000";
const NO_SECOND: &str = r"sed -i 's/data\[size + 1\]/data[1]/' two_bugs.c";
const NO_FIRST: &str = r"sed -i 's/data\[size\];/data[0];/' two_bugs.c";
const MOVE: &str = "sed -i '1i // one\\n// two' two_bugs.c";

fn project() -> Workspace {
    let work = Workspace::copy_of("tests/daily/fixtures");
    work.shell("mkdir seeds; printf zz >seeds/fine; printf ab >seeds/bad").expect(0, "");
    work
}

#[track_caller]
fn after(work: &Workspace, edit: &str, flags: &str) -> Ending {
    work.shell(&format!("{edit}; {BUILD}")).expect(0, "");
    work.fuzz(&format!("{flags} -- ./harness"))
}

fn states(work: &Workspace) -> Vec<String> {
    let state =
        |id| work.json(&format!("out/bugs/{id}/report.json"))["state"].as_str().unwrap().to_owned();
    let mut states: Vec<_> = work.names("out/bugs").into_iter().map(state).collect();
    states.sort();
    states
}

fn alerts(work: &Workspace) -> Vec<serde_json::Value> {
    work.memrezz("report out --sarif bugs.sarif").expect(0, "");
    work.json("bugs.sarif")["runs"][0]["results"].as_array().unwrap().clone()
}

#[test]
fn a_bug_keeps_its_folder_when_it_moves_is_fixed_and_returns() {
    let work = project();
    after(&work, NO_SECOND, DAILY).expect(1, "bug: heap-buffer-overflow").and("two_bugs.c:9");
    let (names, first) = (work.names("out/bugs"), alerts(&work));
    after(&work, MOVE, DAILY).expect(1, "still open: heap-buffer-overflow").and("two_bugs.c:11");
    let moved = alerts(&work);
    assert_eq!(moved[0]["locations"][0]["physicalLocation"]["region"]["startLine"], 11);
    assert_eq!(
        (moved.len(), &moved[0]["partialFingerprints"]),
        (1, &first[0]["partialFingerprints"])
    );

    after(&work, &format!("cp two_bugs.c buggy; {NO_FIRST}"), DAILY)
        .expect(0, "fixed: heap-buffer");
    assert_eq!((states(&work), alerts(&work).len()), (vec!["fixed".to_owned()], 0));
    work.memrezz("status out").expect(0, "0 bugs").and("Fixed");
    after(&work, ":", DAILY).expect(0, "0 bugs");

    after(&work, "cp buggy two_bugs.c", DAILY).expect(1, "regression: heap-buffer-overflow");
    assert_has(alerts(&work)[0]["message"]["text"].as_str().unwrap(), &["(a regression)"]);
    assert_eq!((work.names("out/bugs"), states(&work)), (names, vec!["open".to_owned()]));
}

#[test]
fn a_bug_that_returns_for_other_inputs_is_a_regression_too() {
    let work = project();
    after(&work, NO_SECOND, DAILY).expect(1, "");
    after(&work, r"sed -i 's/size < 2/size < 2 || data[0] != 122/' two_bugs.c", DAILY)
        .expect(0, "fixed: ");
    after(&work, r"sed -i s/\'a\'/122/ two_bugs.c", DAILY).expect(1, "regression: ");
    assert_eq!(states(&work), ["open"]);
}

#[test]
fn a_bug_behind_a_fixed_one_is_not_taken_for_it() {
    let work = project();
    after(&work, ":", DAILY).expect(1, "two_bugs.c:9");
    work.shell("cp -r out/bugs known").expect(0, "");
    after(&work, NO_FIRST, &format!("{DAILY} --known known"))
        .expect(1, "fixed: ")
        .and("two_bugs.c:11");
    assert_eq!(states(&work), ["fixed", "open"]);
}

#[test]
fn a_new_bug_may_stand_on_the_line_that_another_has_left() {
    let work = project();
    after(&work, NO_SECOND, DAILY).expect(1, "two_bugs.c:9");
    let insert = r"sed -i '8i if (data[0] == 122)\nsink = data[size + 2];' two_bugs.c";
    after(&work, insert, DAILY).expect(1, "two_bugs.c:9").and("two_bugs.c:11");
    assert_eq!(states(&work), ["open", "open"]);
}

#[test]
fn a_target_that_tests_nothing_closes_no_bug() {
    let work = project();
    after(&work, NO_SECOND, DAILY).expect(1, "");
    after(&work, "echo 'int LLVMFuzzerTestOneInput() { __builtin_trap(); }' >two_bugs.c", DAILY)
        .expect(2, "");
    assert_eq!(states(&work), ["open"]);
}

#[test]
fn known_bugs_are_reported_wherever_they_have_moved_and_fail_nothing() {
    let work = project();
    after(&work, NO_SECOND, DAILY).expect(1, "");
    let pull_request =
        |name| format!("-i seeds -o {name} -s 1 -E 20000 --until-bug --known out/bugs");
    after(&work, MOVE, &pull_request("first")).expect(0, "two_bugs.c:11 (known)");
    assert!(work.count("first/default", "execs_done") >= 20000);
    let own_bug = r"sed -i '10i if (data[0] == 122) sink = data[size + 2];' two_bugs.c";
    after(&work, own_bug, &pull_request("second")).expect(1, "two_bugs.c:10");

    work.fuzz("-o third --known out/bug -- ./harness").expect(2, "no folder of bugs");
    work.fuzz("-o third --known seeds -- ./harness").expect(2, "no folder of bugs");
}

#[test]
fn a_script_follows_its_build_and_can_be_given_another() {
    let work = project();
    work.shell(&format!("{BUILD}; mkdir here; mv harness here; cd here; memrezz triage -i ../seeds/bad -o out -- ./harness")).expect(1, "");
    work.shell("mv here 'over there'; over*/out/bugs/*/replay.sh")
        .expect(1, "heap-buffer-overflow");
    work.shell(&format!(
        "{NO_FIRST}; {NO_SECOND}; {BUILD}; MEMREZZ_TARGET=harness over*/out/bugs/*/replay.sh"
    ))
    .expect(0, "");
    work.shell("rm over*/harness harness; over*/out/bugs/*/replay.sh").expect(2, "MEMREZZ_TARGET");
}

#[test]
fn a_title_says_what_happened_and_a_hang_can_be_minimised() {
    let work = project();
    work.shell(
        "$CXX -g -fsanitize=fuzzer -D_GLIBCXX_ASSERTIONS endings.cpp; mkdir in; for n in 1 22 333; do printf $n >in/$n; done
         memrezz triage -i in -o out --minimize-for 0 -- ./a.out",
    )
    .expect(1, "assertion `size != 1' failed");
    work.memrezz("status out")
        .expect(0, "uncaught std::out_of_range: too short")
        .and("assertion '__n < this->size()' failed");
    work.write("hang", "loops!here");
    work.memrezz("minimize -i hang -o small -t 700 -- ./a.out")
        .expect(0, "timeout in LLVMFuzzerTestOneInput");
    assert_eq!(work.read("small").len(), 4);
}
