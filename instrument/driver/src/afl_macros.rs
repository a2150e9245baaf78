//! AFL++'s macros. Their labels keep C++ from mangling the runtime's names.

use memrezz_abi::symbols::{AFL_BUFFER, AFL_INIT, AFL_LEAK_CHECK, AFL_LOOP};

/// An expression that declares `symbol` as `declaration` says, and then has the value `used`.
fn using(symbol: &str, declaration: &str, attributes: &str, used: &str) -> String {
    format!("__extension__({{ extern {declaration} __asm__(\"{symbol}\"){attributes}; {used}; }})")
}

fn call(symbol: &str) -> String {
    let name =
        format!("memrezz_{}", symbol.trim_start_matches("__memrezz").trim_start_matches('_'));
    using(symbol, &format!("void {name}(void)"), "", &format!("{name}()"))
}

pub fn definitions() -> impl Iterator<Item = String> {
    const NO_DECLARATIONS: &str = "extern int memrezz_needs_no_declarations";
    // A second call of the loop's test would give a process's later runs an edge that its first lacks.
    let once = " __attribute__((__noduplicate__))";
    [
        ("HAVE_MANUAL_CONTROL", "1".into()),
        ("COMPILER", "1".into()),
        ("FUZZ_INIT()", NO_DECLARATIONS.into()),
        ("INIT()", call(AFL_INIT)),
        ("LOOP(runs)", using(AFL_LOOP, "int memrezz_afl_loop(unsigned)", once, "memrezz_afl_loop(runs)")),
        ("FUZZ_TESTCASE_BUF", using(AFL_BUFFER, "unsigned char *memrezz_afl_buffer", "", "memrezz_afl_buffer")),
        ("FUZZ_TESTCASE_LEN", using("__memrezz_afl_length", "unsigned memrezz_afl_length(void)", "", "memrezz_afl_length()")),
        ("COVERAGE()", format!("{NO_DECLARATIONS};")),
        ("COVERAGE_START_OFF()", "__attribute__((__weak__, __used__)) int memrezz_afl_starts_off __asm__(\"__memrezz_afl_starts_off\") = 1;".into()),
        ("COVERAGE_ON()", call("__afl_coverage_on")),
        ("COVERAGE_OFF()", call("__afl_coverage_off")),
        ("COVERAGE_DISCARD()", call("__afl_coverage_discard")),
        ("COVERAGE_SKIP()", call("__afl_coverage_skip")),
        // AFL++'s own bring their semicolons, so a program may have none.
        ("LEAK_CHECK()", call(AFL_LEAK_CHECK) + ";"),
        ("LSAN_OFF()", call("__lsan_disable") + ";"),
        ("LSAN_ON()", call("__lsan_enable") + ";"),
    ]
    .into_iter()
    .map(|(name, body): (_, String)| format!("-D__AFL_{name}={body}"))
}
