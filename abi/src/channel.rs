//! The memory and the two pipes between the fuzzer and one target.
//!
//! The target speaks AFL++'s fork-server protocol on [`CONTROL_FD`] and [`STATUS_FD`]. When it also
//! finds [`CHANNEL_VARIABLE`] in its environment, it maps a [`Channel`] from [`CHANNEL_FD`] and a
//! [`crate::seen::SeenFeatures`] from [`SEEN_FD`], and the protocol becomes:
//!
//! 1. The fuzzer fills in [`Setup`] and starts the target, which fills in [`Hello`] and writes four
//!    bytes to the status pipe.
//! 2. The fuzzer fills in [`Request`], with a batch of inputs, and writes four bytes to the control
//!    pipe. A batch pays for one hand-over, however many runs it holds.
//! 3. The target runs the inputs in order and fills in their [`Slot`]s. It then writes four bytes:
//!    0 if it finished the batch, else a wait status for the run [`Progress::current`], whose
//!    worker died or whose [`crate::evidence`] shows a failure. Later inputs were not run; another request can ask for them.
//!
//! To end a run that takes too long, the fuzzer kills one of [`Progress::workers`] and reads the status.
//! If the batch ended just before, that status is 0; the next request then gets a new worker.
//! When the control pipe closes, the target kills its worker and exits.
//!
//! Further servers may be started on the same channel, each with its own pipes and its own [`start`].
//! Only one has a request at a time.
//!
//! Every field is valid with any bits, because a faulty target can write anything here.

use crate::comparison::{Comparison, MAX_COMPARISONS, SiteSet};
use crate::distance::{Distances, MAX_DISTANCES};
use crate::feature::Feature;
use crate::signal::Signals;
use crate::sites::ModuleRange;
use core::sync::atomic::{AtomicU32, AtomicU64};

pub const CONTROL_FD: i32 = 198;
pub const STATUS_FD: i32 = 199;
pub const CHANNEL_FD: i32 = 196;
pub const SEEN_FD: i32 = 197;

/// Its presence in a file also shows that the file holds the runtime.
pub const CHANNEL_VARIABLE: &core::ffi::CStr = c"__MEMREZZ_CHANNEL";

/// Keeps the wait status of a failed run from being 0.
pub const FAILED: i32 = 1 << 16;

pub const MAX_EDGES: usize = 1 << 23;
pub const MAX_ELEMENTS: usize = 1 << 20;
pub const MAX_BATCH: usize = 256;
/// How many frames outside the C library a crash's key covers.
pub const KEY_FRAMES: usize = 3;
/// The limit for one input, and for all the inputs of a batch together.
pub const MAX_INPUT_BYTES: usize = 1 << 26;
pub const MAX_FEATURES: usize = 1 << 16;
pub const MAX_DICTIONARY_BYTES: usize = 1 << 16;
pub const MAX_BYPASSED: usize = 16;
pub const MAX_HINTS: usize = 256;
pub const MAX_HINT_BYTES: usize = 64;
pub const MAX_MODULES: usize = 1 << 14;
pub const MAX_PATH_BYTES: usize = 4096;
/// The heap sizes that one `min-shadow` build can start with.
pub const HEAP_SIZES_GIB: [u32; 4] = [1, 4, 8, 16];

