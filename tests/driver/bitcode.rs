//! Bitcode that plain clang has made gets checks, or is refused.

use crate::project::{builds_a_sanitized_program, project};

#[test]
fn compiling_it_adds_checks() {
    for level in ["-O0", "-O2"] {
        builds_a_sanitized_program(&format!(
            "$LLVM/clang {level} -S -emit-llvm library.c; $CC {level} main.c library.ll -o program"
        ));
    }
    builds_a_sanitized_program(
        "$LLVM/clang -c -emit-llvm library.c; $CC -O1 -flto -c library.bc; $CC -flto main.c library.o -o program",
    );
}

#[test]
fn checks_can_still_be_declined() {
    let project = project();
    project.run_quietly(
        "$LLVM/clang -c -emit-llvm exempt.c; $CC -fno-sanitize=address exempt.bc; ./a.out plain",
    );
    project.run_quietly("$CC -save-temps exempt.c; ./a.out attribute");
}

#[test]
fn linking_it_adds_checks() {
    for flags in ["-flto", "-flto=thin -fuse-ld=lld"] {
        builds_a_sanitized_program(&format!(
            "$LLVM/clang -Qunused-arguments -O2 {flags} -c main.c library.c; $CC {flags} main.o library.o -o program"
        ));
    }
    builds_a_sanitized_program(
        "$LLVM/clang -fPIC -flto -c library.c; $CC -shared library.o -o library.so
         $CC main.c ./library.so -o program",
    );
}

#[test]
fn in_an_archive_it_is_refused_by_name() {
    let project = project();
    project.run_quietly(
        "$LLVM/clang -flto -c library.c; $CC -c main.c; mkdir 'a b'
         $LLVM/llvm-ar rc 'a b/libwhole.a' library.o; $LLVM/llvm-ar rcT 'a b/libthin.a' library.o",
    );
    for linker in ["bfd", "gold", "lld"] {
        for name in ["whole", "thin"] {
            let link = format!("$CC -flto -fuse-ld={linker} main.o -L'a b' -l{name}");
            assert!(project.fails_with(&link, "would have no checks").contains("library.o"));
        }
    }
    project.run_quietly(
        "$CC -flto -c library.c; $LLVM/llvm-ar rc own.a library.o; $CC -flto main.o own.a -o program",
    );
    project.detects_bugs("./program");
}

#[test]
fn merged_with_instrumented_bitcode_it_is_refused() {
    project().fails_with(
        "$LLVM/clang -c -emit-llvm library.c; $CC -c -emit-llvm main.c
         $LLVM/llvm-link main.bc library.bc -o both.bc; $CC both.bc",
        "would have no checks",
    );
}
