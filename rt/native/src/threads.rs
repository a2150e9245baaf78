//! Threads: their numbers in reports, their stacks, and a signal stack for each.

use crate::sync::{Lock, Setting};
use crate::sys::{self, call};
use alloc::boxed::Box;
use core::ffi::{c_int, c_void};
use core::ops::Range;
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

const SIGNAL_STACK_BYTES: usize = 256 << 10;
/// Stands in for an unlimited stack.
const LARGEST_MAIN_STACK: usize = 1 << 30;

static MAIN_STACK: Setting<Range<usize>> = Setting::new(0..0);
static KEY: Setting<Option<libc::pthread_key_t>> = Setting::new(None);
static MAIN_FIBERS: Lock<Fibers> = Lock::new(Fibers { current: None, next: 0..0 });
static STARTED: AtomicU32 = AtomicU32::new(0);

/// The stacks of a program that switches between fibers, as it has announced them.
#[derive(Default)]
pub struct Fibers {
    pub current: Option<Range<usize>>,
    pub next: Range<usize>,
}

struct Thread {
    number: u32,
    fibers: Lock<Fibers>,
    stack: Range<usize>,
    signal_stack: Option<usize>,
    routine: extern "C" fn(usize) -> usize,
    argument: usize,
}

/// `arguments` lies above the main thread's first frame.
pub fn initialize(arguments: usize) {
    let top = sys::round_up(arguments, sys::PAGE);
    MAIN_STACK.set(top - sys::limit(libc::RLIMIT_STACK).min(LARGEST_MAIN_STACK)..top);
    install_signal_stack();
    let mut key = 0;
    // SAFETY: fills in `key`.
    if unsafe { libc::pthread_key_create(&mut key, Some(finish)) } == 0 {
        KEY.set(Some(key));
    }
}

pub fn main_stack() -> Range<usize> {
    MAIN_STACK.clone()
}

#[inline(always)]
pub fn is_main_stack(address: usize) -> bool {
    MAIN_STACK.contains(&address)
}

/// This thread's stack, unless it is running on another: a coroutine's, or that for signals.
pub fn current_stack() -> Option<Range<usize>> {
    Some(own_stack()).filter(|stack| stack.contains(&sys::stack_pointer()))
}

pub fn own_stack() -> Range<usize> {
    this_thread().map_or_else(main_stack, |thread| thread.stack.clone())
}

pub fn fibers() -> &'static Lock<Fibers> {
    this_thread().map_or(&MAIN_FIBERS, |thread| &thread.fibers)
}

fn ask_for_stack() -> Range<usize> {
    let (mut attributes, mut start, mut size) = (sys::zeroed(), core::ptr::null_mut(), 0);
    // SAFETY: the attributes are read and destroyed only once they have been filled in.
    unsafe {
        if libc::pthread_getattr_np(libc::pthread_self(), &mut attributes) == 0 {
            libc::pthread_attr_getstack(&attributes, &mut start, &mut size);
            libc::pthread_attr_destroy(&mut attributes);
        }
    }
    start as usize..start as usize + size
}

pub fn descriptor() -> usize {
    // SAFETY: takes no arguments.
    unsafe { libc::pthread_self() as usize }
}

/// 0 for the main thread, then in order of creation.
pub fn number() -> u32 {
    this_thread().map_or(0, |thread| thread.number)
}

fn this_thread() -> Option<&'static Thread> {
    if STARTED.load(Relaxed) == 0 {
        return None;
    }
    // SAFETY: the key's value is null or this thread's `Thread`.
    KEY.and_then(|key| unsafe { libc::pthread_getspecific(key).cast::<Thread>().as_ref() })
}

/// Without one, an exhausted stack would leave no room to report it.
fn install_signal_stack() -> Option<usize> {
    let memory = sys::reserve(SIGNAL_STACK_BYTES)?;
    let stack =
        libc::stack_t { ss_sp: memory as *mut c_void, ss_flags: 0, ss_size: SIGNAL_STACK_BYTES };
    call!(SYS_sigaltstack, &raw const stack, 0);
    Some(memory)
}

extern "C" fn start(thread: &'static mut Thread) -> usize {
    if let Some(key) = *KEY {
        thread.signal_stack = install_signal_stack();
        thread.stack = ask_for_stack();
        // SAFETY: the key exists, and `finish` takes the value back.
        unsafe { libc::pthread_setspecific(key, (&raw mut *thread).cast()) };
    }
    (thread.routine)(thread.argument)
}

extern "C" fn finish(thread: *mut c_void) {
    // SAFETY: `pthread_create` leaked this box, and the thread is ending.
    let thread = unsafe { Box::from_raw(thread.cast::<Thread>()) };
    crate::metadata::end_thread(&thread.stack);
    let off = libc::stack_t { ss_flags: libc::SS_DISABLE, ..sys::zeroed() };
    if let Some(memory) = thread.signal_stack
        && call!(SYS_sigaltstack, &raw const off, 0) == 0
    {
        call!(SYS_munmap, memory, SIGNAL_STACK_BYTES);
    }
}

export! {
    fn pthread_create(id: usize, attributes: usize, routine: extern "C" fn(usize) -> usize, argument: usize) -> c_int {
        let number = STARTED.fetch_add(1, Relaxed) + 1;
        let fibers = Lock::new(Fibers::default());
        let thread = Box::into_raw(Box::new(Thread { number, fibers, stack: 0..0, signal_stack: None, routine, argument }));
        let create = real!(pthread_create as fn(usize, usize, usize, *mut Thread) -> c_int);
        let error = create(id, attributes, start as *const () as usize, thread);
        if error != 0 {
            // SAFETY: no thread was started to own the box.
            drop(unsafe { Box::from_raw(thread) });
        }
        error
    }
}
