//! What each option means.

use super::{Dialect, Options, asan};
use core::ffi::c_int;
use core::str::FromStr;
use libc::{SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGTRAP};
use memrezz_abi::channel::HEAP_SIZES_GIB;
use memrezz_abi::deep::{Check, Checks};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Problem {
    Unknown,
    /// With what a good one is.
    BadValue(&'static str),
    /// It would change the verdict.
    Refused,
    Ignored,
}

#[derive(Clone, Copy)]
struct Value<'a>(&'a str);

impl<'a> Value<'a> {
    fn flag(self) -> Result<bool, Problem> {
        match self.0 {
            "1" | "true" | "yes" => Ok(true),
            "0" | "false" | "no" => Ok(false),
            _ => Err(Problem::BadValue("0 or 1")),
        }
    }

    fn number<T: FromStr>(self) -> Result<T, Problem> {
        self.0.parse().map_err(|_| Problem::BadValue("a whole number in its range"))
    }

    fn flag_or_number(self) -> Result<i64, Problem> {
        self.flag().map(i64::from).or_else(|_| self.number())
    }

    fn level(self) -> Result<u8, Problem> {
        match self.flag_or_number() {
            Ok(level @ 0..=2) => Ok(level as u8),
            _ => Err(Problem::BadValue("0, 1 or 2")),
        }
    }

    /// A negative size stands for the default.
    fn size(self, shift: u32) -> Result<Option<u32>, Problem> {
        Ok(u32::try_from(self.number::<i64>()? >> shift).ok())
    }

    fn text(self) -> Result<&'a str, Problem> {
        if self.0.is_empty() { Err(Problem::BadValue("some text")) } else { Ok(self.0) }
    }
}

macro_rules! table {
    ($options:ident, $value:ident, $dialect:ident; $($name:literal => $effect:expr,)*) => {
        pub const HONOURED: &[&str] = &[$($name),*];

        impl<'a> Options<'a> {
            pub(super) fn assign(&mut self, name: &str, text: &'a str, $dialect: Dialect) -> Result<(), Problem> {
                let ($options, $value) = (self, Value(text));
                match name {
                    $($name => $effect,)*
                    _ => return $options.assign_asans(name, $value),
                }
                Ok(())
            }
        }
    };
}

table! { o, value, dialect;
    "abort_on_error" => o.abort_on_error = value.flag()?,
    "alloc_dealloc_mismatch" => o.alloc_dealloc_mismatch = value.flag()?,
    "allocator_frees_and_returns_null_on_realloc_zero" => o.frees_on_realloc_zero = value.flag()?,
    "allocator_may_return_null" => o.allocator_may_return_null = value.flag()?,
    "allow_user_poisoning" => o.allow_user_poisoning = value.flag()?,
    "allow_user_segv_handler" => o.handle_caught_signals = (!value.flag()?).then_some(true),
    "check_initialization_order" => o.check_initialization_order = value.flag()?,
    "dedup_token_length" => o.dedup_token_length = value.number()?,
    "deep_checks" => o.deep_checks = Some(deep_checks(value)?),
    "detect_container_overflow" => o.detect_container_overflow = Some(value.flag()?),
    "detect_invalid_pointer_pairs" => o.detect_invalid_pointer_pairs = value.level()?,
    "detect_leaks" => o.detect_leaks = Some(value.flag()?),
    "detect_odr_violation" => o.detect_odr_violation = Some(value.level()?),
    "detect_stack_use_after_return" => o.detect_stack_use_after_return = Some(value.flag()?),
    "exitcode" => o.exitcode = value.number()?,
    "external_symbolizer_path" => (o.external_symbolizer_path, o.symbolize) = (value.0, o.symbolize && !value.0.is_empty()),
    "fast_unwind_on_malloc" => o.fast_unwind_on_malloc = value.flag()?,
    "fork_early" => o.fork_early = value.flag()?,
    "halt_on_error" => o.halt_on_error = value.flag()?,
    "handle_abort" => o.handle(if dialect == Dialect::Own { &[SIGABRT, SIGTRAP] } else { &[SIGABRT] }, value)?,
    "handle_caught_signals" => o.handle_caught_signals = Some(value.flag()?),
    "handle_segv" => o.handle(if dialect == Dialect::Own { &[SIGSEGV, SIGBUS, SIGFPE, SIGILL] } else { &[SIGSEGV] }, value)?,
    "handle_sigbus" => o.handle(&[SIGBUS], value)?,
    "handle_sigfpe" => o.handle(&[SIGFPE], value)?,
    "handle_sigill" => o.handle(&[SIGILL], value)?,
    "handle_sigtrap" => o.handle(&[SIGTRAP], value)?,
    "hard_rss_limit_mb" => o.malloc_limit_mb = value.number()?,
    "heap_size_gb" => o.heap_size_gb = Some(heap_size(value)?),
    "help" => o.help = value.flag()?,
    "keep_files" => o.keep_files = Some(value.flag()?),
    "leak_check_at_exit" => o.leak_check_at_exit = value.flag()?,
    "log_exe_name" => o.log_exe_name = value.flag()?,
    "log_path" => o.log_path = value.text()?,
    "log_suffix" => o.log_suffix = value.0,
    "malloc_call_limit_mb" => o.malloc_call_limit_mb = value.number()?,
    "malloc_context_size" => o.malloc_context_size = value.number()?,
    "malloc_limit_mb" => o.malloc_limit_mb = value.number()?,
    "max_allocation_size_mb" => o.max_allocation_size_mb = value.number()?,
    "new_delete_type_mismatch" => o.new_delete_type_mismatch = value.flag()?,
    "print_summary" => o.print_summary = value.flag()?,
    "quarantine_size" => o.quarantine_size_mb = value.size(20)?,
    "quarantine_size_mb" => o.quarantine_size_mb = value.size(0)?,
    "report_globals" => o.report_globals = value.level()? > 0,
    "report_name" => o.report_name = value.text()?,
    "shares_folder" => o.shares_folder = value.flag()?,
    "socket" => o.socket = value.flag()?,
    "sleep_before_dying" => o.sleep_before_dying = value.number()?,
    "strict_init_order" => o.strict_init_order = value.flag()?,
    "strict_memcmp" => o.strict_memcmp = value.flag()?,
    "strict_string_checks" => o.strict_string_checks = value.flag()?,
    "strip_path_prefix" => o.strip_path_prefix = value.0,
    "suppressions" => o.suppressions[dialect as usize] = value.0,
    "symbolize" => o.symbolize = value.flag()?,
    "use_unaligned" => o.use_unaligned = value.flag()?,
}

