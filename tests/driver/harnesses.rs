//! Programs written for libFuzzer or AFL++.

use crate::project::project;
use crate::support::Workspace;

fn with_inputs() -> Workspace {
    let project = project();
    project.write("short", "123456789012");
    project.write("long", "1234567890123");
    project
}

#[test]
fn a_harness_runs_the_files_that_it_is_given() {
    let project = with_inputs();
    for flags in ["", "-O2 -flto=thin -fuse-ld=lld -Wl,--gc-sections"] {
        // The archive's `main` must not be picked.
        project.run_quietly(&format!(
            "$CC {flags} -Qunused-arguments -fsanitize=fuzzer-no-link -c harness.c library.c main.c
             $LLVM/llvm-ar rc all.a main.o harness.o library.o
             $CC {flags} -fsanitize=fuzzer all.a"
        ));
        project.run("./a.out short");
        project.fails_with("./a.out long", "heap-buffer-overflow");
    }
}

#[test]
fn a_missing_harness_is_named() {
    project()
        .fails_with("$CC -fsanitize=fuzzer library.c; ./a.out library.c", "LLVMFuzzerTestOneInput");
}

#[test]
fn afl_macros_work_in_both_languages() {
    let project = with_inputs();
    project.run_quietly("$CC -c library.c");
    for compiler in ["$CC", "$CXX -x c++"] {
        project.run_quietly(&format!(
            "{compiler} -Werror -Wall -Wextra -pedantic afl_loop.c -x none library.o
             ./a.out <short"
        ));
        project.fails_with("./a.out <long", "heap-buffer-overflow");
    }
}
