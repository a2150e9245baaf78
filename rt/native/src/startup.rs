//! What happens before `main`.

use crate::environment::{Strings, strings};
use crate::heap::{self, POOL};
use crate::options::{self, OPTIONS};
use crate::program::{self, Invocation, MAIN, Main};
use crate::{
    check, deep, fuzzer, harness, hooks, leaks, libc_checks, linkage, metadata, modules, output,
    poison, readable, report, server, socket, threads,
};
use core::ffi::c_int;
use memrezz_rt_core::heap::space;

/// Runs before the constructors of the program and of its libraries.
extern "C" fn initialize(_: c_int, arguments: Strings, environment: Strings) {
    program::NAME.set(strings(arguments).next().unwrap_or_default());
    memrezz_rt_core::initialize(environment, true);
    metadata::ensure_heap();
    check::entry::choose_register_saving();
    threads::initialize(arguments as usize);
    readable::initialize(arguments);
    linkage::find_originals();
    read_asans_options();
    let is_fuzzed = fuzzer::is_present();
    POOL.lock().set_quarantine_megabytes(OPTIONS.quarantine_megabytes(is_fuzzed));
    report::suppressions::read();
    hooks::notice_heap_hooks();
    libc_checks::notice_strictness();
    heap::new::notice_replacements();
    report::signals::install();
    __register_atfork(before_fork, after_fork, in_child, 0);
    if is_fuzzed {
        server::end_snapshot_runs_at_exit();
    } else {
        space::dump_used();
    }
    deep::initialize();
    leaks::initialize();
    // A campaign gets the stacks of allocations by replaying the input.
    if !is_fuzzed || leaks::is_wanted() {
        report::depot::enable();
    }
    harness::exits::watch();
    if is_fuzzed || program::engine() != 0 {
        Invocation::remember(arguments, environment);
    }
    if !is_fuzzed {
        harness::replay::take_standard_input();
    }
    if OPTIONS.socket {
        socket::enable();
    }
    if is_fuzzed {
        harness::extra_counters::place();
        server::before_libraries();
    }
}

/// The program's hooks are instrumented, so the checks must work by now.
fn read_asans_options() {
    options::read_with_asans(hooks::default_options());
    if !OPTIONS.halt_on_error && weak_symbol!("__memrezz_recovers") != 0 {
        output::fatal(format_args!(
            "cannot honour `halt_on_error=0`: a run ends at its first error, even with -fsanitize-recover; remove it"
        ));
    }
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
    // A server needs the locks.
    server::late::start_before(libc::SYS_fork as u32);
    socket::share_with_children();
    modules::NEWEST.acquire();
    poison::PAGES.acquire();
    report::depot::DEPOT.acquire();
    POOL.acquire();
    heap::recycled::make_private();
}

extern "C" fn in_child() {
    deep::uninit::trace::stop();
    after_fork();
}

extern "C" fn after_fork() {
    POOL.release();
    report::depot::DEPOT.release();
    poison::PAGES.release();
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

extern "C" fn enter_main(count: c_int, arguments: Strings, environment: Strings) -> c_int {
    let Some(main) = *MAIN else { unreachable!("set before the C library calls this") };
    if !harness::starts_server_itself() {
        harness::start_server();
    }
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
