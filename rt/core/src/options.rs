//! `MEMREZZ_OPTIONS`.

use crate::environment::variable;
use crate::output::{fatal, warn};
use crate::sync::Setting;
use memrezz_abi::channel::HEAP_SIZES_GIB;
use memrezz_abi::deep::Checks;

const QUARANTINE_MEGABYTES: u32 = 128;
/// A campaign's quarantine need span only one run, and a smaller one stays in the cache.
const CAMPAIGN_QUARANTINE_MEGABYTES: u32 = 16;

pub static OPTIONS: Setting<Options> = Setting::new(Options::DEFAULT);

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Options<'a> {
    pub abort_on_error: bool,
    pub alloc_dealloc_mismatch: bool,
    /// The default depends on whether a fuzzer runs the program.
    pub deep_checks: Option<Checks>,
    /// The default depends on how the program was linked.
    pub detect_leaks: Option<bool>,
    pub exitcode: u8,
    pub external_symbolizer_path: &'a str,
    pub fork_early: bool,
    pub handle_abort: bool,
    /// The default depends on whether a fuzzer runs the program.
    pub handle_caught_signals: Option<bool>,
    pub handle_segv: bool,
    /// For `min-shadow`.
    pub heap_size_gb: Option<u32>,
    /// The default depends on whether a fuzzer runs the program.
    pub keep_files: Option<bool>,
    pub log_path: &'a str,
    pub malloc_context_size: usize,
    /// 0 for no limit.
    pub malloc_limit_mb: u32,
    pub new_delete_type_mismatch: bool,
    /// The default depends on whether a fuzzer runs the program.
    pub quarantine_size_mb: Option<u32>,
    pub report_name: &'a str,
    /// Whether other instances run the program in the same working folder.
    pub shares_folder: bool,
    pub suppressions: &'a str,
    pub symbolize: bool,
}

#[derive(Debug, PartialEq)]
pub enum Problem<'a> {
    Unknown { name: &'a str },
    BadValue { name: &'a str, value: &'a str },
}

impl<'a> Options<'a> {
    pub const DEFAULT: Self = Self {
        abort_on_error: false,
        alloc_dealloc_mismatch: true,
        deep_checks: None,
        detect_leaks: None,
        exitcode: 1,
        external_symbolizer_path: "",
        fork_early: false,
        handle_abort: false,
        handle_caught_signals: None,
        handle_segv: true,
        heap_size_gb: None,
        keep_files: None,
        log_path: "stderr",
        malloc_context_size: 30,
        malloc_limit_mb: 0,
        new_delete_type_mismatch: true,
        quarantine_size_mb: None,
        report_name: "MemRezz",
        shares_folder: false,
        suppressions: "",
        symbolize: true,
    };