/// Pages that are never touched cost nothing, so the limits are generous.
#[repr(C, align(4096))]
pub struct Channel {
    pub counters: [u8; MAX_EDGES],
    /// Runs set the byte of each element that they load from an automaton's tables.
    pub elements: [u8; MAX_ELEMENTS],
    pub progress: Progress,
    pub request: Request,
    pub slots: [Slot; MAX_BATCH],
    pub setup: Setup,
    pub hello: Hello,
    pub late_start: LateStart,
    /// Filled by a run with [`flags::INSPECT`] and a `LOG_` flag, without duplicates as far as a
    /// small cache can tell. A record appears with the run's best value.
    pub features: List<Feature, MAX_FEATURES>,
    /// Filled, in the order they happen, by a run with [`flags::LOG_COMPARISONS`]. Their operands are
    /// unequal, and may have come from the input. See also [`flags::LOG_STRINGS`].
    pub comparisons: List<Comparison, MAX_COMPARISONS>,
    /// Set by the fuzzer, for a run with [`flags::COUNT_STEPS`]. Each access and comparison takes
    /// one, and the run exits when there is none left.
    pub steps_left: AtomicU64,
    /// Filled by the fuzzer, for requests with [`flags::WATCH`].
    pub watched: SiteSet,
    /// The same, for [`flags::BYPASS`].
    pub bypassed: List<u32, MAX_BYPASSED>,
    /// Filled by a run with [`flags::LOG_DISTANCES`].
    pub distances: List<Distances, MAX_DISTANCES>,
    /// Filled by the fuzzer, for requests with [`flags::MUTATE`].
    pub hints: List<Hint, MAX_HINTS>,
    /// The runtime's own record of where modules count, which all its servers must agree on.
    pub placements: [u64; 1 << 16],
    pub inputs: [u8; MAX_INPUT_BYTES],
}

/// How the target gets a clean process for each run.
pub mod executor {
    /// A new process for each run.
    pub const FORK: u32 = 0;
    /// One process, restored in place. A run that does what cannot be undone is begun again in a
    /// forked process, and counted in [`super::Progress::escapes`].
    pub const SNAPSHOT: u32 = 1;
    /// One process, not restored. Without [`super::Hello::can_persist`] it is `FORK`.
    pub const PERSISTENT: u32 = 2;
}

/// Where a server suspends the program.
pub mod start {
    /// Before `main`, or where the program says. Only this server fills in [`super::Hello`].
    pub const USUAL: u32 = 0;
    /// At the first touch of the input, or at an earlier call that runs could not share.
    pub const LATE: u32 = 1;
    /// The same, for runs that log. The functions that are under way must be in their logging copies.
    pub const LATE_LOGGING: u32 = 2;
    pub const COUNT: usize = 3;
}

/// What a server says of its late start, when it greets.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct LateStart {
    /// Since `main` began.
    pub nanoseconds: u64,
    /// The system call that it stopped before, or [`AT_INPUT`].
    pub obstacle: u32,
}

pub const AT_INPUT: u32 = u32::MAX;

/// How the target hands an input to the program. A harness always gets it from memory.
pub mod delivery {
    /// It rewrites and rewinds descriptor 0, which must be a file open for reading and writing.
    pub const STDIN: u32 = 0;
    /// It rewrites the file at [`super::Setup::input_path`].
    pub const FILE: u32 = 1;
}

#[repr(C)]
pub struct Setup {
    pub version: u32,
    pub executor: u32,
    pub delivery: u32,
    /// Of the server that was started last.
    pub start: u32,
    /// For a `min-shadow` build: one of [`HEAP_SIZES_GIB`], or 0 for the smallest.
    pub heap_gib: u32,
    /// A C string.
    pub input_path: [u8; MAX_PATH_BYTES],
}

#[repr(C)]
pub struct Hello {
    pub version: u32,
    /// A [`crate::module::Sanitizer`].
    pub sanitizer: u32,
    /// A [`crate::module::Feedback`].
    pub feedback: u32,
    /// Non-zero for a `LLVMFuzzerTestOneInput` harness or a program with `__AFL_LOOP`.
    pub can_persist: u32,
    /// Non-zero if servers can have a late [`start`].
    pub can_start_late: u32,
    /// Non-zero if the harness defines `LLVMFuzzerCustomMutator`.
    pub can_mutate: u32,
    /// Non-zero if the harness defines `LLVMFuzzerCustomCrossOver`.
    pub can_cross_over: u32,
    /// Non-zero if the target looks for leaks.
    pub checks_leaks: u32,
    /// Non-zero if it can make deep checks.
    pub checks_deeply: u32,
    /// Counters in use. It grows when a run loads an instrumented library.
    pub edges: u32,
    pub sites: u32,
    pub elements: u32,
    /// A hash of the modules that are loaded at start-up, with their edges and sites. Builds that
    /// have the same one number their edges and sites alike, whatever their sanitizers.
    pub identity: u64,
    /// As [`crate::module::Module::dictionary`], for all modules.
    pub dictionary: List<u8, MAX_DICTIONARY_BYTES>,
    pub modules: List<ModuleRange, MAX_MODULES>,
}

