//! Tells bugs apart: by the kind of error, and the innermost place in the target's own code.

use super::report::{Frame, Report};
use memrezz_abi::emulation::{GUEST_NAME, REPORT_NOTE, is_toolchain_library};
use memrezz_abi::evidence::kind::{TIMEOUT, UNINITIALIZED};
use nix::libc;
use std::ffi::CString;
use std::path::Path;
use xxhash_rust::xxh3::xxh3_64;

const STACK_OVERFLOW: &str = "stack-overflow";
const INTRA_OBJECT: &str = "intra-object-overflow";
const MAX_NAME_CHARS: usize = 40;
/// The nearest callers of a bug's function differ by their lines, and those up to here by name.
const CALLERS_BY_LINE: usize = 2;
const CALLERS_BY_NAME: usize = 6;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Signature {
    kind: String,
    function: Option<String>,
    place: String,
}

impl Signature {
    /// Callers are left out, so one bug reached along many paths has one signature. The line is
    /// in, so two bugs in one function have two.
    pub fn of(report: &Report) -> Self {
        let own: Vec<&Frame> = report.frames.iter().filter(own_frames(report)).collect();
        let kind = report.kind.clone();
        if kind == STACK_OVERFLOW
            // The stack runs out anywhere in a cycle of calls, so the cycle goes by its least name.
            && let Some(function) = recurring(own.iter().flat_map(|frame| &frame.function)).first()
        {
            return Self { kind, function: Some(function.to_string()), place: String::new() };
        }
        // A stripped program's cycle has no names, so it goes by its least call.
        let calls = own.iter().filter(|frame| frame.function.is_none()).copied();
        let cycle = if kind == STACK_OVERFLOW { recurring(calls) } else { Vec::new() };
        let frame = cycle.first().or(own.first()).copied().or(report.frames.first());
        let function = frame.and_then(|frame| frame.function.clone());
        // A loop is caught on any of its lines.
        let frame = frame.filter(|_| kind != TIMEOUT || function.is_none());
        Self { kind, function, place: frame.map(place).unwrap_or_default() }
    }

    pub fn kind(&self) -> &str {
        &self.kind
    }

    pub fn function(&self) -> Option<&str> {
        self.function.as_deref()
    }

    /// Whether this is how MSan, UBSan or a deep check sees the error `cause`. To MSan, the bytes beyond an
    /// object are merely uninitialised.
    pub fn is_symptom_of(&self, cause: &Self) -> bool {
        let is_bad_access = ["buffer-", "use-after-"].iter().any(|part| cause.kind.contains(part))
            || ["SEGV", "BUS"].contains(&cause.kind());
        let fits = match self.kind() {
            "out-of-bounds-index" if cause.kind == INTRA_OBJECT => true,
            UNINITIALIZED
            | "out-of-bounds-index"
            | "insufficient-object-size"
            | "pointer-overflow" => is_bad_access,
            INTRA_OBJECT => is_bad_access,
            "null-pointer-use" | "nullptr-with-nonzero-offset" | "invalid-null-argument" => {
                cause.kind == "SEGV"
            }
            "integer-divide-by-zero" => cause.kind == "FPE",
            _ => false,
        };
        fits && !self.place.is_empty()
            && (&self.function, &self.place) == (&cause.function, &cause.place)
    }

    /// A name for the bug's folder, such as `heap-buffer-overflow-parse_string-1a2b3c4d`.
    pub fn id(&self) -> String {
        folder_name(&self.kind, self.function.as_deref(), &self.to_string())
    }
}

/// A call on the way to a bug.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Caller {
    function: Option<String>,
    place: String,
}

impl Caller {
    /// The nearest on the stack of `report` that none of the `known` reports of its bug has.
    pub fn first_new(report: &Report, known: &[Report]) -> Option<Self> {
        let known: Vec<Self> = known.iter().flat_map(Self::all).collect();
        let is_known = |depth: usize, caller: &Self| {
            let by_name = depth >= CALLERS_BY_LINE && caller.function.is_some();
            known.iter().any(|it| it == caller || by_name && it.function == caller.function)
        };
        let mut callers = Self::all(report).into_iter().enumerate();
        callers.find(|(depth, caller)| !is_known(*depth, caller)).map(|(_, caller)| caller)
    }

    /// A recursion has no callers worth telling apart. Nor is `_start` one, and it moves in each build.
    fn all(report: &Report) -> Vec<Self> {
        let depth = if report.kind == STACK_OVERFLOW { 0 } else { CALLERS_BY_NAME };
        let frames = report.frames.iter().filter(own_frames(report)).skip(1).take(depth);
        let frames = frames.filter(|frame| frame.function.as_deref() != Some("_start"));
        frames.map(|frame| Self { function: frame.function.clone(), place: place(frame) }).collect()
    }

