//! Builds with clang's own sanitizers: what they are, and the options under which they report.

use memchr::memmem;
use std::ffi::{OsStr, OsString};

/// The variable of each sanitizer, and the defaults that the user may override.
const DEFAULTS: [(&str, &str); 4] = [
    ("ASAN_OPTIONS", ""),
    ("LSAN_OPTIONS", ""),
    ("MSAN_OPTIONS", "halt_on_error=1"),
    ("UBSAN_OPTIONS", "halt_on_error=1:print_stacktrace=1:report_error_type=1"),
];
const NEEDED: &str = "handle_abort=1:handle_sigill=1:handle_sigtrap=1:print_summary=1:color=never";

/// The variables under which each sanitizer reports its first error, and ends the run. `last` is
/// added to each.
pub(crate) fn sanitizer_variables(last: &str) -> [(&'static str, String); 4] {
    DEFAULTS.map(|(variable, defaults)| {
        let users = std::env::var(variable).unwrap_or_default();
        (variable, join(&[defaults, &users, NEEDED, last]))
    })
}

/// Suppressions go by the names of functions, which the sanitizer must then find by itself.
pub(crate) fn needs_own_symbolizer() -> bool {
    let has_suppressions = |options: String| options.contains("suppressions=");
    DEFAULTS.iter().any(|(variable, _)| std::env::var(variable).is_ok_and(has_suppressions))
}

/// `variables`, with `defaults` before the options of those that are named in `only`.
pub fn with_defaults<V: AsRef<OsStr>>(
    variables: Vec<(V, OsString)>,
    only: &[&str],
    defaults: &str,
) -> Vec<(V, OsString)> {
    let extend = |(name, options): (V, OsString)| match only.iter().any(|it| name.as_ref() == *it) {
        true => (name, [defaults.as_ref(), &*options].join(OsStr::new(":"))),
        false => (name, options),
    };
    variables.into_iter().map(extend).collect()
}

pub(crate) fn join(options: &[&str]) -> String {
    options.iter().copied().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(":")
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sanitizer {
    Address,
    Memory,
    Leak,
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
            (Self::Leak, b"__lsan_init"),
            (Self::Undefined, b"__ubsan_handle_"),
            // `ud1`, whose operand numbers the check.
            (Self::Traps, b"\x67\x0f\xb9\x40"),
            (Self::Traps, b"\x67\x0f\xb9\x00"),
        ];
        let is_held = |mark| memmem::find(program, mark).is_some();
        marks.into_iter().find_map(|(sanitizer, mark)| is_held(mark).then_some(sanitizer))
    }

    pub fn name(self) -> &'static str {
        ["ASan", "MSan", "LSan", "UBSan", "UBSan's traps"][self as usize]
    }
}
