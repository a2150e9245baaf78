//! The folder of a triage.

use crate::support::assert_has;
use crate::{OVERFLOW, OVERFLOW_ID, contents, stored};

const STALE: &str = "heap-use-after-free in reuse at notes.c:25";
const STALE_ID: &str = "heap-use-after-free-reuse-1a32dccf";

#[test]
fn its_bugs_are_in_the_status_the_page_and_the_sarif_file() {
    let work = stored();
    work.memrezz("status triaged").expect(0, "2 bugs").and(OVERFLOW).and(STALE);
    work.memrezz("report triaged -o page.html --sarif bugs.sarif").expect(0, "");
    assert_has(&work.text("page.html"), &[OVERFLOW, STALE, "freed by thread T0", "reuses"]);
    let results = &work.json("bugs.sarif")["runs"][0]["results"];
    let results = results.as_array().unwrap().iter();
    let ids: Vec<_> = results.map(|it| &it["partialFingerprints"]["memrezzBug/v1"]).collect();
    assert_eq!(ids, [OVERFLOW_ID, STALE_ID]);
}

#[test]
fn its_inputs_and_its_scripts_replay() {
    let work = stored();
    work.memrezz("replay triaged/bugs -- ./target @@").expect(1, "0 passed, 2 failed, 2 bugs");
    for (id, line) in [(OVERFLOW_ID, "notes.c:20"), (STALE_ID, "notes.c:25")] {
        work.shell(&format!("triaged/bugs/{id}/replay.sh")).expect(1, "ERROR: MemRezz").and(line);
    }
}

#[test]
fn the_same_crashes_are_known_and_change_nothing() {
    let work = stored();
    let before = contents(&work, "triaged/bugs triaged/unconfirmed");
    work.memrezz("triage -i crashes -o triaged -- ./target @@")
        .expect(1, &format!("{OVERFLOW} (1 input, known)"))
        .and(&format!("{STALE} (1 input, known)"));
    assert_eq!(contents(&work, "triaged/bugs triaged/unconfirmed"), before);
}
