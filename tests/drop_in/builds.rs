//! Flags and libraries that builds give to clang.

use crate::pair::{Pair, project};

#[test]
fn libfuzzers_archive_may_be_named_in_any_way() {
    let work = project();
    work.run("$CC -fsanitize=fuzzer-no-link -DFINDABLE='\"overflow\"' -c harness.c");
    let archive = "$($LLVM/clang -print-file-name=libclang_rt.fuzzer-x86_64.a)";
    let whole = format!("-Wl,--whole-archive,{archive},--no-whole-archive");
    for engine in
        [archive, &whole, "-lFuzzingEngine", "-l Fuzzer -lstdc++", "/usr/lib/afl/libAFLDriver.a"]
    {
        work.shell(&format!("$CXX harness.o {engine}; ./a.out -seed=1"))
            .expect(1, "heap-buffer-overflow");
    }
}

#[test]
fn a_probe_for_libfuzzers_archive_needs_no_harness() {
    let work = project();
    work.write("probe.c", "int main(void) { return 0; }");
    work.write("empty.c", "");
    work.run("$CC -DFINDABLE='\"overflow\"' -c harness.c; ar rc tests.a harness.o");
    for linker in ["bfd", "gold", "lld"] {
        let link = format!("$CC -fuse-ld={linker} -lFuzzer");
        work.run(&format!("{link} probe.c; ./a.out"));
        work.shell(&format!("{link} empty.c; ./a.out -runs=1"))
            .expect(2, "has no LLVMFuzzerTestOneInput");
        work.shell(&format!("{link} tests.a; ./a.out -seed=1")).expect(1, "heap-buffer-overflow");
    }
}

#[test]
fn a_harness_gets_the_libraries_that_clang_adds() {
    Pair::build(
        r#"echo '#include <math.h>
                 #include <resolv.h>
                 int LLVMFuzzerTestOneInput(void *d, unsigned long n) { return pow(n, 1.5) + b64_ntop(d, n, 0, 0); }' >maths.c
           echo '#include <string>
                 extern "C" int LLVMFuzzerTestOneInput(char *d, size_t n) { return std::string(d, n).append(40, 0).empty(); }' >text.cpp
           for file in maths.c text.cpp; do $CC -fsanitize=fuzzer,address $file; ./a.out $file; done"#,
    );
}

#[test]
fn a_harness_tests_its_archives_own_version_of_a_checked_function() {
    let work = project();
    work.write(
        "own.c",
        "int regcomp(void *to, const char *pattern, int flags) { return pattern[flags]; }",
    );
    work.write("test.c", "int regcomp(); int LLVMFuzzerTestOneInput(char *d, long n) { return regcomp(0, d, (int)n); }");
    work.run("$CC -c own.c; $LLVM/llvm-ar rc own.a own.o; $CC -w -fsanitize=fuzzer test.c own.a");
    work.shell("./a.out own.c").expect(1, "in regcomp ").and("own.c");
}

#[test]
fn code_is_left_out_of_coverage_by_lists_and_by_attribute_but_keeps_its_checks() {
    let work = project();
    let body = "(int *p) { return *p ? p[1] : 2; }";
    work.write("three.c", format!("int a{body}\nint b{body}\nMARK int c{body}"));
    work.write("ignored", "fun:a\n");
    work.write("allowed", "src:*three.c\nfun:b\n");
    work.write("no_file", "src:*three.c\n");
    let edges = |flags: &str| {
        let text = work
            .shell(&format!("$CC --memrezz-stats -DMARK= -w {flags} -S -emit-llvm three.c"))
            .text;
        assert!(work.text("three.ll").contains("__memrezz_suspect"));
        let before = text.split_once(" edges").expect(&text).0;
        before.rsplit(' ').next().unwrap().parse::<u32>().unwrap()
    };
    let each = edges("") / 3;
    assert!(each > 0);
    assert_eq!(edges("'-DMARK=__attribute__((no_sanitize(\"coverage\")))'"), 2 * each);
    assert_eq!(edges("-fsanitize-coverage-ignorelist=ignored"), 2 * each);
    assert_eq!(edges("-fsanitize-coverage-allowlist=allowed"), each);
    assert_eq!(edges("-fsanitize-coverage-ignorelist=no_file"), 0);
    work.shell("$CC -DMARK= -c three.c -fsanitize-coverage-allowlist=missing")
        .expect(1, "'missing'");
}

#[test]
fn assembly_that_needs_every_register_compiles_as_with_asan() {
    Pair::build("for level in 1 2 s; do $CC -O$level -fsanitize=address -c assembly.c; done");
}
