//! The findings that the user has silenced.
//!
//! A deep check's rule applies to the innermost frame outside the system's headers, and to those
//! inside it. As with the sanitizers, the others apply to any frame.

mod rules;

use super::{Native, Symbolizer};
use crate::options::{OPTIONS, Options};
use crate::output::{fatal, lossy_bytes, program_path, read_text, text};
use crate::sync::Setting;
use crate::sys::view;
use crate::{fuzzer, hooks, unwind};
use alloc::vec::Vec;
use core::ffi::CStr;
use core::ops::ControlFlow;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use memrezz_abi::deep::{Check, is_system_header};
use memrezz_abi::spelling::nearest;
use memrezz_rt_core::report::{Modules, Trace};
use rules::{Kind, Rule};

const PLACES: usize = 4096;
/// What is known of an address takes the bits above it: one for each check, and these.
const IS_OWN: usize = 1 << Check::ALL.len();
const EXCUSES_LEAKS: usize = IS_OWN << 1;
const EXCUSES_CALLS: usize = IS_OWN << 2;
const ADDRESS_BITS: u32 = 56;

static RULES: Setting<Vec<Rule>> = Setting::new(Vec::new());
/// Shared by all of a target's processes, so that each address is symbolized once.
static KNOWN: Setting<&[AtomicUsize]> = Setting::new(&[]);
/// False where the symbolizer cannot be started. A finding there is looked at again elsewhere.
pub static MAY_SYMBOLIZE: Setting<bool> = Setting::new(true);
/// Whether a library function may have been allowed to overwrite a redzone.
pub static HAS_EXCUSED_CALL: Setting<bool> = Setting::new(false);

pub fn read() {
    let paths = OPTIONS.suppressions.into_iter().filter(|path| !path.is_empty());
    let built_in = ["__asan_default_suppressions", "__lsan_default_suppressions"]
        .into_iter()
        .zip(hooks::default_suppressions().map(|it| str::from_utf8(it).unwrap_or_default()));
    let texts = paths.map(|path| (path, read_file(path))).chain(built_in);
    RULES.set(texts.flat_map(|(source, lines)| parse(source, lines)).collect());
    if !RULES.is_empty() {
        KNOWN.set(view(fuzzer::shared_memory::<[AtomicUsize; PLACES]>() as usize, PLACES));
    }
    // A campaign keeps only the few frames that tell leaks apart.
    if fuzzer::is_present() && has_rules(Kind::Leak) {
        let frames = OPTIONS.malloc_context_size.max(Options::DEFAULT.malloc_context_size);
        OPTIONS.change(|options| options.malloc_context_size = frames);
    }
}

/// As ASan does, it also looks beside the program.
fn read_file(path: &str) -> &'static str {
    let beside = || read_text(&text(format_args!("{}/{path}", program_path().rsplit_once('/')?.0)));
    let lines = read_text(path).or_else(beside);
    lines.unwrap_or_else(|| fatal(format_args!("cannot read the suppressions in {path}")))
}

fn parse(source: &str, lines: &str) -> Vec<Rule> {
    rules::parse(lines).unwrap_or_else(|(number, line)| {
        let (kind, _) = nearest(line.split(':').next().unwrap_or(line), Kind::names());
        fatal(format_args!(
            "{source}:{number}: `{}` is no suppression; write a kind such as `{kind}`, a colon, \
             and a function or a file",
            lossy_bytes(line.as_bytes())
        ))
    })
}

fn rules_of(kind: Kind) -> impl Iterator<Item = &'static Rule> {
    RULES.iter().filter(move |rule| rule.kind == kind)
}

fn has_rules(kind: Kind) -> bool {
    rules_of(kind).next().is_some()
}

/// Whether a finding of `check` at this point of the program is silenced.
pub fn silence_here(check: Check) -> bool {
    let mut verdict = false;
    if has_rules(Kind::Deep(check)) {
        unwind::walk_program(|address| judge(check, address).map_break(|found| verdict = found));
    }
    verdict
}

