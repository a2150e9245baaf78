//! The deep checks, in a program that runs alone.

use crate::program::Program;
use crate::support::{stderr, stdout};

fn check_at(level: &str) {
    let fixtures: [(_, &[_]); 5] = [
        ("deep_bounds.cpp", &[]),
        ("deep_return.cpp", &[]),
        ("deep_uninit.cpp", &[]),
        ("deep_containers.cpp", &["-stdlib=libc++"]),
        ("deep_containers.cpp", &["-D_GLIBCXX_SANITIZE_VECTOR"]),
    ];
    for (fixture, flags) in fixtures {
        Program::build_with_unchecked_library(fixture, &[flags, &[level]].concat())
            .check_cases("deep_checks=all");
    }
}

#[test]
fn errors_and_clean_twins_o0() {
    check_at("-O0");
}

#[test]
fn errors_and_clean_twins_o1() {
    check_at("-O1");
}

#[test]
fn errors_and_clean_twins_o2() {
    check_at("-O2");
}

#[test]
fn errors_and_clean_twins_o3() {
    check_at("-O3");
}

#[test]
fn every_structure_and_link_time_optimisation_have_them() {
    let builds: [&[_]; 3] = [
        &["--memrezz-sanitizer=min-shadow"],
        &["--memrezz-sanitizer=tree"],
        &["-flto=thin", "-fuse-ld=lld"],
    ];
    for flags in builds.map(|flags| [flags, &["-O2"]].concat()) {
        Program::build("deep_bounds.cpp", &flags).check_cases("deep_checks=all");
        Program::build("deep_return.cpp", &flags).check_cases("deep_checks=all");
    }
}

#[test]
fn alone_a_program_checks_only_containers_unless_it_is_asked() {
    let bounds = Program::build("deep_bounds.cpp", &["-O1"]);
    for options in ["", "deep_checks=return+uninit"] {
        assert_eq!(bounds.mistake(&["heap_jump"], options, &[]), None);
    }
    let wrong = bounds.run(&["heap_jump"], "deep_checks=bonds");
    assert_eq!(wrong.status.code(), Some(2), "{}", stderr(&wrong));

    let containers =
        Program::build_with_unchecked_library("deep_containers.cpp", &["-stdlib=libc++"]);
    assert_eq!(containers.mistake(&["one_byte"], "", &["container-overflow"]), None);
    assert_eq!(containers.mistake(&["one_byte"], "deep_checks=none", &[]), None);
}

#[test]
fn the_line_that_a_report_shows_silences_its_finding_and_no_other() {
    for (fixture, case, other) in [
        ("deep_bounds.cpp", "field_of_a_local", "heap_jump"),
        ("deep_return.cpp", "library_call", "pointer"),
        ("deep_containers.cpp", "after_pop_back", "one_byte"),
        ("deep_uninit.cpp", "printed_character", "local"),
    ] {
        let program = Program::build_with_unchecked_library(fixture, &["-O1", "-stdlib=libc++"]);
        let report = stderr(&program.run(&[case], "deep_checks=all"));
        let mut hint = report.lines().skip_while(|line| !line.starts_with("To silence"));
        let line = hint.nth(1).unwrap_or_else(|| panic!("{report}"));
        assert!(line.contains(case) && report.contains(&format!("{fixture}:")), "{report}");
        let status = |rules: &str, case| {
            std::fs::write(program.folder().join("rules"), rules).unwrap();
            program.run(&[case], "deep_checks=all:suppressions=rules").status.code()
        };
        assert_eq!([case, other].map(|case| status(line, case)), [Some(0), Some(1)], "{line}");
        let check = line.split(':').next().unwrap();
        assert_eq!(status(&format!("{check}:fixtures/{fixture}"), other), Some(0));
        assert_eq!(status("no_such_check:main", other), Some(2));
    }
}

#[test]
fn the_search_for_uninitialised_values_leaves_a_program_its_input_and_its_work() {
    let mut program = Program::build("deep_filter.c", &["-O1"]);
    for launcher in ["printf abc |", "printf abc >in; <in", "(printf a; sleep 1; printf bc) |"] {
        program.start_with(launcher);
        let run = program.run(&[], "deep_checks=all");
        assert_eq!((stdout(&run).as_str(), stderr(&run).as_str()), ("abc", ""), "{launcher}");
    }
    assert_eq!(std::fs::read(program.folder().join("log")).unwrap(), b"+++");
    for launcher in ["printf ab |", "printf ab >in; <in"] {
        program.start_with(launcher);
        assert_eq!(program.mistake(&[], "deep_checks=uninit", &["the variable 'bytes'"]), None);
    }
}
