//! Findings of the deep checks that the user has silenced, in the file that `suppressions` names.
//!
//! A line is a check, a colon, and a function or a source file. It applies to the innermost frame
//! outside the system's headers, and to those inside it.

use super::{Native, Symbolizer};
use crate::options::OPTIONS;
use crate::output::{fatal, lossy_bytes, text};
use crate::sync::Setting;
use crate::sys::{self, view};
use crate::{fuzzer, unwind};
use alloc::vec::Vec;
use core::ffi::CStr;
use core::ops::ControlFlow;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use memrezz_abi::deep::{Check, is_system_header};
use memrezz_rt_core::report::{Modules, Trace};

const PLACES: usize = 4096;
/// What is known of an address takes the bits above it: one for each check, and this one.
const IS_OWN: usize = 1 << Check::ALL.len();
const ADDRESS_BITS: u32 = 56;

static RULES: Setting<Vec<(Check, &str)>> = Setting::new(Vec::new());
/// Shared by all of a target's processes, so that each address is symbolized once.
static KNOWN: Setting<&[AtomicUsize]> = Setting::new(&[]);
/// False where the symbolizer cannot be started. A finding there is looked at again elsewhere.
pub static MAY_SYMBOLIZE: Setting<bool> = Setting::new(true);

pub fn read() {
    let path = OPTIONS.suppressions;
    if path.is_empty() {
        return;
    }
    let name = text(format_args!("{path}\0"));
    let file = CStr::from_bytes_with_nul(name.as_bytes()).ok().and_then(sys::read_file);
    let Some(bytes) = file else { fatal(format_args!("cannot read the suppressions in {path}")) };
    let Some(lines) = str::from_utf8(bytes.leak()).ok().filter(|it| !it.contains('\0')) else {
        fatal(format_args!("the suppressions in {path} are not UTF-8; save them as that"))
    };
    RULES.set(parse(lines).unwrap_or_else(|(number, line)| {
        fatal(format_args!(
            "{path}:{number}: `{}` is no suppression; write bounds, return, containers or uninit, \
             a colon, and a function or a file",
            lossy_bytes(line.as_bytes())
        ))
    }));
    KNOWN.set(view(fuzzer::shared_memory::<[AtomicUsize; PLACES]>() as usize, PLACES));
}

/// The error is a line and its number.
fn parse(text: &str) -> Result<Vec<(Check, &str)>, (usize, &str)> {
    let lines =
        (1..).zip(text.trim_start_matches('\u{feff}').lines().flat_map(|it| it.split('\r')));
    let lines = lines.map(|(number, line)| (number, line.split('#').next().unwrap_or(line).trim()));
    let rule = |(number, line): (usize, _)| {
        let (check, pattern) = str::split_once(line, ':').ok_or((number, line))?;
        let pattern = Some(pattern.trim()).filter(|it| !it.is_empty());
        Check::from_name(check.trim()).zip(pattern).ok_or((number, line))
    };
    lines.filter(|(_, line)| !line.is_empty()).map(rule).collect()
}

/// Whether a finding of `check` at this point of the program is silenced.
pub fn silence_here(check: Check) -> bool {
    let mut verdict = false;
    if has_rules_for(check) {
        unwind::walk_program(|address| judge(check, address).map_break(|found| verdict = found));
    }
    verdict
}

pub fn silence(check: Check, trace: &Trace) -> bool {
    has_rules_for(check)
        && trace.frames.iter().try_for_each(|&it| judge(check, it)) == ControlFlow::Break(true)
}

fn has_rules_for(check: Check) -> bool {
    RULES.iter().any(|rule| rule.0 == check)
}

/// Breaks with the verdict, or goes on to the caller.
fn judge(check: Check, address: usize) -> ControlFlow<bool> {
    let mut places = (0..PLACES).map(|nth| &KNOWN[(address + nth) % PLACES]);
    let place = places.find(|it| [0, address].contains(&(it.load(Relaxed) % (1 << ADDRESS_BITS))));
    let facts = match place.map(|it| it.load(Relaxed)) {
        Some(known @ 1..) => known >> ADDRESS_BITS,
        _ if !*MAY_SYMBOLIZE => return ControlFlow::Break(false),
        _ => look_up(address),
    };
    place.inspect(|it| it.store(facts << ADDRESS_BITS | address, Relaxed));
    match facts & 1 << check as usize != 0 {
        false if facts & IS_OWN == 0 => ControlFlow::Continue(()),
        is_silenced => ControlFlow::Break(is_silenced),
    }
}

#[cold]
fn look_up(address: usize) -> usize {
    let mut facts = 0;
    if Native::locate_outside_c_library(address).is_none() {
        return facts;
    }
    super::own_stack::run(&mut || {
        Symbolizer::insist().for_each_frame(address, |function, source| {
            if facts & IS_OWN != 0 {
                return;
            }
            for &(check, pattern) in RULES.iter() {
                facts |= usize::from(names(pattern, function, source)) << check as usize;
            }
            facts |= if source.is_some_and(is_system_header) { 0 } else { IS_OWN };
        })
    });
    facts
}

/// A function goes with or without its parameters, and a file by any end of its path.
fn names(pattern: &str, function: Option<&str>, source: Option<&str>) -> bool {
    let functions = function
        .into_iter()
        .flat_map(|name| name.match_indices('(').map(|(at, _)| &name[..at]).chain([name]));
    let path = source.map(|it| it.trim_end_matches(|c: char| c.is_ascii_digit() || c == ':'));
    let files = path
        .into_iter()
        .flat_map(|path| path.match_indices('/').map(|(at, _)| &path[at + 1..]).chain([path]));
    functions.chain(files).any(|name| matches(pattern.trim_start_matches("./"), name))
}

/// `*` stands for any text.
fn matches(pattern: &str, name: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else { return pattern == name };
    name.strip_prefix(start).is_some_and(|name| {
        (0..=name.len()).filter_map(|skipped| name.get(skipped..)).any(|end| matches(rest, end))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_reads_the_same_however_it_was_saved_and_a_wrong_line_is_named() {
        let rules = parse("\u{feff}# Known\r\n\r\n bounds : a::b # why\runinit:c.c").unwrap();
        assert_eq!(rules, [(Check::Bounds, "a::b"), (Check::Uninit, "c.c")]);
        assert_eq!(parse("return:a\nbound:b"), Err((2, "bound:b")));
        assert_eq!(parse("uninit:"), Err((1, "uninit:")));
    }

    #[test]
    fn a_pattern_names_a_whole_function_or_the_end_of_a_path() {
        let is_named =
            |pattern| names(pattern, Some("io::read(char*)"), Some("/src/lib/io.cc:4:2"));
        let whole = ["io::read", "io::read(char*)", "io::*", "io.cc", "./lib/io.cc", "lib/*"];
        assert_eq!(whole.map(is_named), [true; 6]);
        assert_eq!(["read", "io::rea", "o.cc", "src/io.cc"].map(is_named), [false; 4]);
    }
}
