//! Which inputs fail, and the status that says so.

use crate::support::{Running, wait_until};
use crate::three_bugs;

#[test]
fn each_failing_input_is_named_however_the_input_arrives() {
    let files = [("in/fine", "text"), ("in/deep/one", "(!a"), ("in/two", "[[!a"), ("lone", "!c")];
    for (flags, target) in [
        ("", "-- ./target @@"),
        ("", "-- ./target"),
        ("", "-f file -- ./target file"),
        ("-DHARNESS -fsanitize=fuzzer", "-- ./target"),
    ] {
        let work = three_bugs(flags, &files);
        work.memrezz(&format!("replay in/fine {target}")).expect(0, "1 input: 1 passed");
        let ending = work.memrezz(&format!("replay in lone {target}"));
        ending
            .expect(1, "4 inputs: 1 passed, 3 failed, 2 bugs")
            .and("in/deep/one: heap-buffer-overflow in act at three_bugs.c:")
            .and("lone: heap-use-after-free in act");
        assert_eq!(ending.text.matches("ERROR: MemRezz").count(), 2);
    }
}

#[test]
fn a_hang_fails_and_a_target_that_removes_its_input_removes_only_a_copy() {
    let work = three_bugs("", &[("hang", "!h")]);
    work.memrezz("replay -t 300 hang -- ./target @@ remove").expect(1, "hang: timed out");
    assert_eq!((work.read("hang"), work.target_processes()), (b"!h".to_vec(), vec![]));
}

#[test]
fn what_cannot_run_is_explained() {
    let work = three_bugs("", &[("input", "!a"), ("empty/.hidden", "")]);
    work.memrezz("replay missing -- ./target").expect(2, "cannot read missing");
    work.memrezz("replay empty -- ./target").expect(2, "no inputs in empty");
    work.memrezz("replay input -- ./missing").expect(2, "does not exist");
    work.memrezz("replay -f input input -- ./target input").expect(2, "would overwrite");
    work.memrezz("replay input -- cat").expect(2, "has no sanitizer");
}

#[test]
fn a_name_cannot_drive_the_terminal() {
    let work = three_bugs("", &[("in/a\x1b[2J\nb", "!a")]);
    work.memrezz("replay in -- ./target").expect(1, "in/a\u{fffd}[2J\\nb: heap-buffer-overflow");
    let ending = work.memrezz("replay \x1b[2J -- ./target");
    assert!(!ending.expect(2, "cannot read").text.contains('\x1b'));
}

#[test]
fn ctrl_c_ends_every_tool_and_its_targets() {
    let work = three_bugs("", &[("in/one", "!h"), ("in/two", "(!h")]);
    for tool in
        ["replay in", "triage -i in -o out", "minimize -i in/one -o small", "distill -i in -o few"]
    {
        let args = format!("{tool} -j 2 -t 600000 -- ./target @@");
        let tool = Running::start(&mut work.command(env!("CARGO_BIN_EXE_memrezz"), &args));
        wait_until(|| !work.target_processes().is_empty());
        tool.signal("INT").expect(2, "interrupted");
        wait_until(|| work.target_processes().is_empty());
    }
    assert_eq!(work.names("."), ["few", "in", "out", "target"]);
}
