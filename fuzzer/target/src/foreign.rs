//! Programs that other tools built, and what they need to run one input with no fuzzer.

use crate::sanitizers::Sanitizer;
use crate::target::Target;
use memchr::memmem;
use memrezz_abi::afl;
use memrezz_abi::channel::CHANNEL_VARIABLE;
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;

const PRELOAD_VARIABLE: &str = "LD_PRELOAD";

const IN_LIBFUZZER: &[u8] = b"libFuzzer: deadly signal";
const IN_AFL_DRIVER: &[u8] = b"To run the target function on individual input";
const LIBFUZZER_MEGABYTES: u32 = 2048;
const UBSAN_RUNTIME: &str = "libclang_rt.ubsan_standalone-x86_64.so";

/// Whether a program, given as its bytes, has libFuzzer's `main` or that of AFL++'s driver.
pub fn has_engine(program: &[u8]) -> bool {
    has(program, IN_LIBFUZZER) || has(program, IN_AFL_DRIVER)
}

pub(crate) fn has(program: &[u8], text: &[u8]) -> bool {
    memmem::find(program, text).is_some()
}

/// Of a foreign build. Any other program may use these statuses as it likes, and its sanitizer's
/// report tells of an error anyway.
pub(crate) fn error_statuses(program: &[u8]) -> &'static [i32] {
    let is_afl_build = has(program, afl::MAP_VARIABLE.to_bytes());
    match Sanitizer::of(program) {
        _ if has(program, IN_LIBFUZZER) => &[77, 71, 70, 23],
        Some(Sanitizer::Address | Sanitizer::Leak) if is_afl_build => &[23],
        Some(Sanitizer::Memory) if is_afl_build => &[77, 86],
        _ => &[],
    }
}

/// Whether a program without the runtime gets `LD_BIND_NOW`, which spares every worker resolving
/// the same symbols. It would refuse a plugin that names a function which is never called.
pub(crate) fn binds_early(program: &[u8]) -> bool {
    !has(program, b"\0dlopen\0")
}

/// AFL++'s driver reads its file where MSan does not see it, so every input seems uninitialised.
pub fn hides_input_from_msan(program: &[u8]) -> bool {
    has(program, IN_AFL_DRIVER) && Sanitizer::of(program) == Some(Sanitizer::Memory)
}

/// Whether `target`, whose file holds `program`, is a binary that runs without MemRezz's runtime.
/// Only a binary can be judged unseen: a script may start an instrumented program.
pub fn is_foreign(target: &Target, program: &[u8]) -> bool {
    !target.is_emulated() && program.starts_with(b"\x7fELF") && !has_runtime(program)
}

pub(crate) fn has_runtime(program: &[u8]) -> bool {
    has(program, CHANNEL_VARIABLE.to_bytes())
}

/// The command line that runs one input with no fuzzer. `program` is what the target's file holds.
pub fn standalone(target: &Target, program: &[u8]) -> Target {
    let mut target = target.clone();
    if !is_foreign(&target, program) {
        target.has_runtime = !target.is_emulated() && program.starts_with(b"\x7fELF");
        return target;
    }
    target.error_statuses = error_statuses(program);
    if has(program, IN_LIBFUZZER) && target.memory_limit.0 != LIBFUZZER_MEGABYTES {
        target.args.insert(0, format!("-rss_limit_mb={}", target.memory_limit.0).into());
    }
    // Given no file, libFuzzer would start to fuzz, and AFL++'s driver would read nothing.
    if target.reads_stdin() && has_engine(program) {
        target.args.push("@@".into());
    }
    // Without a runtime to print their stacks, all traps would be one bug.
    if Sanitizer::of(program) == Some(Sanitizer::Traps)
        && let Some(runtime) = ubsan_runtime()
    {
        preload(&mut target, runtime.into());
    }
    target
}

/// Puts `library` before those that the target preloads already.
pub fn preload(target: &mut Target, mut library: OsString) {
    let earlier = target.variables.extract_if(.., |(name, _)| *name == PRELOAD_VARIABLE).last();
    if let Some(others) =
        earlier.map(|(_, list)| list).or_else(|| std::env::var_os(PRELOAD_VARIABLE))
    {
        library.extend([" ".into(), others]);
    }
    target.variables.push((PRELOAD_VARIABLE, library));
}

/// That of the newest clang on the path. Any version prints a stack.
fn ubsan_runtime() -> Option<PathBuf> {
    ["clang-22", "clang-19", "clang"].into_iter().find_map(|clang| {
        let answer = Command::new(clang).arg(format!("-print-file-name={UBSAN_RUNTIME}")).output();
        let path = PathBuf::from(String::from_utf8(answer.ok()?.stdout).ok()?.trim_end());
        (path.is_absolute() && path.is_file()).then_some(path)
    })
}
