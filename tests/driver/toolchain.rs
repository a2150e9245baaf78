//! Finding clang, and unpacking the pass and the runtime.

use crate::project::{builds_a_sanitized_program, project};

#[test]
fn a_clang_of_another_version_is_refused_with_the_remedy() {
    let project = project();
    project.write_program("mock", "#!/bin/sh\necho 14.0.6\n");
    for script in
        ["MEMREZZ_CLANG=./mock $CC -c main.c", "MEMREZZ_CLANGXX=./mock $CXX -c objects.cpp"]
    {
        let message = project.fails_with(script, "./mock is version 14.0.6");
        assert!(message.contains("MEMREZZ_LLVM_CONFIG"), "{message}");
    }
    project.fails_with("MEMREZZ_CLANG=./absent $CC -c main.c", "cannot run ./absent");
}

#[test]
fn a_clang_of_the_right_version_may_be_named() {
    builds_a_sanitized_program("MEMREZZ_CLANG=$LLVM/clang $CC main.c library.c -o program");
}

#[test]
fn the_driver_does_not_run_itself_as_clang() {
    project().fails_with("MEMREZZ_CLANG=$CC timeout 10 $CC -c main.c", "is MemRezz's own compiler");
}

#[test]
fn a_copy_works_anywhere_and_its_name_chooses_the_language() {
    let project = builds_a_sanitized_program(
        "mkdir 'a b'; cp $CC 'a b/cc'; ln -s cc 'a b/c++-19'; 'a b/cc' main.c library.c -o program",
    );
    assert_eq!(project.run_quietly("'a b/c++-19' objects.cpp; ./a.out"), "caught\n");
}

#[test]
fn many_compilers_may_start_on_an_empty_cache() {
    let project = project();
    project.run_quietly(
        "export XDG_CACHE_HOME=\"$PWD/a cache, empty\"
         seq 12 | xargs -P 12 -I N $CC main.c library.c -o programN",
    );
    (1..=12).for_each(|index| project.detects_bugs(&format!("./program{index}")));
    assert_eq!(
        project.run("ls -A a\\ cache*/memrezz/* | sed 's/-.*[.]/./'"),
        "compiler_cache.h\nengine.a\nexports.txt\nmain.o\nno_test.a\npass.so\nrun_driver.o\nruntime.o\n"
    );
}

#[test]
fn a_truncated_file_in_the_cache_is_replaced() {
    builds_a_sanitized_program(
        "export XDG_CACHE_HOME=$PWD/cache
         $CC -c library.c
         truncate -s 10 cache/memrezz/*/*
         $CC main.c library.c -o program",
    );
}

#[test]
fn no_home_and_no_path_are_needed() {
    builds_a_sanitized_program(
        "env -i TMPDIR=$PWD $CC -c main.c library.c
         XDG_CACHE_HOME=$PWD/main.c TMPDIR=$PWD $CC main.o library.o -o program",
    );
}
