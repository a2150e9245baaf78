//! `replay.sh` in a new shell, and under a debugger.

use crate::{harness, program};

#[test]
fn it_keeps_the_settings_that_the_bug_needs_and_no_secret() {
    let work = program("");
    let user = "MODE=strict API_TOKEN=hunter22 UNRELATED=hunter22";
    for word in ["depends", "trusts"] {
        work.inputs("in", word);
        work.shell(&format!("{user} memrezz triage -i in/{word} -o {word} -- ./target @@"))
            .expect(1, "1 bug");
        work.shell(&format!("grep -r hunter22 {word}")).expect(1, "");
    }
    let script = |word| format!("{}/replay.sh", work.only_bug(word));
    work.shell(&script("depends")).expect(1, "heap-buffer-overflow");
    work.shell(&script("trusts")).expect(2, "API_TOKEN: the bug needs it");
    work.shell(&format!("{user} {}", script("trusts"))).expect(1, "heap-buffer-overflow");
}

#[test]
fn it_shows_the_report_of_a_target_that_hides_it() {
    let work = program("");
    for word in ["redirects", "handles", "forks"] {
        work.inputs("in", word);
        work.memrezz(&format!("triage -i in/{word} -o {word} -- ./target @@")).expect(1, "1 bug");
        work.shell(&format!("{}/replay.sh", work.only_bug(word))).expect(1, "ERROR: MemRezz");
    }
}

#[test]
fn a_debugger_stops_at_the_error_and_never_reads_the_input() {
    let work = harness("");
    work.write("crash", "spills \nprint 6*7\n");
    work.memrezz("triage --minimize-for 0 -i crash -o out -- ./target").expect(1, "1 bug");
    let script = format!("{}/replay.sh", work.only_bug("out"));
    let session = work.shell(&format!("printf 'run\\nbt\\n' | {script} gdb -q -nx --args"));
    session.and("received signal SIGABRT").and("in overflow ()");
    assert!(!session.text.contains("= 42"), "{}", session.text);
}
