//! The shadow and the tree give the verdicts that tokens give.

use crate::program::{Program, assert_no_mistakes};
use crate::{bounds, model};

/// Ways to start a program that move its parts, or leave it little room.
const LAYOUTS: [&str; 5] = [
    "exec setarch --addr-no-randomize",
    "exec setarch --addr-compat-layout",
    "ulimit -s unlimited; exec",
    "ulimit -v 800000; exec",
    "exec /lib64/ld-linux-x86-64.so.2",
];

fn check_cases(sanitizer: &str, fixture: &str, flags: &[&str], options: &str) {
    let flags = [flags, &[sanitizer, "-DWITHOUT_TOKENS"]].concat();
    Program::build_with_unchecked_library(fixture, &flags).check_cases(options);
}

macro_rules! cases {
    ($($test:ident: $fixture:literal, $flags:expr $(, $options:literal)?;)*) => {$(
        #[test]
        fn $test() {
            super::check_cases(SANITIZER, $fixture, &$flags, concat!($($options)?));
        }
    )*};
}

macro_rules! structures {
    ($($module:ident: $name:literal),*) => {$(
        mod $module {
            const SANITIZER: &str = concat!("--memrezz-sanitizer=", $name);

            cases! {
                common_errors: "errors.cpp", ["-O2"];
                correct_programs: "correct.cpp", ["-O0"];
                objects_o0: "objects.cpp", ["-O0"];
                objects_o2: "objects.cpp", ["-O2"];
                control_flow: "control_flow.cpp", ["-O2"];
                shared_stacks: "shared_stacks.cpp", ["-O2"];
                allocation: "allocation.cpp", ["-O1"];
                corners: "corners.cpp", ["-O2", "-std=c++20", "-flto=thin", "-fuse-ld=lld"],
                    "quarantine_size_mb=1";
                library_calls: "libc_errors.cpp", ["-O0"];
                leaks: "leaks.cpp", ["-O2"], "detect_leaks=1";
                manual_poisoning: "poison.cpp", ["-O1"];
                coroutines: "coroutines.cpp", ["-O2"];
                address_space: "address_space.cpp", ["-O1"], "heap_size_gb=1";
            }

            #[test]
            fn every_byte_counts() {
                super::bounds::check_most_sizes(&["-O2", SANITIZER]);
            }

            #[test]
            fn verdicts_match_the_model() {
                super::model::check(&["-O2", SANITIZER], 6..8);
            }

            #[test]
            fn no_layout_of_the_address_space_matters() {
                super::check_layouts(&[SANITIZER]);
                super::check_layouts(&[SANITIZER, "-fno-pie", "-no-pie"]);
            }
        }
    )*};
}

structures!(min_shadow: "min-shadow", tree: "tree");

fn check_layouts(flags: &[&str]) {
    let mut program = Program::build("bounds.c", flags);
    for layout in LAYOUTS {
        program.start_with(layout);
        let places = [("malloc", "heap"), ("stack", "stack"), ("global", "global")];
        assert_no_mistakes(places.into_iter().flat_map(|(storage, region)| {
            let touch = |offset, phrases: &[&str]| {
                let mistake = program.mistake(&[storage, "13", "load1", offset], "", phrases);
                mistake.map(|mistake| format!("{layout}: {mistake}"))
            };
            [touch("12", &[]), touch("13", &[&format!("{region}-buffer-overflow")])]
        }));
    }
}

#[test]
fn tokens_pass_the_cases_that_are_made_for_the_others() {
    Program::build_with_unchecked_library("address_space.cpp", &["-O1"]).check_cases("");
}

/// A stack outside the window's room goes unchecked in one random layout in ten.
#[test]
fn the_first_threads_have_their_own_shadow_in_every_layout() {
    let flags = ["-O1", "--memrezz-sanitizer=min-shadow"];
    let program = Program::build_with_unchecked_library("address_space.cpp", &flags);
    assert_no_mistakes((0..100).map(|_| {
        let case = ["overflow_on_one_of_many_stacks"];
        program.mistake(&case, "heap_size_gb=1", &["stack-buffer-overflow"])
    }));
}
