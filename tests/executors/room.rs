//! Runs on a small stack or in a small address space, and what their new memory holds.

use crate::session::{Session, build};
use crate::support::{Workspace, stdout, succeed};
use memrezz_target::executor::ExecutorKind;
use std::process::Command;

#[test]
fn a_coroutine_needs_no_room_for_the_executor() {
    let program = build("coroutine.c", &["-O1", "-Wl,-z,now"]);
    for arguments in [&[][..], &["without-signal-stack"]] {
        let alone = stdout(&succeed(Command::new(&program).args(arguments)));
        let mut session = Session::start(&program, arguments, ExecutorKind::Snapshot);
        (0..3).for_each(|_| assert_eq!(session.print(""), alone));
    }
}

#[test]
fn new_memory_is_the_same_in_every_run() {
    let program = build("unset.c", &["-O1"]);
    let alone = stdout(&succeed(&mut Command::new(&program)));
    for executor in [ExecutorKind::Fork, ExecutorKind::Snapshot] {
        let mut session = Session::start(&program, &[], executor);
        (0..3).for_each(|_| assert_eq!(session.print(""), alone, "{executor:?}"));
    }
}

#[test]
fn a_campaign_leaves_most_of_a_limited_address_space_to_each_run() {
    let (program, work) = (build("unset.c", &["-O2"]), Workspace::empty());
    for executor in ["fork", "snapshot"] {
        let script = r#"mkdir -p seeds; for name in a +a +b b; do echo $name > seeds/$name; done
            ulimit -v 1048576; memrezz-fuzz -i seeds -o $0 -s 1 -E 8 -t 60000 --executor $0 -- "$1""#;
        succeed(work.script(script).arg(executor).arg(&program));
        assert_eq!(work.count(&format!("{executor}/default"), "total_crashes"), 0, "{executor}");
    }
}
