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
}

impl Sanitizer {
    /// From a program's bytes. The runtimes of the others hold UBSan's too.
    pub fn of(program: &[u8]) -> Option<Self> {
        let marks = [
            (Self::Address, "__asan_init"),
            (Self::Memory, "__msan_init"),
            (Self::Undefined, "__ubsan_handle_"),
        ];
        let is_held = |mark: &str| memmem::find(program, mark.as_bytes()).is_some();
        marks.into_iter().find_map(|(sanitizer, mark)| is_held(mark).then_some(sanitizer))
    }

    pub fn name(self) -> &'static str {
        ["ASan", "MSan", "UBSan"][self as usize]
    }
}
