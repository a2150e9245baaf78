//! Smaller inputs with the same bug.

use crate::three_bugs;

#[test]
fn an_input_shrinks_to_its_own_bug_and_not_to_another_in_the_same_function() {
    let crash = format!("([{}!b{}!a!h", "x".repeat(900), "y".repeat(900));
    let work = three_bugs("", &[("crash", &crash), ("reserved", "")]);
    for (output, options) in [("small", "-j 1 -- ./target @@"), ("reserved", "-j 3 -- ./target")] {
        work.memrezz(&format!("minimize -i crash -o {output} {options}"))
            .expect(0, "2 bytes, from 1808; heap-buffer-overflow in act");
        assert_eq!(work.read(output), b"!b");
    }
}

#[test]
fn the_best_so_far_is_written_when_the_time_runs_out() {
    let work = three_bugs("", &[("crash", "text!a")]);
    work.memrezz("minimize -i crash -o small -V 0 -- ./target").expect(0, "the time ran out");
    assert_eq!(work.read("small"), b"text!a");
}

#[test]
fn a_refusal_changes_no_file() {
    let work = three_bugs("", &[("crash", "text!a"), ("fine", "text")]);
    work.memrezz("minimize -i fine -o small -- ./target").expect(2, "fine does not crash");
    work.memrezz("minimize -i crash -o crash -- ./target").expect(2, "crash exists");
    work.memrezz("minimize -i crash -o no/small -- ./target").expect(2, "cannot write no/small");
    work.memrezz("minimize -i . -o small -- ./target").expect(2, "is a folder");
    assert_eq!(work.names("."), ["crash", "fine", "target"]);
    assert_eq!(work.read("crash"), b"text!a");
}
