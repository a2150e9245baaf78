//! No command destroys a file that it did not write, or shows its own to other users.

use crate::support::wait_until;
use crate::{harness, program};

#[test]
fn the_file_that_the_target_reads_is_put_back() {
    let work = program("");
    work.write("settings", "precious");
    work.inputs("in", "plain spills");
    for job in [
        "memrezz-fuzz -i in -o out -E 100 -f settings -- ./target settings",
        "memrezz replay in -f settings -- ./target settings",
        "out/bugs/*/replay.sh",
    ] {
        work.shell(job).expect(1, "heap-buffer-overflow");
        assert_eq!(work.text("settings"), "precious", "{job}");
    }
    let campaign = work.start("-o killed -f settings -- ./target settings");
    wait_until(|| work.has_passed("killed/default", "execs_done", 0));
    campaign.signal("KILL");
    wait_until(|| std::fs::read(work.path("settings")).is_ok_and(|text| text == b"precious"));
    assert_eq!(work.names("."), ["in", "killed", "out", "settings", "target"]);
}

#[test]
fn output_is_private_whatever_the_umask() {
    let work = program("");
    work.inputs("in", "plain spills");
    work.shell("umask 0; memrezz-fuzz -i in -o out -E 100 -- ./target @@").expect(1, "1 bug");
    work.shell("umask 0; memrezz triage -i in -o triaged -- ./target @@").expect(1, "1 bug");
    let listing = work.shell("umask 0; memrezz report out >/dev/null; find out triaged -perm /077");
    assert_eq!(listing.expect(0, "").text, "");
}

#[test]
fn a_report_replaces_only_a_report_and_is_never_taken_for_an_input() {
    let work = harness("");
    work.fuzz("-o out -E 100 -- ./target").expect(0, "0 bugs");
    let before = work.memrezz("replay out -- ./target").text;
    for _ in 0..2 {
        work.memrezz("report out --sarif out/bugs.sarif").expect(0, "");
    }
    work.memrezz("replay out -- ./target").expect(0, &before);

    work.write("notes", "precious");
    work.memrezz("report out -o notes").expect(2, "notes");
    work.memrezz("report out --sarif notes").expect(2, "notes");
    assert_eq!(work.text("notes"), "precious");
}
