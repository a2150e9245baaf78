//! The folder of a campaign with the AFL++ plugin.

use crate::stored;
use crate::support::finish;

/// The state is for one build, and a target must be rebuilt after an upgrade.
#[test]
fn a_resume_keeps_every_input_and_learns_their_features_again() {
    let work = stored();
    work.shell("rm -r out; mv afl out").expect(0, "");
    let before = work.queue("out/default");
    let resume = || finish(&mut work.with_plugin("s", "-i - -E 2000 -- ./target @@"));
    resume().expect(0, "it is for another build");
    let after = work.queue("out/default");
    for (name, input) in &before {
        assert!(after.iter().any(|(_, kept)| kept == input), "{name}");
    }
    resume().expect(0, "resuming with ");
}