    pub fn id(&self) -> String {
        folder_name("", self.function.as_deref(), &self.to_string())
    }
}

impl std::fmt::Display for Caller {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match &self.function {
            Some(function) => write!(f, "{function} at {}", self.place),
            None => f.write_str(&self.place),
        }
    }
}

fn folder_name(kind: &str, function: Option<&str>, in_words: &str) -> String {
    let function = function.and_then(|name| name.split(['(', '<']).next());
    let hash = format!("{:08x}", xxh3_64(in_words.as_bytes()) as u32);
    let parts = [kind, function.unwrap_or_default(), &hash].map(file_name_part);
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("-")
}

impl std::fmt::Display for Signature {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&self.kind)?;
        if let Some(function) = &self.function {
            write!(f, " in {function}")?;
        }
        if self.place.is_empty() { Ok(()) } else { write!(f, " at {}", self.place) }
    }
}

/// Without folders, so that a build elsewhere gives the same signature.
fn place(frame: &Frame) -> String {
    let name = |path| Path::new(path).file_name().unwrap_or_default().display();
    match frame {
        Frame { file: Some(file), line: Some(line), .. } => format!("{}:{line}", name(file)),
        Frame { file: Some(file), .. } => name(file).to_string(),
        Frame { module: Some(module), offset: Some(at), .. } => format!("{}+{at:#x}", name(module)),
        _ => String::new(),
    }
}

/// How many of the report's frames it takes to reach the target's own code.
pub fn deciding_frames(report: &Report) -> Option<usize> {
    let is_own = own_frames(report);
    report.frames.iter().position(|frame| is_own(&frame)).map(|index| index + 1)
}

/// The innermost frame in the target's own code.
pub fn culprit(report: &Report) -> Option<&Frame> {
    report.frames.iter().find(own_frames(report))
}

/// The items that come more than twice, in order.
fn recurring<T: Ord + Copy>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut items: Vec<T> = items.into_iter().collect();
    items.sort_unstable();
    items.chunk_by(T::eq).filter(|same| same.len() > 2).map(|same| same[0]).collect()
}

/// An emulated target is its libraries too, wherever they are installed, but for the compiler's.
pub(crate) fn own_frames(report: &Report) -> impl Fn(&&Frame) -> bool + use<> {
    let is_emulated = report.text.contains(REPORT_NOTE);
    move |frame| match &frame.module {
        Some(module) if is_emulated => !is_toolchain_library(module) && module != GUEST_NAME,
        _ => is_own(frame),
    }
}

fn is_own(frame: &Frame) -> bool {
    let path = frame.file.as_deref().or(frame.module.as_deref()).unwrap_or_default();
    let function = frame.function.as_deref().unwrap_or_default();
    let starts_with_any = |text: &str, starts: &[&str]| starts.iter().any(|s| text.starts_with(s));
    let is_system = starts_with_any(path, &["/lib/", "/lib64/", "/usr/lib", "/usr/include/"])
        || ["/include/c++/", "/lib/clang/", "sysdeps/", "compiler-rt/"]
            .iter()
            .any(|part| path.contains(part))
        || starts_with_any(
            function,
            &["std::", "operator new", "operator delete", "__clang_trap_msg"],
        );
    // A sanitizer's wrappers are linked into the target, under libc's names and with no source.
    // Debian's debugging symbols for libc name their sources as `./stdlib/abort.c`.
    let may_be_runtime = frame.file.as_ref().is_none_or(|file| !file.starts_with('/'));
    let has_runtime_name = || {
        starts_with_any(function, &["__", "_IO_", "fuzzer::", "printf_common", "scanf_common"])
            || ["asan_", "msan_", "ubsan_", "InterceptorCommon"]
                .iter()
                .any(|part| function.contains(part))
            || is_in_libc(function)
    };
    // As after a jump to a wild address.
    let is_nowhere = path.is_empty() && function.is_empty();
    !(is_nowhere || is_system || may_be_runtime && has_runtime_name())
}

fn is_in_libc(function: &str) -> bool {
    // SAFETY: the name is a C string, and the address is only compared.
    let is_defined =
        |name: CString| unsafe { !libc::dlsym(libc::RTLD_NEXT, name.as_ptr()).is_null() };
    CString::new(function).is_ok_and(is_defined)
}

