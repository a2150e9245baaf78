//! Runs on a small stack or in a small address space, and what their new memory holds.

use crate::session::{Session, build};
use crate::support::{stdout, succeed};
use memrezz_fuzzer::client::Executor;
use std::process::Command;

#[test]
fn a_coroutine_needs_no_room_for_the_executor() {
    let program = build("coroutine.c", &["-O1", "-Wl,-z,now"]);
    for arguments in [&[][..], &["without-signal-stack"]] {
        let alone = stdout(&succeed(Command::new(&program).args(arguments)));
        let mut session = Session::start(&program, arguments, Executor::Snapshot);
        (0..3).for_each(|_| assert_eq!(session.print(""), alone));
    }
}

#[test]
fn new_memory_is_the_same_in_every_run() {
    let program = build("unset.c", &["-O1"]);
    let alone = stdout(&succeed(&mut Command::new(&program)));
    for executor in [Executor::Fork, Executor::Snapshot] {
        let mut session = Session::start(&program, &[], executor);
        (0..3).for_each(|_| assert_eq!(session.print(""), alone, "{executor:?}"));
    }
}

#[test]
fn a_campaign_leaves_most_of_a_limited_address_space_to_each_run() {
    let (program, folder) = (build("unset.c", &["-O2"]), tempfile::tempdir().unwrap());
    for executor in ["fork", "snapshot"] {
        let script = r#"mkdir -p seeds; for name in a +a +b b; do echo $name > seeds/$name; done
            ulimit -v 1048576; "$0" -i seeds -o $1 -E 8 -t 60000 --executor $1 -- "$2""#;
        let mut shell = Command::new("sh");
        shell.args(["-c", script, env!("CARGO_BIN_EXE_memrezz-fuzz"), executor]).arg(&program);
        succeed(shell.current_dir(&folder));
        let crashes = folder.path().join(executor).join("default/crashes");
        assert_eq!(crashes.read_dir().unwrap().count(), 0, "{executor}");
    }
}
