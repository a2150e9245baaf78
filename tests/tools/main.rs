//! `memrezz replay`, `triage`, `minimize` and `distill` from end to end.

mod distill;
mod killed;
mod minimize;
mod replay;
#[path = "../support/mod.rs"]
mod support;
mod triage;

use support::Workspace;

const THREE_BUGS: &str = "tests/tools/fixtures/three_bugs.c";

/// With `./target` built from [`THREE_BUGS`], and these files.
fn three_bugs(flags: &str, files: &[(&str, &str)]) -> Workspace {
    let work = Workspace::with_source(THREE_BUGS, flags);
    files.iter().for_each(|(name, text)| work.write(name, text));
    work
}
