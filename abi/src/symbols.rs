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
/// `uint8_t`: non-zero while a run logs, or makes deep checks. Functions then go on in their copies.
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

/// The same, for a link with `-fsanitize-recover=address`.
pub const RECOVERS: &str = "__memrezz_recovers";
/// `void (Module *)`: the initialisers of its globals are about to run.
pub const BEGIN_INITIALIZERS: &str = "__memrezz_begin_initializers";
/// `void (void)`: they have run.
pub const END_INITIALIZERS: &str = "__memrezz_end_initializers";
/// `uint8_t`: non-zero between the two, if the order of initialisation is checked.
pub const INITIALIZING: &str = "__memrezz_initializing";
/// `void (void *left, void *right)`: they are about to be ordered or subtracted.
pub const CHECK_POINTER_PAIR: &str = "__memrezz_check_pointer_pair";

/// `uint32_t (void *address, size_t size)`: whether the tree holds any of these bytes.
pub const SEARCH: &str = "__memrezz_search";
/// `void (void *address, uint32_t shape)`, preserving all registers: the inline check's slow path.
pub const SUSPECT: &str = "__memrezz_suspect";
/// The same function, for calls in C's convention. Unoptimised code has no registers to spare, and
/// the back end's quick path takes only these.
pub const SUSPECT_IN_C: &str = "__memrezz_suspect_in_c";
/// `void (void *address, uint32_t shape, void *base)`: a whole check, out of line, deep ones
/// included. `base` is the pointer that the access starts from, or null if that does not matter.
pub const CHECK: &str = "__memrezz_check";
/// `void (void *address, size_t size, uint32_t is_store)`
pub const CHECK_RANGE: &str = "__memrezz_check_range";
/// As [`CHECK_RANGE`], then `Global *, char *source`: reports an access that has left this global.
pub const LEFT_GLOBAL: &str = "__memrezz_left_global";

/// As [`CHECK_RANGE`], then `void *base`: only the deep checks.
pub const CHECK_DEEPLY: &str = "__memrezz_check_deeply";
/// As [`CHECK_RANGE`], then `void *end, Field *`: for an index into an array in a structure.
pub const CHECK_FIELD: &str = "__memrezz_check_field";
/// `void (void *pointer, void *base)`: `pointer` may lie before its object, and is no base then.
pub const MOVED_BACK: &str = "__memrezz_moved_back";
/// `void (uint64_t value, uint32_t decision)`, with a [`crate::deep::Decision`].
pub const DECIDE: &str = "__memrezz_decide";
/// `void (void *variable, size_t size, char *name)`: its life begins, and nothing has set it.
pub const FRESH: &str = "__memrezz_fresh";
/// `uint64_t (char *name)`: the same for a variable in a register. Returns its value.
pub const FRESH_WORD: &str = "__memrezz_fresh_word";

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
/// `Header *(void *stack, Layout *, void *return_address, uint32_t may_move)`: sets up the frame of
/// a function's copy, in the room at `stack` or where it will outlive the call.
pub const OPEN_FRAME: &str = "__memrezz_open_frame";
/// `void (Header *)`: takes it down.
pub const CLOSE_FRAME: &str = "__memrezz_close_frame";
/// `void (Header *)`: tells a logging run where stack objects are.
pub const ENTER_FRAME: &str = "__memrezz_enter_frame";

/// As [`CHECK`], with a [`sited`] shape.
pub const CHECK_AND_LOG: &str = "__memrezz_check_and_log";
/// `void (void *address, uint64_t sited_shape, size_t size)`: the shape gives only the direction.
pub const LOG: &str = "__memrezz_log";
/// As [`LOG`], then `void *object, size_t object_size`, for an object that the compiler knows.
pub const LOG_WITHIN: &str = "__memrezz_log_within";
/// `void (size_t unused, uint64_t sited_shape)`: the call that follows is a site, and fills a buffer.
pub const LOG_FILL: &str = "__memrezz_log_fill";
/// `void (size_t size, uint64_t sited_shape)`: the call that follows allocates this much.
pub const LOG_ALLOCATION: &str = "__memrezz_log_allocation";
/// `void (uint64_t left, uint64_t right, uint64_t sited_shape)`, with a [`crate::comparison::shape`] and a site or 0.
/// The operands' bits beyond their width may hold anything.
pub const LOG_COMPARISON: &str = "__memrezz_log_comparison";
/// `void (uint64_t value, const uint64_t *count_then_cases, uint64_t sited_shape)`
pub const LOG_SWITCH: &str = "__memrezz_log_switch";
/// The sites of the comparisons that find their operands equal in this run, each as a `u32` in its
/// [`crate::comparison::bypass_slot`].
pub const BYPASSED: &str = "__memrezz_bypassed";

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

/// `void (void)`: `__AFL_LEAK_CHECK`
pub const AFL_LEAK_CHECK: &str = "__memrezz_afl_leak_check";
/// Defined weakly by a module that calls [`AFL_LEAK_CHECK`].
pub const USES_AFL_LEAK_CHECK: &str = "__memrezz_uses_afl_leak_check";

/// An access's size and direction in one operand.
pub const fn shape(size: u32, is_store: bool) -> u32 {
    size << 1 | is_store as u32
}

/// A shape and a site in one operand. Each argument makes the copies take longer to compile.
pub const fn sited(shape: u32, site: u32) -> u64 {
    (shape as u64) << 32 | site as u64
}

/// The shape and the site in a [`sited`] shape.
pub const fn unpack_sited(sited: u64) -> (u32, u32) {
    ((sited >> 32) as u32, sited as u32)
}

/// The size and direction in a [`shape`].
pub const fn unpack_shape(shape: u32) -> (usize, bool) {
    ((shape >> 1) as usize, shape & 1 != 0)
}

/// A symbolizer's name for a function, without what a copy or thin LTO has added to it.
pub fn source_name(name: &str) -> &str {
    let end = [".llvm.", LOGGING_COPY_SUFFIX].iter().filter_map(|suffix| name.find(suffix)).min();
    name[..end.unwrap_or(name.len())].trim_end_matches(" (").trim()
}
