//! The whole search for an uninitialised value, in processes that are forked before the real run.

use super::{fresh, sandbox, start, trace};
use crate::environment::path_in;
use crate::output::{fatal, warn};
use crate::report::{self, Origin, Use, suppressions};
use crate::sync::{Setting, is_single_threaded};
use crate::sys::{self, MASK_BYTES, call};
use crate::{fuzzer, unwind};
use core::ffi::c_int;
use core::sync::atomic::Ordering::Relaxed;
use libc::STDIN_FILENO;
use memrezz_abi::deep::{Check, Decision, Role};
use memrezz_abi::evidence::INPUT_VARIABLE;
use memrezz_rt_core::connection::silence_program;
use memrezz_rt_core::input::Offsets;
use memrezz_rt_core::report::{DIVERSION, Trace};
use memrezz_rt_core::{created_files, evidence};

/// A program that tosses a coin in each run passes all of these once in 65,000 times.
const CONFIRMATIONS: usize = 8;
/// For differences that prove to be chance, or are silenced.
const MOST_ATTEMPTS: usize = 16;

/// Its filling may send a probe into a loop that the real run never meets.
const PROBE_SECONDS: u64 = 10;

/// Where a probe has left the record, or has met an error.
#[derive(Clone)]
struct Stop {
    position: usize,
    objects: usize,
    found: Use,
}

#[derive(Default)]
struct Outcome {
    stop: Option<Stop>,
    origin: Option<Origin>,
    lacks_sandbox: bool,
}

static OUTCOME: Setting<*mut Outcome> = Setting::new(core::ptr::null_mut());

fn outcome() -> &'static mut Outcome {
    // SAFETY: the search has set it, and waits while a probe runs.
    unsafe { &mut **OUTCOME }
}

/// A new probe leaves the search with this, and goes on into the program.
struct IsProbe;

struct Prober<'a> {
    /// Undoes what a probe has done to the input and to open files.
    reset: &'a dyn Fn(),
    needs_sandbox: bool,
}

/// For a fuzzer's target, which is made to be run again and again. It allocates nothing, since the
/// heap's pages may be shared with the probes.
pub fn search(reset: &dyn Fn()) {
    Prober { reset, needs_sandbox: false }.search();
}

/// MemRezz's commands and scripts name their input. Any other program may have real work to do.
pub fn search_alone() {
    if !is_single_threaded() {
        return warn(format_args!("the check uninit is off, because start-up has made threads"));
    }
    let input = path_in(INPUT_VARIABLE).and_then(|path| Some((path, sys::read_file(path)?)));
    let (offsets, offset) = (Offsets::record(), call!(SYS_lseek, STDIN_FILENO, 0, libc::SEEK_CUR));
    let reset = &|| {
        if let Some((path, bytes)) = &input
            && let Some(file) = sys::open(path, libc::O_WRONLY | libc::O_CREAT | libc::O_TRUNC)
        {
            sys::write_all(file, bytes);
            sys::close(file);
        }
        offsets.rewind();
        call!(SYS_lseek, STDIN_FILENO, offset, libc::SEEK_SET);
    };
    Prober { reset, needs_sandbox: input.is_none() }.search();
}

impl Prober<'_> {
    fn search(&self) {
        if !trace::is_reserved() {
            return warn(format_args!("the check uninit is off for lack of address space"));
        }
        OUTCOME.set(fuzzer::shared_memory());
        // The program's handler must not hear of the probes.
        let (default, mut programs) = ([0usize; 4], [0usize; 4]);
        call!(SYS_rt_sigaction, libc::SIGCHLD, &raw const default, &raw mut programs, MASK_BYTES);
        let found = self.find();
        call!(SYS_rt_sigaction, libc::SIGCHLD, &raw const programs, 0, MASK_BYTES);
        match found {
            Ok(Some(found)) => report::uninitialized(found, outcome().origin.take()),
            Ok(None) if outcome().lacks_sandbox => {
                warn(format_args!("the check uninit is off, because the kernel refuses seccomp"))
            }
            Ok(None) | Err(IsProbe) => {}
        }
    }

    fn find(&self) -> Result<Option<Use>, IsProbe> {
        // The real run will meet an error that both fillings lead to.
        let mut last = self.run(Role::Record, 0)?.map(|error| error.position);
        for _ in 0..MOST_ATTEMPTS {
            let stop = self.run(Role::Compare, usize::MAX)?;
            let Some(stop) = stop.filter(|it| last.replace(it.position) != Some(it.position))
            else {
                break;
            };
            if !suppressions::silence(Check::Uninit, &stop.found.trace)
                && self.traces_back(&stop)?
            {
                return Ok(Some(stop.found));
            }
        }
        Ok(None)
    }

    /// Whether the filling of one object, and nothing else, makes the difference. If so, the last
    /// probe has left that object as the origin.
    fn traces_back(&self, stop: &Stop) -> Result<bool, IsProbe> {
        let is_same = |other: Stop| other.position == stop.position;
        let stops = |changed| Ok(self.run(Role::Compare, changed)?.is_some_and(is_same));
        self.run(Role::Control, 0)?;
        let (mut low, mut high) = (0, stop.objects);
        if !stops(high)? {
            return Ok(false);
        }
        while high - low > 1 {
            let middle = low.midpoint(high);
            *if stops(middle)? { &mut high } else { &mut low } = middle;
        }
        for _ in 0..CONFIRMATIONS {
            if stops(low)? || !stops(high)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn run(&self, role: Role, changed_objects: usize) -> Result<Option<Stop>, IsProbe> {
        // SAFETY: the memory is mapped, and what it held needs no dropping.
        unsafe { OUTCOME.write(Outcome::default()) };
        match real!(_Fork as fn() -> c_int)() {
            0 => return Err(self.become_probe(role, changed_objects)),
            ..0 => fatal(format_args!("the check uninit cannot fork")),
            id => _ = sys::retry(|| call!(SYS_wait4, id, 0, 0, 0)),
        }
        evidence::get().inspect(|evidence| evidence.is_in_harness.store(0, Relaxed));
        created_files::remove_all();
        (self.reset)();
        fuzzer::restart_clock(0);
        Ok(outcome().stop.take())
    }

    fn become_probe(&self, role: Role, changed_objects: usize) -> IsProbe {
        extern "C" fn at_exit(_: c_int, _: usize) {
            sys::exit(0)
        }
        call!(SYS_prctl, libc::PR_SET_PDEATHSIG, libc::SIGKILL);
        call!(SYS_prctl, libc::PR_SET_DUMPABLE, 0);
        call!(SYS_setrlimit, libc::RLIMIT_CPU, [PROBE_SECONDS; 2].as_ptr());
        if !self.needs_sandbox {
            silence_program();
        } else if !sandbox::enter() {
            outcome().lacks_sandbox = true;
            sys::exit(0);
        }
        sys::on_exit(at_exit, 0);
        report::depot::switch(false);
        suppressions::MAY_SYMBOLIZE.set(false);
        DIVERSION.set(Some(|trace| stop_at(None, trace)));
        trace::ON_END.set(Some(|used| match used {
            Some(_) => stop_at(used, unwind::here()),
            None => sys::exit(0),
        }));
        fresh::ON_LAST_CHANGED.set(Some(|origin| outcome().origin = Some(origin)));
        start::begin(role, 0, changed_objects);
        IsProbe
    }
}

fn stop_at(decision: Option<Decision>, trace: Trace) -> ! {
    let found = Use { decision, trace };
    outcome().stop = Some(Stop { position: trace::position(), objects: fresh::count(), found });
    sys::exit(0)
}
