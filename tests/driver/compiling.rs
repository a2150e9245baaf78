//! The ways from a source file to an object.

use crate::project::{builds_a_sanitized_program, project};

#[test]
fn no_stage_warns() {
    builds_a_sanitized_program(
        "strict='-Werror -Weverything -Wno-unsafe-buffer-usage -pedantic'
         $CC $strict -E main.c >/dev/null
         $CC $strict -fsyntax-only main.c
         $CC $strict -std=c89 -c main.c library.c macro.S answer.s
         $CC $strict main.o library.o -o program",
    );
}

#[test]
fn preprocessed_source_is_instrumented() {
    builds_a_sanitized_program(
        "$CC -E library.c -o library.i; $CC -Werror main.c library.i -o program",
    );
}

#[test]
fn assembly_is_left_as_written() {
    let project = project();
    for arguments in ["answer.s", "macro.S", "-x assembler-with-cpp - <macro.S"] {
        project.run_quietly(&format!(
            "$CC -c {arguments} -o ours.o
             $LLVM/clang -c {arguments} -o clangs.o
             cmp ours.o clangs.o"
        ));
    }
}

#[test]
fn its_own_assembly_can_be_assembled() {
    builds_a_sanitized_program("$CC -O2 -S main.c library.c; $CC main.s library.s -o program")
        .locates_bug("./program");
}

#[test]
fn the_gnu_assembler_can_be_used() {
    builds_a_sanitized_program("$CC -O2 -fno-integrated-as main.c library.c -o program");
}

#[test]
fn dependency_files_are_clangs() {
    let project = project();
    project.run_quietly(
        "$CC -MD -MP -MT target -MF ours.d -c main.c
         $LLVM/clang -MD -MP -MT target -MF clangs.d -c main.c",
    );
    assert_eq!(project.text("ours.d"), project.text("clangs.d"));
    project.run_quietly("$CC -Wp,-MMD,kbuild.d -c main.c");
    assert_eq!(project.text("kbuild.d"), "main.o: main.c library.h\n");
}

#[test]
fn a_change_to_the_ignore_list_rebuilds() {
    let project = project();
    project.write("ignored.txt", "fun:nothing\n");
    project.run_quietly("$CC -fsanitize-ignorelist=ignored.txt -MMD -c main.c");
    assert!(project.text("main.d").contains("ignored.txt"));
}

#[test]
fn a_precompiled_header_is_made_and_used() {
    builds_a_sanitized_program(
        "$CC library.h -o one.pch; $CC -x c-header library.h -o two.pch
         $CC -Werror -include-pch one.pch -c main.c
         $CC -Werror -include-pch two.pch main.o library.c -o program",
    );
}

#[test]
fn response_files_nest_and_hold_any_flag() {
    let project = project();
    project.write("outer", "@inner 'the library.c' -o library.o");
    project.write("inner", "-c --memrezz-stats -fsanitize=address");
    project.write("link", "main.c\nlibrary.o\n-o program\n");
    assert!(project.run("cp library.c 'the library.c'; $CC @outer 2>&1").contains("the library.c"));
    project.run_quietly("$CC @link");
    project.detects_bugs("./program");
}

#[test]
fn a_response_file_may_exceed_the_longest_command_line() {
    let project = project();
    let folders = format!("-L{}\n", "folder/".repeat(500)).repeat(1000);
    project.write("long", format!("{folders} main.c library.c -o program"));
    project.run_quietly("$CC @long");
    project.detects_bugs("./program");
}

#[test]
fn source_may_come_from_stdin() {
    builds_a_sanitized_program("$CC main.c -x c - -o program <library.c");
}

#[test]
fn files_may_follow_two_dashes() {
    builds_a_sanitized_program("$CC -o program -- main.c library.c");
}

#[test]
fn bitcode_that_comes_back_is_not_instrumented_again() {
    let project = builds_a_sanitized_program(
        "$CC -O1 -S -emit-llvm library.c -o once.ll
         $CC -S -emit-llvm once.ll -o twice.ll
         $CC -O2 -c -emit-llvm once.ll -o library.bc
         $CC -O2 main.c library.bc -o program",
    );
    let additions = |file| {
        let text = project.text(file);
        ["@__memrezz_", "call ", "load ", "store "].map(|word| text.matches(word).count())
    };
    assert_ne!(additions("once.ll")[0], 0);
    assert_eq!(additions("once.ll"), additions("twice.ll"));
}

#[test]
fn saving_temporary_files_instruments_once() {
    let project = builds_a_sanitized_program("$CC -O2 -save-temps main.c library.c -o program");
    let statistics = |flags| {
        project.run(&format!("$CC -O2 {flags} --memrezz-stats -c library.c 2>&1")).lines().count()
    };
    assert_eq!(statistics("-save-temps"), statistics(""));
}

#[test]
fn debug_information_is_the_users_choice() {
    let project = project();
    let entries =
        |flag| project.run(&format!("$CC {flag} -c library.c; $LLVM/llvm-dwarfdump library.o"));
    assert!(
        entries("").contains("DW_TAG_compile_unit") && !entries("").contains("DW_TAG_variable")
    );
    assert!(entries("-g").contains("DW_TAG_variable"));
    assert!(!entries("-g0").contains("DW_TAG_compile_unit"));
}

#[test]
fn the_cases_of_a_switch_tell_two_programs_apart() {
    let project = project();
    project.write("cases.c", "int f(int x) { switch (x) { case CASE: return 1; } return 0; }\n");
    let [first, same, other] = [5, 5, 6].map(|case| {
        project
            .run(&format!("$CC -DCASE={case} -S -emit-llvm cases.c -o - | grep ^@memrezz.module"))
    });
    assert_eq!(first, same);
    assert_ne!(first, other);
}