fn deep_checks(Value(list): Value) -> Result<Checks, Problem> {
    const _: () = assert!(Check::ALL.len() == 4, "the message names each");
    let wanted = "all, none, or some of bounds, return, containers and uninit, with +";
    Checks::parse(list).map_err(|_| Problem::BadValue(wanted))
}

fn heap_size(value: Value) -> Result<u32, Problem> {
    let size = value.number().ok().filter(|size| HEAP_SIZES_GIB.contains(size));
    size.ok_or(Problem::BadValue("1, 4, 8 or 16"))
}

/// Every name that has some meaning.
pub fn names() -> impl Iterator<Item = &'static str> {
    let limited = asan::FIXED.iter().chain(&asan::LACKING).map(|it| it.0);
    let plain = HONOURED.iter().chain(asan::NEEDLESS).chain(&asan::NEEDLESS_TEXTS).copied();
    plain.chain(limited).chain(asan::FUNCTION_SWITCHES.iter().map(|it| it.0))
}

impl Options<'_> {
    /// At level 2, the program cannot take the signals over.
    fn handle(&mut self, signals: &[c_int], value: Value) -> Result<(), Problem> {
        let level = value.level()?;
        signals.iter().for_each(|&signal| self.handle_signals[signal as usize] = Some(level > 0));
        self.handle_caught_signals = self.handle_caught_signals.or((level == 2).then_some(true));
        Ok(())
    }

    fn assign_asans(&mut self, name: &str, value: Value) -> Result<(), Problem> {
        if let Some(bit) = asan::FUNCTION_SWITCHES.iter().position(|it| it.0 == name) {
            let is_off = u32::from(!value.flag()?);
            self.unchecked_functions = self.unchecked_functions & !(1 << bit) | is_off << bit;
            return Ok(());
        }
        let limited = [(&asan::FIXED[..], Problem::Refused), (&asan::LACKING, Problem::Ignored)];
        for (list, problem) in limited {
            if let Some(&(_, only)) = list.iter().find(|it| it.0 == name) {
                return (value.flag_or_number()? == only).then_some(()).ok_or(problem);
            }
        }
        if asan::NEEDLESS.contains(&name) {
            return value.flag_or_number().map(drop);
        }
        asan::NEEDLESS_TEXTS.contains(&name).then_some(()).ok_or(Problem::Unknown)
    }
}
