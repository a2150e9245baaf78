//! `-Q` on the commands that run stored inputs.

use crate::guest::{Guest, on_both};

fn replay_triage_minimize_and_distill(guest: Guest) {
    let work = guest.with("tests/emulator/fixtures/gate.c", "-O1");
    for (name, text) in [("heap", "HEAP and more"), ("heap2", "HEAP"), ("null", "NULL")] {
        work.write(&format!("crashes/{name}"), text);
    }
    for (name, text) in [("a", "some"), ("b", "same"), ("short", "")] {
        work.write(&format!("corpus/{name}"), text);
    }
    work.memrezz("replay -Q corpus -- ./target @@").expect(0, "3 passed");
    work.memrezz("replay -Q crashes -- ./target").expect(1, "3 failed, 2 bugs");
    work.memrezz("triage -Q -i crashes -o out -- ./target @@")
        .expect(1, "heap-buffer-overflow at target+0x");
    assert_eq!(work.names("out/bugs").len(), 2);
    work.memrezz("minimize -Q -i crashes/heap -o small -- ./target @@").expect(0, "");
    assert_eq!(work.read("small"), b"HEAP");
    work.memrezz("distill -Q -i corpus -o kept -- ./target @@").expect(0, "");
    assert_eq!(work.names("kept").len(), 2);
}

on_both!(replay_triage_minimize_and_distill);