/// Bits of [`Request::flags`].
pub mod flags {
    use crate::deep::{Checks, Role};

    pub const LOG_LOADS: u32 = 1 << 0;
    pub const LOG_STORES: u32 = 1 << 1;
    pub const LOG_COMPARISONS: u32 = 1 << 2;
    /// In place of features.
    pub const LOG_DISTANCES: u32 = 1 << 3;
    /// See [`super::Channel::steps_left`].
    pub const COUNT_STEPS: u32 = 1 << 4;
    /// In place of comparisons: on the right a constant string whose first byte is loaded, and on
    /// the left the data of a load next to that one.
    pub const LOG_STRINGS: u32 = 1 << 5;
    /// Start from a new worker, which gets rid of what persistent runs have left behind.
    pub const NEW_WORKER: u32 = 1 << 6;
    /// Before each run, pass the input through `LLVMFuzzerCustomMutator`, in place.
    pub const MUTATE: u32 = 1 << 7;
    /// Before each run, replace the input with `LLVMFuzzerCustomCrossOver` of its two parts.
    pub const CROSS_OVER: u32 = 1 << 8;
    /// Without `INSPECT`: set [`super::Slot::pattern`].
    pub const PATTERN: u32 = 1 << 9;
    /// Keep freed memory in quarantine for as long as a program that runs alone does.
    pub const LONG_QUARANTINE: u32 = 1 << 10;
    /// Give each run a process of its own, which ends through `exit`, whatever the executor.
    pub const OWN_PROCESS: u32 = 1 << 11;
    /// Look at the elements that the run has marked, as features.
    pub const ELEMENTS: u32 = 1 << 12;
    /// Before each run of a harness, apply [`crate::libfuzzer::make_ascii`] in place.
    pub const ASCII: u32 = 1 << 13;
    /// Another server has had the last request, and has left its traces in the marks and the input file.
    pub const AFTER_ANOTHER: u32 = 1 << 14;
    /// With `LOG_COMPARISONS`: list only the watched sites, whatever their operands.
    pub const WATCH: u32 = 1 << 15;
    /// The bypassed sites find their operands equal. They still log them as they are.
    pub const BYPASS: u32 = 1 << 16;
    /// Make [`super::Slot::nanoseconds`] CPU time, which other processes do not lengthen.
    pub const CPU_TIME: u32 = 1 << 17;
    /// For a batch of one: leave the counters for the fuzzer to read, and list the new features.
    /// Without it the target only screens: it sets [`super::Slot::novelty`] and clears the counters.
    pub const INSPECT: u32 = 1 << 18;
    /// With `INSPECT`: list known features too, for trimming and distilling.
    pub const LIST_KNOWN: u32 = 1 << 19;

    pub const LOG_ACCESSES: u32 = LOG_LOADS | LOG_STORES;
    pub const LOGS: u32 =
        LOG_ACCESSES | LOG_COMPARISONS | LOG_DISTANCES | COUNT_STEPS | LOG_STRINGS;

    /// The bits from here on ask for deep checks. A worker serves only one such setting.
    const DEEP_SHIFT: u32 = 20;
    const ROLE_SHIFT: u32 = 26;
    pub const DEEP: u32 = u32::MAX << DEEP_SHIFT;

    pub const fn deep(checks: Checks, role: Role) -> u32 {
        checks.bits() << DEEP_SHIFT | (role as u32) << ROLE_SHIFT
    }

    pub const fn checks(flags: u32) -> Checks {
        Checks::from_bits(flags >> DEEP_SHIFT)
    }

    pub fn role(flags: u32) -> Role {
        Role::from_number(flags >> ROLE_SHIFT).unwrap_or_default()
    }