pub fn silence(check: Check, trace: &Trace) -> bool {
    has_rules(Kind::Deep(check))
        && trace.frames.iter().try_for_each(|&it| judge(check, it)) == ControlFlow::Break(true)
}

/// For the objects that were allocated at `trace`.
pub fn allow_leak(trace: &Trace) -> bool {
    has_rules(Kind::Leak) && any_frame_has(EXCUSES_LEAKS, trace)
}

/// For an error in the library function that is being called.
#[cold]
pub fn allow_call(function: &CStr) -> bool {
    let name = function.to_str().unwrap_or_default();
    let name = name.trim_start_matches("__").trim_end_matches("_chk");
    let goes_by_callers = has_rules(Kind::CallViaFunction) || has_rules(Kind::CallViaLibrary);
    let is_allowed = !OPTIONS.checks_function(name)
        || rules_of(Kind::CallNamed).any(|rule| rule.matches(name))
        || goes_by_callers && any_frame_has(EXCUSES_CALLS, &unwind::here());
    HAS_EXCUSED_CALL.set(*HAS_EXCUSED_CALL || is_allowed);
    is_allowed
}

pub fn allow_two_definitions(global: &CStr) -> bool {
    rules_of(Kind::TwoDefinitions).any(|rule| rule.matches(&global.to_string_lossy()))
}

fn any_frame_has(fact: usize, trace: &Trace) -> bool {
    trace.frames.iter().any(|&address| facts_of(address).is_some_and(|facts| facts & fact != 0))
}

/// Breaks with the verdict, or goes on to the caller.
fn judge(check: Check, address: usize) -> ControlFlow<bool> {
    let Some(facts) = facts_of(address) else { return ControlFlow::Break(false) };
    match facts & 1 << check as usize != 0 {
        false if facts & IS_OWN == 0 => ControlFlow::Continue(()),
        is_silenced => ControlFlow::Break(is_silenced),
    }
}

fn facts_of(address: usize) -> Option<usize> {
    let mut places = (0..PLACES).map(|nth| &KNOWN[(address + nth) % PLACES]);
    let place = places.find(|it| [0, address].contains(&(it.load(Relaxed) % (1 << ADDRESS_BITS))));
    let facts = match place.map(|it| it.load(Relaxed)) {
        Some(known @ 1..) => known >> ADDRESS_BITS,
        _ => MAY_SYMBOLIZE.then(|| look_up(address))?,
    };
    place.inspect(|it| it.store(facts << ADDRESS_BITS | address, Relaxed));
    Some(facts)
}

#[cold]
fn look_up(address: usize) -> usize {
    let Some(location) = Native::locate(address) else { return 0 };
    let (mut facts, is_programs) = (0, Native::locate_outside_c_library(address).is_some());
    if !is_programs && RULES.iter().all(|rule| matches!(rule.kind, Kind::Deep(_))) {
        return facts;
    }
    super::own_stack::run(&mut || {
        let module = location.path();
        Symbolizer::insist().for_each_frame(address, |function, source| {
            let is_innermost = is_programs && facts & IS_OWN == 0;
            let facts_from = |rule: &Rule| match rule.kind {
                Kind::Deep(check) if is_innermost && rule.names(function, source) => {
                    1 << check as usize
                }
                Kind::Leak if rule.names(function, source) || rule.matches(&module) => {
                    EXCUSES_LEAKS
                }
                Kind::CallViaFunction if rule.names(function, None) => EXCUSES_CALLS,
                Kind::CallViaLibrary if rule.matches(&module) => EXCUSES_CALLS,
                _ => 0,
            };
            facts = RULES.iter().map(facts_from).fold(facts, |all, fact| all | fact);
            facts |= if is_programs && !source.is_some_and(is_system_header) { IS_OWN } else { 0 };
        })
    });
    facts
}
