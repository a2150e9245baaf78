//! Every edge has a counter of its own.

use crate::support::{Workspace, build, cc, succeed};
use crate::{TIMEOUT, fixture, start};
use memrezz_fuzzer_feedback::Run;
use memrezz_target::executor::{Executor, Request};
use std::collections::HashSet;
use std::process::Command;

const MODULES: u8 = 3;
const CASES: u8 = 64;

#[test]
fn modules_built_from_one_file_share_no_counter() {
    let folder = Workspace::empty();
    let module = |flags: &[&str]| build(folder.root(), &fixture("cases.c"), flags);
    let program = folder.path("program");
    succeed(
        Command::new(cc())
            .arg(fixture("dispatch.c"))
            .arg(module(&["-DNAME=first", "-c"]))
            .arg(module(&["-DNAME=second", "-c"]))
            .arg(module(&["-DNAME=third", "-shared", "-fPIC"]))
            .arg("-o")
            .arg(&program),
    );
    let (mut executor, mut run, mut seen) = (start(&program, None), Run::default(), HashSet::new());
    for input in (0..MODULES).flat_map(|module| (0..CASES).map(move |case| [module, case])) {
        let outcome = executor.inspect(&input, Request::new(0, TIMEOUT), &mut run).unwrap();
        assert_eq!((outcome.failure, outcome.slot.exit_code), (None, input[1]));
        assert!(run.hits.iter().all(|hit| hit.count == 1), "{input:?}: {:?}", run.hits);
        let before = seen.len();
        seen.extend(run.hits.iter().map(|hit| hit.edge));
        assert!(seen.len() > before, "{input:?} has no counter of its own");
    }
}
