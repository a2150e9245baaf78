//! The runtime's symbols that instrumented code uses, with their C signatures.

/// Every symbol here starts so.
pub const PREFIX: &str = "__memrezz_";

/// The section that holds all of the runtime's code.
pub const RUNTIME_SECTION: &str = "memrezz_text";

/// `void (Module *)`
pub const REGISTER_MODULE: &str = "__memrezz_register_module";
/// `void (Module *)`
pub const UNREGISTER_MODULE: &str = "__memrezz_unregister_module";
/// `uint8_t[MAX_MODULE_EDGES]`
pub const EDGE_SINK: &str = "__memrezz_edge_sink";
/// `uint64_t`: this process's token, with boundary 0.
pub const TOKEN: &str = "__memrezz_token";
/// A [`crate::shadow::Shadow`].
pub const SHADOW: &str = "__memrezz_shadow";
/// `uint8_t`: non-zero while a run logs accesses or comparisons.
pub const LOGGING: &str = "__memrezz_logging";
/// After the name of the copy of a function that logs.
pub const LOGGING_COPY_SUFFIX: &str = ".memrezz.logging";

/// `uint32_t`, defined weakly by each sanitized module: the allocator must know the sanitizer
/// before any constructor runs.
pub const SANITIZER: &str = "__memrezz_sanitizer";
/// Defined weakly by each module built with no sanitizer.
pub const UNSANITIZED: &str = "__memrezz_unsanitized";

/// Stands in for [`SANITIZER`] in a program whose instrumented code is all in libraries. The driver
/// makes it an element of [`SANITIZER_NUMBERS`].
pub const LINKED_SANITIZER: &str = "__memrezz_linked_sanitizer";
/// `uint32_t[]`: each sanitizer's number, at that index.
pub const SANITIZER_NUMBERS: &str = "__memrezz_sanitizer_numbers";
/// Defined by the link of a program that asks for `-fsanitize=address` or `leak`. Only its address
/// means anything, and that is not 0.
pub const CHECKS_LEAKS: &str = "__memrezz_checks_leaks";

/// `uint32_t (void *address, size_t size)`: whether the tree holds any of these bytes.
pub const SEARCH: &str = "__memrezz_search";
/// `void (void *address, uint32_t shape)`, preserving all registers: the inline check's slow path.
pub const SUSPECT: &str = "__memrezz_suspect";
/// `void (void *address, uint32_t shape)`: a whole check, out of line.
pub const CHECK: &str = "__memrezz_check";
/// `void (void *address, size_t size, uint32_t is_store)`
pub const CHECK_RANGE: &str = "__memrezz_check_range";

/// `uint8_t`: non-zero once the program has poisoned memory by itself.
pub const POISONING: &str = "__memrezz_poisoning";
/// `void (void *first, size_t size, void *second, size_t size)`: takes the tokens of that poison
/// out of these bytes, for one access.
pub const REVEAL: &str = "__memrezz_reveal";
/// `void (void)`: puts them back.
pub const CONCEAL: &str = "__memrezz_conceal";

/// `void (Header *)`: marks a frame's redzones in the shadow or the tree.
pub const GUARD_FRAME: &str = "__memrezz_guard_frame";
/// `void (Header *, size_t size)`: undoes that.
pub const UNGUARD_FRAME: &str = "__memrezz_unguard_frame";
/// `void (void *object, size_t size)`: forbids a stack object as its scope ends.
pub const END_SCOPE: &str = "__memrezz_end_scope";
/// `void (void *object, size_t size)`: undoes that, if it was done.
pub const BEGIN_SCOPE: &str = "__memrezz_begin_scope";
/// `void (void *object, size_t size, void *return_address)`
pub const GUARD_ALLOCA: &str = "__memrezz_guard_alloca";
/// `void (void *low, void *high)`: removes the redzones from stack that is being given back.
pub const RELEASE_STACK: &str = "__memrezz_release_stack";
/// `void (void)`: follows a `catch`, or a `setjmp` that has returned again.
pub const LANDED: &str = "__memrezz_landed";
/// `void (Header *)`: tells a logging run where stack objects are.
pub const ENTER_FRAME: &str = "__memrezz_enter_frame";

/// `void (void *address, uint32_t shape, uint32_t site)`
pub const CHECK_AND_LOG: &str = "__memrezz_check_and_log";
/// `void (void *address, size_t size, uint32_t site, uint32_t is_store)`
pub const LOG: &str = "__memrezz_log";
/// As [`LOG`], then `void *object, size_t object_size`, for an object that the compiler knows.
pub const LOG_WITHIN: &str = "__memrezz_log_within";
/// `void (uint64_t left, uint64_t right, uint32_t bytes)`
pub const LOG_COMPARISON: &str = "__memrezz_log_comparison";
/// `void (uint64_t value, const uint64_t *count_then_cases, uint32_t bytes)`
pub const LOG_SWITCH: &str = "__memrezz_log_switch";

/// `int (unsigned runs)`: `__AFL_LOOP`
pub const AFL_LOOP: &str = "__memrezz_afl_loop";
/// `void (void)`: `__AFL_INIT`
pub const AFL_INIT: &str = "__memrezz_afl_init";
/// Defined weakly by a module that calls [`AFL_LOOP`].
pub const USES_AFL_LOOP: &str = "__memrezz_uses_afl_loop";
/// Defined weakly by a module that calls [`AFL_INIT`].
pub const USES_AFL_INIT: &str = "__memrezz_uses_afl_init";
/// `unsigned char *`: `__AFL_FUZZ_TESTCASE_BUF`
pub const AFL_BUFFER: &str = "__memrezz_afl_buffer";
/// Defined weakly by a module that uses [`AFL_BUFFER`].
pub const USES_AFL_BUFFER: &str = "__memrezz_uses_afl_buffer";

/// An access's size and direction in one operand.
pub const fn shape(size: u32, is_store: bool) -> u32 {
    size << 1 | is_store as u32
}

/// The size and direction in a [`shape`].
pub const fn unpack_shape(shape: u32) -> (usize, bool) {
    ((shape >> 1) as usize, shape & 1 != 0)
}
