//! Builds with clang's own sanitizers: what they are, and the options under which they report.

use memchr::memmem;

/// The variable of each sanitizer, and the defaults that the user may override. ASan gets
/// MemRezz's, so that both find fault with the same inputs.
const DEFAULTS: [(&str, &str); 3] = [
    ("ASAN_OPTIONS", "detect_leaks=0:allocator_may_return_null=1"),
    ("MSAN_OPTIONS", "halt_on_error=1:allocator_may_return_null=1"),
    (UBSAN_VARIABLE, "halt_on_error=1:print_stacktrace=1:report_error_type=1"),
];
const NEEDED: &str = "handle_abort=1:handle_sigill=1:print_summary=1:log_path=stderr:color=never";

pub const UBSAN_VARIABLE: &str = "UBSAN_OPTIONS";

/// The variables under which each sanitizer reports its first error on stderr, and ends the run.
pub(crate) fn sanitizer_variables(symbolize: &str) -> [(&'static str, String); 3] {
    DEFAULTS.map(|(variable, defaults)| {
        let users = std::env::var(variable).unwrap_or_default();
        let parts = [defaults, &users, NEEDED, symbolize].into_iter();
        (variable, parts.filter(|part| !part.is_empty()).collect::<Vec<_>>().join(":"))
    })
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sanitizer {
    Address,
    Memory,
    Undefined,
    /// UBSan with no runtime, as AFL++ builds it: an error is an illegal instruction.
    Traps,
}

impl Sanitizer {
    /// From a program's bytes. The runtimes of the others hold UBSan's too.
    pub fn of(program: &[u8]) -> Option<Self> {
        let marks = [
            (Self::Address, &b"__asan_init"[..]),
            (Self::Memory, b"__msan_init"),
            (Self::Undefined, b"__ubsan_handle_"),
            // `ud1`, whose operand numbers the check.
            (Self::Traps, b"\x67\x0f\xb9\x40"),
            (Self::Traps, b"\x67\x0f\xb9\x00"),
        ];
        let is_held = |mark| memmem::find(program, mark).is_some();
        marks.into_iter().find_map(|(sanitizer, mark)| is_held(mark).then_some(sanitizer))
    }

    pub fn name(self) -> &'static str {
        ["ASan", "MSan", "UBSan", "UBSan's traps"][self as usize]
    }
}
