//! The instrumented modules of the process: their edges, sites and globals.

use crate::metadata::{self, GlobalObject, SANITIZER};
use crate::sync::{Lock, Setting};
use crate::sys::{c_string, view};
use crate::{edge_map, loader, output, poison, program};
use alloc::vec::Vec;
use core::ops::Range;
use core::ptr::null_mut;
use memrezz_abi::channel::MAX_DICTIONARY_BYTES;
use memrezz_abi::module::{Feedback, Global, MAX_MODULE_EDGES, Module, Sanitizer};
use memrezz_rt_core::evidence;
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// Counts that nobody reads go here.
#[unsafe(export_name = "__memrezz_edge_sink")]
static EDGE_SINK: Setting<[u8; MAX_MODULE_EDGES]> = Setting::new([0; _]);

/// The newest module; each links to the one before.
pub static NEWEST: Lock<*mut Module> = Lock::new(null_mut());

/// The globals of the modules that were there when the fork server started, in address order.
static INDEX: Setting<Vec<Range<usize>>> = Setting::new(Vec::new());

/// Visits each module, newest first, with the list locked.
pub fn for_each(mut visit: impl FnMut(&mut Module)) {
    let newest = NEWEST.lock();
    let mut next = *newest;
    // SAFETY: a module stays mapped until it has left the list.
    while let Some(module) = unsafe { next.as_mut() } {
        next = module.next;
        visit(module);
    }
}

/// `kind` is the flag of a special kind of entry, or 0 for ordinary globals.
pub fn variables_of(module: &Module, kind: usize) -> impl Iterator<Item = GlobalObject> + use<> {
    let source = c_string(module.source);
    view::<Global>(module.globals as usize, module.global_count)
        .iter()
        .filter(move |global| global.flags & !(Global::NEEDS_TOKENS | Global::IS_DYNAMIC) == kind)
        .map(move |global| GlobalObject { start: global.address, global, source })
}

pub fn globals_of(module: &Module) -> impl Iterator<Item = GlobalObject> + use<> {
    variables_of(module, 0)
}

pub fn has_stray_constant(pointer: usize) -> bool {
    let mut has = false;
    for_each(|module| has |= variables_of(module, Global::IS_STRAY).any(|it| it.start == pointer));
    has
}

pub fn add(module: &'static mut Module) {
    metadata::ensure_heap();
    vet(module);
    globals_of(module).for_each(|global| metadata::guard_global(&global));
    if module.lacks_checks == 0 {
        evidence::note_checks();
    }
    edge_map::adopt(module);
    let mut newest = NEWEST.lock();
    module.next = core::mem::replace(&mut *newest, module);
}

pub fn remove(leaving: *mut Module) {
    if poison::is_in_use() {
        let globals = globals_of(&view(leaving as usize, 1)[0]);
        globals.for_each(|global| poison::unpoison(global.bytes()));
    }
    let mut newest = NEWEST.lock();
    let mut link: *mut *mut Module = &raw mut *newest;
    // SAFETY: the lock is held, and every link is null or points to a mapped module.
    unsafe {
        while !(*link).is_null() && *link != leaving {
            link = &raw mut (**link).next;
        }
        if *link == leaving {
            *link = (*leaving).next;
        }
    }
}

fn vet(module: &Module) {
    if module.version != memrezz_abi::VERSION {
        output::fatal(format_args!(
            "this program mixes code from two versions of MemRezz; rebuild all of it"
        ));
    }
    let (own, process) = (Sanitizer::from_number(module.sanitizer).unwrap_or_default(), *SANITIZER);
    let is_served = match own {
        Sanitizer::None => true,
        // Their checks need nothing set up, and then find nothing.
        Sanitizer::Token | Sanitizer::TokenLite => [own, Sanitizer::None].contains(&process),
        _ => own == process,
    };
    if !is_served {
        output::fatal(format_args!(
            "{:?} was built with the sanitizer {}, and the program {:?} with {}; rebuild them with one MEMREZZ_SANITIZER",
            c_string(module.source),
            own.name(),
            *program::NAME,
            process.name(),
        ));
    }
}

