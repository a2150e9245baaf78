//! The ways from objects to a program.

use crate::project::{builds_a_sanitized_program, project};

/// One test for each set of flags, given to both the compile and the link.
macro_rules! modes {
    ($($name:ident: $flags:literal,)*) => {$(
        #[test]
        fn $name() {
            builds_a_sanitized_program(concat!(
                "$CC -Qunused-arguments -c main.c library.c ", $flags,
                "; $CC main.o library.o -o program ", $flags
            ));
        }
    )*};
}

modes! {
    gnu_ld: "-O2 -fuse-ld=bfd -Wl,--fatal-warnings,--no-undefined",
    gold: "-O2 -fuse-ld=gold -Wl,--fatal-warnings",
    lld: "-O2 -fuse-ld=lld -Wl,--fatal-warnings,--no-undefined",
    full_lto_with_gnu_ld: "-O2 -flto",
    full_lto_with_lld: "-O2 -flto -fuse-ld=lld",
    thin_lto_with_gnu_ld: "-O2 -flto=thin",
    thin_lto_with_lld: "-O2 -flto=thin -fuse-ld=lld",
    thin_lto_without_optimisation: "-O0 -flto=thin -fuse-ld=lld",
    fat_lto_objects: "-O2 -flto -ffat-lto-objects -fuse-ld=lld",
    library_code_in_a_program: "-O2 -fPIC",
    library_code_at_a_fixed_address: "-O2 -fPIC -no-pie",
    fixed_address: "-O2 -fno-pie -no-pie",
    unused_sections_dropped_by_gnu_ld: "-Os -ffunction-sections -fdata-sections -Wl,--gc-sections",
    unused_sections_dropped_by_lld: "-Os -ffunction-sections -fdata-sections \
        -fuse-ld=lld -Wl,--gc-sections,--icf=all",
    hardened: "-O2 -D_FORTIFY_SOURCE=3 -fstack-protector-all -fstack-clash-protection \
        -fcf-protection -fno-plt -Wl,-z,now,-z,relro",
    hidden_and_stripped: "-O2 -fvisibility=hidden -s -Wl,--as-needed,--exclude-libs,ALL",
    everything_exported: "-rdynamic -pthread",
    no_default_libraries: "-nodefaultlibs -lc",
    static_libgcc: "-static-libgcc",
    static_libgcc_with_gold: "-static-libgcc -fuse-ld=gold -Wl,--fatal-warnings",
    large_code_model: "-O2 -mcmodel=large",
    flags_meant_for_asan: "-O1 -fsanitize=address -fsanitize-address-use-after-scope \
        -fsanitize-recover=address -static-libsan",
    source_coverage: "--coverage",
}

#[test]
fn lto_instruments_at_compile_time_only() {
    let project = project();
    for kind in ["full", "thin"] {
        let flags = format!("-O2 -flto={kind} -fuse-ld=lld --memrezz-stats");
        assert!(
            project.run(&format!("$CC {flags} -c main.c library.c 2>&1")).contains("library.c")
        );
        project.run_quietly(&format!("$CC {flags} main.o library.o -o program"));
        project.locates_bug("./program");
    }
}

#[test]
fn partial_links_get_no_runtime() {
    builds_a_sanitized_program(
        "$CC -c main.c library.c
         $CC -r main.o -o one.o
         $CC -nostdlib -no-pie -Wl,-r library.o -o two.o
         $CC one.o two.o -o program",
    );
}

#[test]
fn all_code_may_come_from_archives() {
    builds_a_sanitized_program(
        "$CC -c main.c library.c
         ar rc liball.a main.o library.o
         $CC -L. -Wl,-Bstatic -lall -Wl,-Bdynamic -o program",
    );
}

#[test]
fn objects_of_another_compiler_mix_in() {
    builds_a_sanitized_program("$LLVM/clang -c main.c; $CC main.o library.c -o program");
}

#[test]
fn the_stack_does_not_become_executable() {
    let headers =
        project().run("$CC main.c library.c; $LLVM/llvm-readelf -l a.out | grep GNU_STACK");
    assert!(headers.contains(" RW "), "{headers}");
}

#[test]
fn cxx_works_with_either_form_of_its_library() {
    let project = project();
    project.run_quietly("$CXX -O1 -c objects.cpp");
    for flags in ["", "-static-libstdc++", "-static-libstdc++ -static-libgcc -fuse-ld=lld"] {
        project.run_quietly(&format!("$CXX objects.o {flags} -o program"));
        assert_eq!(project.run_quietly("./program"), "caught\n", "{flags}");
        project
            .fails_with("MEMREZZ_OPTIONS=symbolize=0 ./program mismatch", "alloc-dealloc-mismatch");
    }
}

#[test]
fn static_programs_are_refused_with_the_reason() {
    let project = project();
    for flag in ["-static", "-static-pie"] {
        project.fails_with(
            &format!("$CC {flag} main.c library.c"),
            &format!("memrezz-cc: error: {flag} cannot work"),
        );
    }
}
