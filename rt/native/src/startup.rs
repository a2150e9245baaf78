//! What happens before `main`.

use crate::heap::{self, POOL};
use crate::options::{self, OPTIONS};
use crate::sync::Setting;
use crate::sys::{c_string, peek};
use crate::{check, leaks, linkage, metadata, modules, report, server, threads};
use core::ffi::{CStr, c_char, c_int};
use memrezz_abi::channel::HEAP_SIZES_GIB;
use memrezz_abi::evidence::EVIDENCE_VARIABLE;
use memrezz_rt_core::evidence;

const LARGEST_HEAP_GIB: u32 = HEAP_SIZES_GIB[HEAP_SIZES_GIB.len() - 1];

pub type Strings = *const *const c_char;
type Main = extern "C" fn(c_int, Strings, Strings) -> c_int;

pub static ARGUMENTS: Setting<Strings> = Setting::new(core::ptr::null());
static ENVIRONMENT: Setting<Strings> = Setting::new(core::ptr::null());
static HAS_HEAP: Setting<bool> = Setting::new(false);
/// Whether the fuzzer would start the program again with a larger heap.
static HEAP_CAN_GROW: Setting<bool> = Setting::new(false);
static MAIN: Setting<Option<Main>> = Setting::new(None);

/// The dynamic loader may allocate before any initializer runs.
#[inline]
pub fn ensure_heap() {
    if !*HAS_HEAP {
        HAS_HEAP.set(true);
        if !metadata::initialize() {
            report::fatal(format_args!(
                "cannot reserve address space for the heap; raise `ulimit -v`"
            ));
        }
    }
}

/// The size for a compact heap. Where nobody would try the next, that is the largest.
pub fn choose_heap_gib() -> u32 {
    let asked = if ENVIRONMENT.is_null() { None } else { server::heap_gib() };
    let least = asked.max(OPTIONS.heap_size_gb).unwrap_or(LARGEST_HEAP_GIB);
    let size = HEAP_SIZES_GIB.into_iter().find(|&size| size >= least).unwrap_or(LARGEST_HEAP_GIB);
    HEAP_CAN_GROW.set(asked.is_some() && size < LARGEST_HEAP_GIB);
    size
}

pub fn has_larger_heap_for(span: usize) -> bool {
    *HEAP_CAN_GROW && span <= (LARGEST_HEAP_GIB as usize) << 30
}

pub fn program_name() -> &'static CStr {
    (!ARGUMENTS.is_null()).then(|| strings(*ARGUMENTS).next()).flatten().unwrap_or_default()
}

pub fn strings(list: Strings) -> impl Iterator<Item = &'static CStr> {
    let pointers = (list as usize..).step_by(size_of::<usize>()).map(peek::<*const c_char>);
    pointers.take_while(|string| !string.is_null()).map(c_string)
}

/// A variable as the process was given it; `getenv` does not work this early.
pub fn variable(name: &CStr) -> Option<&'static [u8]> {
    strings(*ENVIRONMENT)
        .find_map(|entry| entry.to_bytes().strip_prefix(name.to_bytes())?.strip_prefix(b"="))
}

pub fn path_in(name: &CStr) -> Option<&'static CStr> {
    variable(name).filter(|path| !path.is_empty()).map(|path| c_string(path.as_ptr().cast()))
}

/// Runs before the constructors of the program and of its libraries.
extern "C" fn initialize(_: c_int, arguments: Strings, environment: Strings) {
    ARGUMENTS.set(arguments);
    ENVIRONMENT.set(environment);
    path_in(EVIDENCE_VARIABLE).inspect(|path| evidence::attach(path));
    options::read(variable(c"MEMREZZ_OPTIONS").unwrap_or_default());
    ensure_heap();
    check::choose_register_saving();
    threads::initialize(arguments as usize);
    let is_fuzzed = server::is_wanted();
    POOL.lock().set_quarantine_megabytes(OPTIONS.quarantine_megabytes(is_fuzzed));
    if !is_fuzzed {
        heap::space::dump_used();
    }
    linkage::find_originals();
    heap::notice_replacements();
    report::handle_signals(is_fuzzed);
    __register_atfork(before_fork, after_fork, after_fork, 0);
    if is_fuzzed {
        server::end_snapshot_runs_at_exit();
    }
    leaks::initialize(server::is_under_afl());
    // A campaign gets the stacks of allocations by replaying the input.
    if !is_fuzzed || leaks::is_wanted() {
        report::depot::enable();
    }
    server::before_libraries(arguments, environment);
}

unsafe extern "C" {
    /// `pthread_atfork` itself needs the start files, which a program may leave out.
    safe fn __register_atfork(
        before: extern "C" fn(),
        in_parent: extern "C" fn(),
        in_child: extern "C" fn(),
        module: usize,
    ) -> c_int;
}

extern "C" fn before_fork() {
    modules::NEWEST.acquire();
    check::poison::PAGES.acquire();
    report::depot::DEPOT.acquire();
    POOL.acquire();
    heap::recycled::make_private();
}

extern "C" fn after_fork() {
    POOL.release();
    report::depot::DEPOT.release();
    check::poison::PAGES.release();
    modules::NEWEST.release();
}

#[cfg(not(test))]
#[used]
#[unsafe(link_section = ".preinit_array")]
static INITIALIZE: extern "C" fn(c_int, Strings, Strings) = initialize;

/// After the modules have registered, and before the program's own constructors.
#[cfg(not(test))]
#[used]
#[unsafe(link_section = ".init_array.00002")]
static BEFORE_CONSTRUCTORS: extern "C" fn() = server::before_constructors;

pub fn main_address() -> usize {
    MAIN.map_or(0, |main| main as usize)
}

extern "C" fn enter_main(count: c_int, arguments: Strings, environment: Strings) -> c_int {
    let Some(main) = *MAIN else { unreachable!("set before the C library calls this") };
    server::before_main();
    main(count, arguments, environment)
}

export! {
    /// The one hook between the last constructor and `main`.
    fn __libc_start_main(main: Main, count: c_int, arguments: Strings, init: usize, fini: usize, loader_fini: usize, stack: usize) -> c_int {
        MAIN.set(Some(main));
        let start = real!(__libc_start_main as fn(Main, c_int, Strings, usize, usize, usize, usize) -> c_int);
        start(enter_main, count, arguments, init, fini, loader_fini, stack)
    }
}