    pub fn parse(text: &'a str, mut complain: impl FnMut(Problem<'a>)) -> Self {
        let mut options = Self::DEFAULT;
        let mut quote = None;
        let is_separator = |character: char| {
            match quote {
                None if matches!(character, '"' | '\'') => quote = Some(character),
                Some(open) if open == character => quote = None,
                _ => {}
            }
            quote.is_none() && (matches!(character, ':' | ',') || character.is_ascii_whitespace())
        };
        for pair in text.split(is_separator).filter(|pair| !pair.is_empty()) {
            let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
            if let Err(problem) = options.assign(name, value.trim_matches(['"', '\''])) {
                complain(problem);
            }
        }
        options
    }

    /// The bytes that a run may hold allocated.
    pub fn memory_limit(&self) -> usize {
        if self.malloc_limit_mb == 0 { usize::MAX } else { (self.malloc_limit_mb as usize) << 20 }
    }

    pub fn quarantine_megabytes(&self, is_fuzzed: bool) -> u32 {
        let default = if is_fuzzed { CAMPAIGN_QUARANTINE_MEGABYTES } else { QUARANTINE_MEGABYTES };
        self.quarantine_size_mb.unwrap_or(default)
    }

    fn assign(&mut self, name: &'a str, value: &'a str) -> Result<(), Problem<'a>> {
        let bad = || Problem::BadValue { name, value };
        let flag = || match value {
            "1" | "true" | "yes" => Ok(true),
            "0" | "false" | "no" => Ok(false),
            _ => Err(bad()),
        };
        let text = || if value.is_empty() { Err(bad()) } else { Ok(value) };
        match name {
            "abort_on_error" => self.abort_on_error = flag()?,
            "alloc_dealloc_mismatch" => self.alloc_dealloc_mismatch = flag()?,
            "deep_checks" => self.deep_checks = Some(Checks::parse(value).map_err(|_| bad())?),
            "detect_leaks" => self.detect_leaks = Some(flag()?),
            "exitcode" => self.exitcode = value.parse().map_err(|_| bad())?,
            "external_symbolizer_path" => self.external_symbolizer_path = text()?,
            "fork_early" => self.fork_early = flag()?,
            "handle_abort" => self.handle_abort = flag()?,
            "handle_caught_signals" => self.handle_caught_signals = Some(flag()?),
            "handle_segv" => self.handle_segv = flag()?,
            "heap_size_gb" => {
                let size = value.parse().ok().filter(|size| HEAP_SIZES_GIB.contains(size));
                self.heap_size_gb = Some(size.ok_or_else(bad)?);
            }
            "keep_files" => self.keep_files = Some(flag()?),
            "log_path" => self.log_path = text()?,
            "malloc_context_size" => self.malloc_context_size = value.parse().map_err(|_| bad())?,
            "malloc_limit_mb" => self.malloc_limit_mb = value.parse().map_err(|_| bad())?,
            "new_delete_type_mismatch" => self.new_delete_type_mismatch = flag()?,
            "quarantine_size_mb" => {
                self.quarantine_size_mb = Some(value.parse().map_err(|_| bad())?)
            }
            "report_name" => self.report_name = text()?,
            "shares_folder" => self.shares_folder = flag()?,
            "suppressions" => self.suppressions = text()?,
            "symbolize" => self.symbolize = flag()?,
            // Always so; accepted because it stands in most ASan set-ups.
            "allocator_may_return_null" if flag()? => {}
            _ => return Err(Problem::Unknown { name }),
        }
        Ok(())
    }
}

pub(crate) fn read() {
    let Ok(text) = str::from_utf8(variable(c"MEMREZZ_OPTIONS").unwrap_or_default()) else {
        fatal(format_args!("MEMREZZ_OPTIONS is not valid UTF-8"));
    };
    OPTIONS.set(Options::parse(text, |problem| match problem {
        Problem::Unknown { name } => {
            warn(format_args!("ignoring the unknown option `{name}` in MEMREZZ_OPTIONS"))
        }
        Problem::BadValue { name, value } => {
            fatal(format_args!("`{value}` is not a value for `{name}` in MEMREZZ_OPTIONS"))
        }
    }));
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> (Options<'_>, Vec<Problem<'_>>) {
        let mut problems = Vec::new();
        (Options::parse(text, |problem| problems.push(problem)), problems)
    }

    #[test]
    fn pairs_are_split_at_colons_and_commas_but_not_inside_quotes() {
        let (options, problems) =
            parse("symbolize=0:exitcode=7,,log_path='/a b:c' detect_leaks=true");
        let expected = Options {
            symbolize: false,
            exitcode: 7,
            log_path: "/a b:c",
            detect_leaks: Some(true),
            ..Options::DEFAULT
        };
        assert_eq!((options, problems), (expected, vec![]));
    }

    #[test]
    fn each_problem_is_named_and_changes_nothing() {
        let (options, problems) = parse("symbolise=0:exitcode=300:detect_leaks");
        assert_eq!(options, Options::DEFAULT);
        assert_eq!(
            problems,
            [
                Problem::Unknown { name: "symbolise" },
                Problem::BadValue { name: "exitcode", value: "300" },
                Problem::BadValue { name: "detect_leaks", value: "" },
            ]
        );
    }
}
