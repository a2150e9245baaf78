//! The input and output that snapshot runs have in memory.

use crate::support::Workspace;
use libafl_bolts::rands::{Rand, StdRand};
use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify};

/// The first `served` calls are answered from memory, so most scripts begin with those.
fn write_scripts(work: &Workspace, calls: &[u8], served: usize, start: &[u8]) {
    let mut rand = StdRand::with_seed(1);
    for number in 0..600 {
        let script = (0..1 + number % 12).map(|at| {
            calls[rand.below_or_zero(if at < number % 7 { served } else { calls.len() })]
        });
        let start = start.iter().copied().filter(|_| number % 5 != 0);
        work.write(&format!("corpus/{number}"), start.chain(script).collect::<Vec<_>>());
    }
}

#[test]
fn an_input_that_is_served_from_memory_behaves_as_its_file_does() {
    let work = Workspace::with("file_calls", "");
    write_scripts(&work, b"ocrpebfsCndxwWtuam", 9, b"");
    for arguments in ["", "@@"] {
        work.memrezz(&format!("compare-executors --orders 2 corpus -- ./target {arguments}"))
            .expect(0, " 0 differ, 0 vary");
    }
}

#[test]
fn so_does_an_output_file_and_it_is_never_left_behind() {
    let work = Workspace::with("output_calls", "");
    write_scripts(&work, b"oxinwwrrbhfscuaPAFSROMI", 15, b"ow");
    work.write("made/kept", "");
    work.memrezz("compare-executors --orders 2 corpus -- ./target").expect(0, " 0 differ, 0 vary");
    assert_eq!(work.names("made"), ["kept"]);
}

#[test]
fn only_a_workers_first_run_creates_the_output_file() {
    let work = Workspace::with("output_calls", "");
    work.write("corpus/copies", "sowcirc");
    work.write("made/kept", "");
    let watch = Inotify::init(InitFlags::IN_NONBLOCK).unwrap();
    // The kernel would merge a row of like events.
    let events = AddWatchFlags::IN_CREATE | AddWatchFlags::IN_DELETE;
    watch.add_watch(&work.path("made"), events).unwrap();
    work.memrezz("throughput --executor snapshot --seconds 0.5 corpus -- ./target")
        .expect(0, "\"escapes\":0");
    let count = std::iter::from_fn(|| watch.read_events().ok()).flatten().count();
    assert!((2..20).contains(&count), "{count}");
}

#[test]
fn an_output_file_that_was_there_before_is_written_and_stays() {
    let work = Workspace::with("output_calls", "");
    work.write("corpus/writes", "owc");
    work.write("made/output", "earlier");
    work.memrezz("throughput --executor snapshot --seconds 0.2 corpus -- ./target").expect(0, "");
    assert_eq!(std::fs::read(work.path("made/output")).unwrap(), b"abcde");
}

#[test]
fn a_text_that_is_not_formatted_has_its_length_and_fills_the_stream() {
    let work = Workspace::with("prints", "-w");
    let parts: [&[&str]; 5] = [
        &["%", "text %%%"],
        &["", "", "+", " ", "#", "-#0", "'"],
        &["", "", "1", "12", "*", "600"],
        &["", "", ".", ".0", ".3", ".*", ".3000000000"],
        &["d", "hhd", "hi", "ld", "u", "hhu", "zu", "x", "hx", "llX", "o", "c", "p", "s", "s"],
    ];
    let mut rand = StdRand::with_seed(1);
    for number in 0..200 {
        let mut line = || parts.map(|it| *rand.choose(it).unwrap()).concat() + "\n";
        work.write(&format!("corpus/{number}"), [(); 10].map(|()| line()).concat());
    }
    work.memrezz("compare-executors corpus -- ./target").expect(0, "200 agree, 0 differ");
    work.memrezz("throughput --executor snapshot --seconds 0.5 corpus -- ./target")
        .expect(0, "\"failures\":0");
}