    /// The `LOG_` flag that a run needs to show `signal`. Edges need none.
    #[inline(always)]
    pub fn to_log(signal: super::Signals) -> u32 {
        match signal {
            super::Signals::LOAD => LOG_LOADS,
            super::Signals::STORE => LOG_STORES,
            _ => 0,
        }
    }
}

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Request {
    /// The slots to run are `first..end`.
    pub first: u32,
    pub end: u32,
    pub flags: u32,
    /// How many searches for leaks the runs may make. The target counts it down.
    pub leak_checks: u32,
}

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Slot {
    /// Where the input lies in [`Channel::inputs`].
    pub offset: u32,
    /// The target updates it for [`flags::MUTATE`] and [`flags::CROSS_OVER`].
    pub len: u32,
    /// For those two flags: how long the result may be, and the seed to pass.
    pub capacity: u32,
    pub seed: u32,
    /// For [`flags::CROSS_OVER`]: the length of the input's first part.
    pub split: u32,
    /// Set by the target: the run's new [`Signals`].
    pub novelty: u8,
    /// Set by the target: the status that the program exited with.
    pub exit_code: u8,
    /// Set by the target: non-zero if the harness returned -1, to keep the input out of the corpus.
    pub rejected: u8,
    /// Set by the target, for [`flags::PATTERN`]: a hash of which edges the run took.
    pub pattern: u32,
    /// Set by a `tree` build: how often the run searched or changed its tree. Others set 0.
    pub metadata_accesses: u32,
    /// Set by the target: how long the run took, with the executor's own work.
    pub nanoseconds: u64,
}

/// The fuzzer may read this while a batch runs.
#[repr(C)]
pub struct Progress {
    /// When the current run began, on `CLOCK_MONOTONIC`, in nanoseconds.
    pub started: AtomicU64,
    /// The slot that is running.
    pub current: AtomicU32,
    /// The process that serves runs, for each [`start`].
    pub workers: [AtomicU32; start::COUNT],
    /// How many runs the current one had finished before this one.
    pub earlier_runs: AtomicU32,
    /// Non-zero if the run was ended because it needs a larger [`Setup::heap_gib`], which is no
    /// fault of the program's. With the largest, or for a request that even the largest cannot
    /// hold, the allocation fails instead.
    pub needs_larger_heap: AtomicU32,
    /// How many runs the snapshot executor has had to begin again, and the last one's reason: a
    /// system call's number, or [`NO_SNAPSHOTS`].
    pub escapes: AtomicU32,
    pub escape_reason: AtomicU32,
    /// The most resident memory of any worker so far, and of the one that last answered, in KiB.
    pub peak_resident: AtomicU32,
    pub worker_resident: AtomicU32,
}

/// No run can be restored: the kernel refused seccomp, or `/proc` is missing.
pub const NO_SNAPSHOTS: u32 = u32::MAX;

/// For `LLVMFuzzerMutate`: bytes to put in, and the bytes, if any, whose place they should take.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Hint {
    lens: [u8; 2],
    parts: [[u8; MAX_HINT_BYTES]; 2],
}

impl Hint {
    /// Longer parts are cut.
    pub fn new(old: &[u8], new: &[u8]) -> Self {
        let parts = [old, new].map(|part| &part[..part.len().min(MAX_HINT_BYTES)]);
        let padded = |part: &[u8]| core::array::from_fn(|at| part.get(at).copied().unwrap_or(0));
        Self { lens: parts.map(|part| part.len() as u8), parts: parts.map(padded) }
    }

    pub fn old_and_new(&self) -> [&[u8]; 2] {
        [0, 1].map(|side| &self.parts[side][..usize::from(self.lens[side]).min(MAX_HINT_BYTES)])
    }
}

/// A list that drops what it has no room for.
#[repr(C)]
pub struct List<T, const N: usize> {
    len: usize,
    items: [T; N],
}

impl<T, const N: usize> List<T, N> {
    pub fn as_slice(&self) -> &[T] {
        &self.items[..self.len.min(N)]
    }

    pub fn as_mut_slice(&mut self) -> &mut [T] {
        &mut self.items[..self.len.min(N)]
    }

    pub fn clear(&mut self) {
        self.len = 0;
    }

    pub fn extend(&mut self, items: &[T])
    where
        T: Copy,
    {
        items.iter().for_each(|&item| self.push(item));
    }

    pub fn push(&mut self, item: T) {
        let len = self.len;
        if let Some(free) = self.items.get_mut(len) {
            *free = item;
            self.len = len + 1;
        }
    }
}
