//! The state of the AFL++ plugin.

use crate::stored;
use crate::support::finish;

/// The state is for one build, so this also needs the pass to number edges and sites as it did.
#[test]
fn a_resume_has_its_marks_and_keeps_nothing_twice() {
    let work = stored();
    work.shell("rm -r out; mv afl out").expect(0, "");
    finish(&mut work.with_plugin("s", "-i - -E 2000 -- ./target @@"))
        .expect(0, "resuming with 4 inputs");
    assert_eq!(work.queue("out/default").len(), 5);
}
