//! The options of a run, from `MEMREZZ_OPTIONS` and from wherever ASan and LSan take theirs.

mod asan;
mod parse;
mod sources;
mod table;

pub use sources::{read_own, read_with_asans, warn_of_unemulated};

use crate::sync::Setting;
use core::ffi::c_int;
use memrezz_abi::deep::Checks;

const QUARANTINE_MEGABYTES: u32 = 128;
/// A campaign's quarantine need span only one run, and a smaller one stays in the cache.
const CAMPAIGN_QUARANTINE_MEGABYTES: u32 = 16;
/// The deadly signals all have lower numbers.
pub const SIGNALS: usize = 12;

pub static OPTIONS: Setting<Options> = Setting::new(Options::DEFAULT);

/// Whose options a text holds.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Dialect {
    Own,
    Asan,
    Lsan,
}

/// The default of an `Option` depends on how the program was linked, or on what runs it. A limit
/// of 0 is none.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Options<'a> {
    pub abort_on_error: bool,
    pub alloc_dealloc_mismatch: bool,
    pub allocator_may_return_null: bool,
    pub allow_user_poisoning: bool,
    pub check_initialization_order: bool,
    pub dedup_token_length: usize,
    pub deep_checks: Option<Checks>,
    pub detect_container_overflow: Option<bool>,
    pub detect_invalid_pointer_pairs: u8,
    pub detect_leaks: Option<bool>,
    pub detect_odr_violation: Option<u8>,
    pub detect_stack_use_after_return: Option<bool>,
    pub exitcode: u8,
    pub external_symbolizer_path: &'a str,
    pub fast_unwind_on_malloc: bool,
    pub fork_early: bool,
    pub frees_on_realloc_zero: bool,
    pub halt_on_error: bool,
    pub handle_caught_signals: Option<bool>,
    /// By number.
    handle_signals: [Option<bool>; SIGNALS],
    /// For `min-shadow`.
    pub heap_size_gb: Option<u32>,
    help: bool,
    pub keep_files: Option<bool>,
    pub leak_check_at_exit: bool,
    pub log_exe_name: bool,
    pub log_path: &'a str,
    pub log_suffix: &'a str,
    pub malloc_call_limit_mb: u32,
    pub malloc_context_size: usize,
    pub malloc_limit_mb: u32,
    pub max_allocation_size_mb: u32,
    pub new_delete_type_mismatch: bool,
    pub print_summary: bool,
    pub quarantine_size_mb: Option<u32>,
    pub report_globals: bool,
    pub report_name: &'a str,
    /// Whether other instances run the program in the same working folder.
    pub shares_folder: bool,
    pub sleep_before_dying: u32,
    /// Whether the input arrives at a socket of the program.
    pub socket: bool,
    pub strict_init_order: bool,
    pub strict_memcmp: bool,
    pub strict_string_checks: bool,
    pub strip_path_prefix: &'a str,
    /// A file for each dialect.
    pub suppressions: [&'a str; 3],
    pub symbolize: bool,
    /// A bit for each of [`asan::FUNCTION_SWITCHES`] that is off.
    unchecked_functions: u32,
    pub use_unaligned: bool,
}

impl Options<'_> {
    pub const DEFAULT: Self = Self {
        abort_on_error: false,
        alloc_dealloc_mismatch: true,
        allocator_may_return_null: true,
        allow_user_poisoning: true,
        check_initialization_order: false,
        dedup_token_length: 0,
        deep_checks: None,
        detect_container_overflow: None,
        detect_invalid_pointer_pairs: 0,
        detect_leaks: None,
        detect_odr_violation: None,
        detect_stack_use_after_return: None,
        exitcode: 1,
        external_symbolizer_path: "",
        fast_unwind_on_malloc: true,
        fork_early: false,
        frees_on_realloc_zero: true,
        halt_on_error: true,
        handle_caught_signals: None,
        handle_signals: [None; _],
        heap_size_gb: None,
        help: false,
        keep_files: None,
        leak_check_at_exit: true,
        log_exe_name: false,
        log_path: "stderr",
        log_suffix: "",
        malloc_call_limit_mb: 0,
        malloc_context_size: 30,
        malloc_limit_mb: 0,
        max_allocation_size_mb: 0,
        new_delete_type_mismatch: true,
        print_summary: true,
        quarantine_size_mb: None,
        report_globals: true,
        report_name: "MemRezz",
        shares_folder: false,
        socket: false,
        sleep_before_dying: 0,
        strict_init_order: false,
        strict_memcmp: true,
        strict_string_checks: false,
        strip_path_prefix: "",
        suppressions: [""; _],
        symbolize: true,
        unchecked_functions: 0,
        use_unaligned: false,
    };

    /// The bytes that a run may hold allocated.
    pub fn memory_limit(&self) -> usize {
        limit_in_bytes(self.malloc_limit_mb)
    }

    pub fn quarantine_megabytes(&self, is_fuzzed: bool) -> u32 {
        let default = if is_fuzzed { CAMPAIGN_QUARANTINE_MEGABYTES } else { QUARANTINE_MEGABYTES };
        self.quarantine_size_mb.unwrap_or(default)
    }

    /// Whether a report is asked for, or declined, for this signal.
    pub fn handles(&self, signal: c_int) -> Option<bool> {
        *self.handle_signals.get(signal as usize)?
    }

    /// Whether errors in this function of the C library count.
    pub fn checks_function(&self, name: &str) -> bool {
        asan::FUNCTION_SWITCHES.iter().enumerate().all(|(bit, (_, parts))| {
            self.unchecked_functions & 1 << bit == 0 || !parts.iter().any(|it| name.contains(it))
        })
    }
}

pub fn limit_in_bytes(megabytes: u32) -> usize {
    if megabytes == 0 { usize::MAX } else { (megabytes as usize) << 20 }
}
