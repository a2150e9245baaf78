//! Harnesses and AFL++'s macros. Their fixtures print the count of runs that the process has seen.

use crate::session::{AFL_LOOP, EXECUTORS, HARNESS, PARSER, Session, TIMEOUT, build};
use crate::support::{Workspace, finish_with_stdin, output, stderr, stdout, succeed};
use memrezz_abi::channel::flags;
use memrezz_target::executor::ExecutorKind::{Fork, Persistent, Snapshot};
use memrezz_target::executor::{Executor, Failure, Request};
use std::fs::File;
use std::process::Command;

#[test]
fn a_harness_is_initialized_once_and_keeps_state_only_when_persistent() {
    for (executor, second) in [(Fork, 1), (Snapshot, 1), (Persistent, 2)] {
        let mut session = Session::start(&HARNESS, &["-flag"], executor);
        assert_eq!(session.take_output(), "initialized with 2 arguments\n");
        assert_eq!(session.print("first"), "1 first\n");
        assert_eq!(session.print(""), format!("{second} \n"));
        assert_eq!(session.executor.usage().escapes, 0);
    }
}

#[test]
fn only_programs_that_loop_can_persist() {
    for (program, can_persist) in [(&HARNESS, 1), (&AFL_LOOP, 1), (&PARSER, 0)] {
        assert_eq!(
            Session::start(program, &[], Persistent).executor.hello().can_persist,
            can_persist
        );
    }
}

#[test]
fn a_harness_gets_an_input_of_exact_size() {
    for executor in EXECUTORS {
        let mut session = Session::start(&HARNESS, &[], executor);
        for length in [1, 7, 8, 9, 16, 4096, 100_000] {
            session.print(&"a".repeat(length + 1));
            let failure = session.run(&"!".repeat(length)).failure;
            assert!(matches!(failure, Some(Failure::Crash { .. })), "{length}: {failure:?}");
            assert!(session.take_output().contains("heap-buffer-overflow"));
        }
    }
}

#[test]
fn a_harness_has_the_same_edges_under_every_executor() {
    let edges = EXECUTORS.map(|executor| {
        let mut session = Session::start(&HARNESS, &[], executor);
        ["text", "allocate", "text"].map(|input| {
            session.print(input);
            session.run.hits.clone()
        })
    });
    assert_ne!(edges[0][0], edges[0][1]);
    assert_eq!(edges[0][0], edges[0][2]);
    assert_eq!([&edges[0]; 2], [&edges[1], &edges[2]]);
}

#[test]
fn a_harness_may_reject_an_input_but_not_exit() {
    for executor in EXECUTORS {
        let mut session = Session::start(&HARNESS, &[], executor);
        let results = ["reject", "text", "exit", "text"].map(|input| {
            let outcome = session.run(input);
            (outcome.slot.rejected, outcome.failure.is_some())
        });
        assert_eq!(results, [(1, false), (0, false), (0, true), (0, false)], "{executor:?}");
    }
}

#[test]
fn a_new_worker_forgets_earlier_runs() {
    let mut session = Session::start(&HARNESS, &[], Persistent);
    session.print("old");
    session
        .executor
        .inspect(b"new", Request::new(flags::NEW_WORKER, TIMEOUT), &mut session.run)
        .unwrap();
    assert_eq!(session.take_output(), "1 new\n");
    assert_eq!(session.print("next"), "2 next\n");
}

#[test]
fn a_harness_alone_replays_files_folders_and_stdin() {
    let work = Workspace::empty();
    let path = |name| work.path(name);
    for (name, text) in [("file", "a"), ("corpus/b", "b"), ("corpus/deeper/c", "c"), ("bad", "!")] {
        work.write(name, text);
    }
    let harness = || Command::new(&*HARNESS);
    let replayed = succeed(harness().args([path("file"), path("corpus")]));
    assert_eq!(stdout(&replayed), "initialized with 3 arguments\n1 a\n2 b\n3 c\n");
    let piped = finish_with_stdin(&mut harness(), File::open(path("file")).unwrap());
    assert!(piped.expect(0, "").stdout.ends_with("\n1 a\n"));
    for (name, message) in [("bad", "heap-buffer-overflow"), ("missing", "cannot read the input")] {
        let failed = output(harness().arg(path(name)));
        assert!(!failed.status.success() && stderr(&failed).contains(message), "{failed:?}");
    }
}

#[test]
fn afl_loop_serves_its_count_of_runs_in_each_process() {
    for (executor, counts) in [(Fork, [1; 5]), (Snapshot, [1; 5]), (Persistent, [1, 2, 3, 1, 2])] {
        let mut session = Session::start(&AFL_LOOP, &[], executor);
        assert_eq!(session.take_output(), "set up\n");
        for (count, input) in counts.into_iter().zip(["a long input", "b", "", "dd", "e"]) {
            assert_eq!(session.print(input), format!("{count} {input}\n"), "{executor:?}");
        }
        assert!(matches!(session.run("!").failure, Some(Failure::Crash { .. })));
    }
}

#[test]
fn afl_loop_has_the_same_edges_in_its_first_and_later_runs() {
    let mut session = Session::start(&AFL_LOOP, &[], Persistent);
    let [first, second] = [(); 2].map(|()| {
        session.print("text");
        session.run.hits.clone()
    });
    assert_eq!(first, second);
}

#[test]
fn afl_loop_alone_runs_once_on_stdin() {
    let work = Workspace::empty();
    let alone = succeed(work.script(r#"printf text > input; "$0" < input"#).arg(&*AFL_LOOP));
    assert_eq!(stdout(&alone), "set up\n1 text\n");
}

#[test]
fn afl_init_keeps_set_up_out_of_the_runs() {
    let program = build("afl_init.c", &["-O1"]);
    for executor in EXECUTORS {
        let mut session = Session::start(&program, &[], executor);
        assert_eq!(session.take_output(), "set up\n");
        for input in ["first", "next"] {
            assert_eq!(session.print(input), format!("1 {input}\n"), "{executor:?}");
        }
    }
}

#[test]
fn afl_loop_may_read_a_file_or_stdin() {
    let program = build("afl_loop_file.c", &["-O1"]);
    for arguments in [&[][..], &["@@"]] {
        let mut session = Session::start(&program, arguments, Persistent);
        assert_eq!(session.print("first"), "1 first\n");
        assert_eq!(session.print("next"), "2 next\n", "{arguments:?}");
    }
}

#[test]
fn a_harness_may_close_the_pipes_to_the_fuzzer() {
    for executor in EXECUTORS {
        let mut session = Session::start(&HARNESS, &[], executor);
        for input in ["close", "text", "close", "close", "text"] {
            assert!(session.print(input).ends_with(&format!(" {input}\n")), "{executor:?}");
        }
    }
}

#[test]
fn afl_buffer_ends_with_its_input_unless_the_program_appends_to_it() {
    let work = Workspace::with_source("tests/executors/fixtures/afl_buffer.c", "");
    for (input, status, phrase) in [
        ("+1234", 0, "+1234!"),
        ("+1234567", 0, "+1234567!"),
        ("?1234", 1, "0 bytes after 5-byte input"),
        ("?1234567", 1, "0 bytes after 8-byte input"),
    ] {
        work.shell(&format!("printf '{input}' | ./target")).expect(status, phrase);
    }
    work.write("in/long", "+ longer than the next");
    work.write("in/short", "+");
    work.fuzz("-i in -o out -s 1 -E 5000 -- ./target").expect(1, " 1 bug\n").and("afl_buffer.c:16");
}
