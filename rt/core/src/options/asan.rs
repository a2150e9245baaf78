//! The options of ASan and LSan that are no field of [`super::Options`].

/// Each turns off the checks of the library functions whose names hold one of these.
pub const FUNCTION_SWITCHES: [(&str, &[&str]); 16] = [
    ("check_printf", &["printf"]),
    ("intercept_intrin", &["memcpy", "memmove", "memset"]),
    ("intercept_memcmp", &["memcmp", "bcmp"]),
    ("intercept_memmem", &["memmem"]),
    ("intercept_send", &["send"]),
    ("intercept_stat", &["stat"]),
    ("intercept_strchr", &["strchr", "strrchr", "index"]),
    ("intercept_strcmp", &["strcmp", "strncmp"]),
    ("intercept_strlen", &["strlen", "strnlen"]),
    ("intercept_strndup", &["strndup"]),
    ("intercept_strpbrk", &["strpbrk"]),
    ("intercept_strspn", &["strspn", "strcspn"]),
    ("intercept_strstr", &["strstr", "strcasestr"]),
    ("intercept_strtok", &["strtok"]),
    ("replace_intrin", &["memcpy", "memmove", "memset"]),
    (
        "replace_str",
        &["strcat", "strncat", "strcpy", "strncpy", "strdup", "strtol", "atoi", "atol"],
    ),
];

/// With the only value that MemRezz can serve. Any other would change the verdict.
pub const FIXED: [(&str, i64); 13] = [
    ("detect_write_exec", 0),
    ("handle_ioctl", 0),
    ("mmap_limit_mb", 0),
    ("poison_heap", 1),
    ("poison_partial", 1),
    ("soft_rss_limit_mb", 0),
    ("start_deactivated", 0),
    ("use_globals", 1),
    ("use_ld_allocations", 1),
    ("use_registers", 1),
    ("use_root_regions", 1),
    ("use_stacks", 1),
    ("use_tls", 1),
];

/// The same, where another value would only ask for output that MemRezz does not give.
pub const LACKING: [(&str, i64); 11] = [
    ("atexit", 0),
    ("coverage", 0),
    ("heap_profile", 0),
    ("html_cov_report", 0),
    ("log_to_syslog", 0),
    ("poison_history_size", 0),
    ("print_module_map", 0),
    ("print_stats", 0),
    ("report_objects", 0),
    ("sleep_after_init", 0),
    ("sleep_before_init", 0),
];

/// These tune ASan's own machinery or the look of its reports. Each takes a number or a truth value.
#[rustfmt::skip]
pub const NEEDLESS: &[&str] = &[
    "allocator_release_to_os_interval_ms", "allow_addr2line", "can_use_proc_maps_statm", "check_malloc_usable_size",
    "clear_shadow_mmap_threshold", "cloak_sanitizer_signal_handlers", "compress_stack_depot", "debug",
    "decorate_proc_maps", "demangle", "detect_deadlocks", "detect_invalid_join", "disable_coredump",
    "dump_instruction_bytes", "dump_registers", "enable_symbolizer_markup", "fast_unwind_on_check",
    "fast_unwind_on_fatal", "free_fill_byte", "full_address_space", "intercept_tls_get_addr", "legacy_pthread_cond",
    "log_fallback_to_stderr", "log_pointers", "log_threads", "malloc_fill_byte", "max_free_fill_size", "max_leaks",
    "max_malloc_fill_size", "max_redzone", "max_uar_stack_size_log", "min_uar_stack_size_log",
    "no_huge_pages_for_shadow", "poison_array_cookie", "print_cmdline", "print_full_thread_history", "print_legend",
    "print_scariness", "print_suppressions", "protect_shadow_gap", "redzone", "resolution", "strip_env",
    "suppress_equal_pcs", "symbolize_inline_frames", "symbolize_vs_style", "thread_local_quarantine_size_kb",
    "thread_suspend_fail", "tries", "uar_noreserve", "unmap_shadow_on_exit", "use_madv_dontdump", "use_poisoned",
    "use_sigaltstack", "verbosity", "verify_asan_link_order", "verify_interceptors", "windows_hook_rtl_allocators",
];

/// The same, for those that take a text.
pub const NEEDLESS_TEXTS: [&str; 6] = [
    "color",
    "cov_8bit_counters_out",
    "cov_pcs_out",
    "coverage_dir",
    "sancov_path",
    "stack_trace_format",
];
