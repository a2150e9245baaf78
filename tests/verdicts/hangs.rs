//! Hangs, and runs over the memory limit.

use crate::harness;
use crate::support::UNTIL_BUG;

#[test]
fn they_are_grouped_by_their_stack_and_fail_only_on_request() {
    let work = harness("");
    for (word, kind, other, place) in [
        ("spins", "hang", "oom", "timeout in spin"),
        ("hoards", "oom", "hang", "out-of-memory in hoard at harness.c:"),
    ] {
        work.inputs(&format!("{word}.in"), "plain");
        work.write(&format!("{word}.in/one"), format!("{word} once"));
        work.write(&format!("{word}.in/two"), format!("{word} again"));
        let args = format!("-i {word}.in -o {word} -t 200 -s 1 -E 20 --fail-on {other}");
        work.fuzz(&format!("{args} -- ./target")).expect(0, place);
        assert_eq!(work.names(&format!("{word}/hangs")).len(), 1);
        work.memrezz(&format!("status {word}")).expect(0, place);
        work.shell(&format!("memrezz report {word}; cat {word}/report.html")).expect(0, place);
        work.memrezz(&format!("replay -t 200 {word} -- ./target")).expect(1, place);
        work.dictionary(word);
        work.fuzz(&format!("-o {kind} -x words -t 200 --fail-on {kind} {UNTIL_BUG} -- ./target"))
            .expect(1, place);
    }
    work.memrezz("replay -m none hoards -- ./target").expect(0, "passed");
    work.fuzz("-o out --fail-on leak -- ./target").expect(2, "hang, oom");
}

#[test]
fn what_runs_leave_allocated_stays_within_the_limit() {
    let work = harness("-DLEAKS_ALWAYS");
    work.fuzz("-o out -m 50 -E 1000 -- ./target").expect(0, "0 bugs");
    assert_eq!(work.count("out/default", "total_ooms"), 0);
    assert!((1..300).contains(&work.count("out/default", "peak_rss_mb")));
}