fn file_name_part(text: &str) -> String {
    let safe = |c: char| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' };
    text.chars().take(MAX_NAME_CHARS).map(safe).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn report(kind: &str, frames: &[&str]) -> Report {
        let stack: String = frames.iter().map(|frame| format!("    #0 0x1 in {frame}\n")).collect();
        Report::parse(&format!("==1==ERROR: MemRezz: {kind} on\n{stack}")).unwrap()
    }

    fn signature(kind: &str, frames: &[&str]) -> Signature {
        Signature::of(&report(kind, frames))
    }

    #[test]
    fn callers_do_not_matter_but_lines_and_kinds_do() {
        let bug = signature("SEGV", &["f /a/x.c:1:2", "g /a/x.c:8:1"]);
        assert_eq!(bug, signature("SEGV", &["f /b/x.c:1:2", "h /b/x.c:9:1"]));
        assert_ne!(bug.id(), signature("SEGV", &["f /a/x.c:2:2", "g /a/x.c:8:1"]).id());
        assert_ne!(bug.id(), signature("FPE", &["f /a/x.c:1:2", "g /a/x.c:8:1"]).id());
    }

    #[test]
    fn a_rebuild_that_moves_the_entry_point_shows_no_new_caller() {
        let built = |line, start| {
            report(
                "SEGV",
                &["f /x.c:1:2", &format!("main /x.c:{line}:1"), &format!("_start (/app+{start})")],
            )
        };
        let new = |line| {
            Caller::first_new(&built(line, "0x20"), &[built(8, "0x10")]).map(|it| it.to_string())
        };
        assert_eq!([8, 9].map(new), [None, Some("main at x.c:9".into())]);
    }

    #[test]
    fn frames_of_the_runtime_and_the_system_are_passed_over() {
        let frames = [
            "memcpy (/a/app+0x10)",
            "abort ./stdlib/abort.c:79:7",
            "helper (/lib/x86_64-linux-gnu/libc.so.6+0x1)",
            "copy /usr/bin/../include/c++/12/bits/stl_algobase.h:4:1",
            "parse (/a/app+0x20)",
        ];
        assert_eq!(signature("ABRT", &frames).to_string(), "ABRT in parse at app+0x20");
    }

    #[test]
    fn an_emulated_targets_libraries_are_its_own() {
        let frames = [
            "abort (/usr/aarch64-linux-gnu/lib/libc.so.6+0x1)",
            "xmlFree (/usr/lib/libxml2.so.2+0x2)",
            &format!("main (/usr/bin/xmllint+0x3)\n\n{REPORT_NOTE}"),
        ];
        assert_eq!(signature("ABRT", &frames).to_string(), "ABRT in xmlFree at libxml2.so.2+0x2");
    }

    #[test]
    fn a_reserved_name_with_a_source_of_its_own_is_the_targets() {
        let frames = ["__asan_memcpy (/a/app+0x10)", "__read_ahead /a/x.c:4:1", "main /a/x.c:9:1"];
        assert_eq!(signature("SEGV", &frames).to_string(), "SEGV in __read_ahead at x.c:4");
    }

    #[test]
    fn a_recursion_is_one_bug_wherever_the_stack_ends() {
        let cycle = ["value /x.c:1", "array /x.c:2"].repeat(5);
        let with_leaf = [&["alloc /x.c:3"], &cycle[1..]].concat();
        assert_eq!(signature("stack-overflow", &cycle), signature("stack-overflow", &with_leaf));
        let stripped = |frames: &[u32]| {
            let stack: String =
                frames.iter().map(|at| format!("  #0 0x1  (/x+{at:#x})\n")).collect();
            let text = format!("==1==ERROR: MemRezz: stack-overflow on\n{stack}");
            Signature::of(&Report::parse(&text).unwrap())
        };
        assert_eq!(stripped(&[9, 1, 2, 1, 2, 1, 2]), stripped(&[7, 2, 1, 2, 1, 2, 1]));
    }

    #[test]
    fn an_id_is_a_plain_file_name() {
        let id = signature("../x", &["a::b/../c(int) /x.c:1"]).id();
        assert!(id.starts_with("___x-a__b____c-"), "{id}");
    }

    #[test]
    fn a_symptom_needs_a_fitting_cause_on_its_own_line() {
        let at = |kind, line| signature(kind, &[&format!("f /x.c:{line}:1")]);
        let index = at("out-of-bounds-index", 1);
        assert!(index.is_symptom_of(&at("stack-buffer-overflow", 1)));
        assert!(!index.is_symptom_of(&at("stack-buffer-overflow", 2)));
        assert!(!index.is_symptom_of(&at("FPE", 1)) && !at("SEGV", 1).is_symptom_of(&index));
        assert!(!at("signed-integer-overflow", 1).is_symptom_of(&at("SEGV", 1)));
    }
}