/// A hash of the modules' code, in the order that numbers their edges and sites.
pub fn identity() -> u64 {
    let mut identity = 0;
    for_each(|module| identity = xxh3_64_with_seed(&module.fingerprint.to_le_bytes(), identity));
    identity
}

/// Visits each module's dictionary, but for those that would make the whole too long.
pub fn for_each_dictionary(mut visit: impl FnMut(&[u8])) {
    let mut room = MAX_DICTIONARY_BYTES;
    for_each(|module| {
        if let Some(left) = room.checked_sub(module.dictionary_bytes) {
            room = left;
            visit(view(module.dictionary as usize, module.dictionary_bytes));
        }
    });
}

/// The kind of memory feedback that the program gives.
pub fn feedback() -> Feedback {
    let mut feedback = Feedback::None;
    for_each(|module| match Feedback::from_number(module.feedback) {
        Some(own) if own != Feedback::None && feedback != Feedback::Address => feedback = own,
        _ => {}
    });
    feedback
}

/// The global whose bytes or redzone hold `address`, or the next if that is nearer.
pub fn global_near(address: usize) -> Option<GlobalObject> {
    let (mut owner, mut next) = (None, None::<GlobalObject>);
    for_each(|module| {
        for object in globals_of(module) {
            let start = object.bytes().start;
            if (start..object.redzone().end).contains(&address) {
                owner = Some(object);
            } else if start > address && next.is_none_or(|next| start < next.bytes().start) {
                next = Some(object);
            }
        }
    });
    let past_end = address.saturating_sub(owner?.bytes().end);
    next.filter(|next| next.bytes().start - address < past_end).or(owner)
}

/// This thread's variable whose padding or redzone holds `address`.
pub fn thread_local_before(address: usize) -> Option<GlobalObject> {
    let mut all = Vec::new();
    for_each(|module| all.extend(variables_of(module, Global::IS_THREAD_LOCAL)));
    // The loader may allocate, so the list is not locked by now.
    let mut located = all.into_iter().map(|object| {
        // SAFETY: the pass has put this function's address there.
        let locate =
            unsafe { core::mem::transmute::<usize, extern "C" fn() -> usize>(object.start) };
        GlobalObject { start: locate(), ..object }
    });
    located.find(|object| (object.bytes().end..object.redzone().end).contains(&address))
}

/// Whether any instrumented code lies in the same file as `address`.
pub fn is_in_instrumented_file(address: usize) -> bool {
    let (base, mut descriptors) = (|address| loader::locate(address).map(|it| it.base), Vec::new());
    for_each(|module| descriptors.push(core::ptr::from_mut(module) as usize));
    descriptors.into_iter().any(|descriptor| base(descriptor) == base(address))
}

/// Makes [`indexed_global_at`] work, and [`global_at`] quick.
pub fn index_globals() {
    let mut index = Vec::new();
    for_each(|module| index.extend(globals_of(module).map(|object| object.bytes())));
    index.sort_unstable_by_key(|bytes| bytes.start);
    INDEX.set(index);
}

#[inline]
pub fn indexed_global_at(address: usize) -> Option<Range<usize>> {
    let index = INDEX.partition_point(|bytes| bytes.start <= address).checked_sub(1)?;
    Some(INDEX[index].clone()).filter(|bytes| address < bytes.end)
}

/// The global that holds `address`.
pub fn global_at(address: usize) -> Option<Range<usize>> {
    if INDEX.is_empty() && !crate::threads::is_main_stack(address) {
        return global_near(address)
            .map(|object| object.bytes())
            .filter(|bytes| bytes.contains(&address));
    }
    indexed_global_at(address)
}
