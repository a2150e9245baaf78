//! Where options come from, and which win.

use super::parse::pairs;
use super::table::{HONOURED, Problem, names};
use super::{Dialect, OPTIONS, Options, asan};
use crate::environment::variable;
use crate::output::{fatal, lossy_bytes, read_text, warn};
use crate::{evidence, fuzzer};
use core::ffi::CStr;
use memrezz_abi::libfuzzer::DEFAULTS_VARIABLE;
use memrezz_abi::spelling::nearest;

const OWN_VARIABLE: &CStr = c"MEMREZZ_OPTIONS";
/// A file may include itself.
const DEEPEST_INCLUDE: usize = 8;

#[derive(Clone, Copy)]
struct Source {
    name: &'static str,
    dialect: Dialect,
    text: &'static [u8],
}

impl Source {
    fn variable(name: &'static CStr, dialect: Dialect) -> Self {
        let text = variable(name).unwrap_or_default();
        Self { name: name.to_str().unwrap_or_default(), dialect, text }
    }

    fn text(self) -> &'static str {
        let invalid = |_| fatal(format_args!("{} is not valid UTF-8", self.name));
        str::from_utf8(self.text).unwrap_or_else(invalid)
    }

    fn apply(self, options: &mut Options<'static>, depth: usize) {
        for (name, value) in pairs(self.text()) {
            if self.dialect != Dialect::Own && matches!(name, "include" | "include_if_exists") {
                match read_text(value).filter(|_| depth < DEEPEST_INCLUDE) {
                    Some(text) => Self { name: value, text: text.as_bytes(), ..self }
                        .apply(options, depth + 1),
                    None if name == "include_if_exists" => {}
                    None => fatal(format_args!("cannot include {value} in {}", self.name)),
                }
            } else if let Err(problem) = options.assign(name, value, self.dialect) {
                self.complain(problem, name, value);
            }
        }
    }

    fn complain(self, problem: Problem, name: &str, value: &str) {
        let meant = || nearest(name, names()).0;
        let [name, value, source] = [name, value, self.name].map(|it| lossy_bytes(it.as_bytes()));
        match problem {
            Problem::Unknown => warn(format_args!(
                "ignoring the unknown option `{name}` in {source}; the nearest is `{}`",
                meant()
            )),
            Problem::BadValue(wanted) => fatal(format_args!(
                "`{value}` is not a value for `{name}` in {source}; give {wanted}"
            )),
            Problem::Refused => fatal(format_args!(
                "cannot honour `{name}={value}` in {source}, which would change what is reported; remove it"
            )),
            Problem::Ignored => {
                warn(format_args!("`{name}={value}` in {source} has no effect under MemRezz"))
            }
        }
    }
}

impl<'a> Options<'a> {
    /// Passes over what is wrong in `text`, which [`read_own`] tells of.
    pub fn with(mut self, text: &'a str) -> Self {
        pairs(text).for_each(|(name, value)| _ = self.assign(name, value, Dialect::Own));
        self
    }
}

/// It allocates nothing, since the heap's size is among them.
pub fn read_own() {
    let mut options = Options::DEFAULT;
    Source::variable(OWN_VARIABLE, Dialect::Own).apply(&mut options, 0);
    OPTIONS.set(options);
}

/// Puts ASan's and LSan's options beneath those that [`read_own`] has read. `built_in` are the
/// program's defaults for the two.
pub fn read_with_asans(built_in: [&'static [u8]; 2]) {
    let mut options = Options::DEFAULT;
    let symbolizer = variable(c"ASAN_SYMBOLIZER_PATH").and_then(|it| str::from_utf8(it).ok());
    options.external_symbolizer_path = symbolizer.unwrap_or_default();
    for source in [
        Source::variable(DEFAULTS_VARIABLE, Dialect::Own),
        Source { name: "__asan_default_options", dialect: Dialect::Asan, text: built_in[0] },
        Source { name: "__lsan_default_options", dialect: Dialect::Lsan, text: built_in[1] },
        Source::variable(c"ASAN_OPTIONS", Dialect::Asan),
        Source::variable(c"LSAN_OPTIONS", Dialect::Lsan),
    ] {
        source.apply(&mut options, 0);
    }
    // A deadly signal is a crash with or without a report, and the report tells crashes apart.
    if fuzzer::is_present() || evidence::is_judged() {
        options.handle_signals = Options::DEFAULT.handle_signals;
    }
    // AFL++ sets these by itself, for the sake of ASan's speed.
    if fuzzer::is_afl() {
        (options.detect_leaks, options.detect_stack_use_after_return) = (None, None);
        options.malloc_context_size = Options::DEFAULT.malloc_context_size;
    }
    OPTIONS.set(options.with(Source::variable(OWN_VARIABLE, Dialect::Own).text()));
    if OPTIONS.help {
        let switches = asan::FUNCTION_SWITCHES.iter().map(|it| &it.0);
        warn(format_args!("these options are honoured; migrating.md tells of ASan's others"));
        HONOURED.iter().chain(switches).for_each(|name| warn(format_args!("    {name}")));
    }
}

/// For the emulator, which has neither redzones beyond the heap nor a pass to help it.
pub fn warn_of_unemulated() {
    let is_for_runtime = |name: &&str| {
        let starts = [
            "allocator_",
            "allow_user_p",
            "check_",
            "fast_",
            "intercept_",
            "leak_",
            "max_allocation",
            "replace_",
            "report_globals",
            "strict_",
            "detect_container",
            "detect_invalid_p",
            "detect_odr",
            "detect_stack",
        ];
        starts.iter().any(|start| name.starts_with(start))
    };
    let pairs = pairs(Source::variable(OWN_VARIABLE, Dialect::Own).text());
    let differs = |&(name, value): &(&str, &'static str)| {
        let mut alone = Options::DEFAULT;
        alone.assign(name, value, Dialect::Own).is_ok() && alone != Options::DEFAULT
    };
    for name in pairs.filter(differs).map(|(name, _)| name).filter(is_for_runtime) {
        warn(format_args!("ignoring `{name}`: it has no effect under emulation"));
    }
}
