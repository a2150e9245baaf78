//! Adds MemRezz's arguments to the user's.

use crate::clang::Language;
use crate::request::{Product, Request};
use crate::settings::Settings;
use memrezz_abi::module::{FRONT_END_ATTRIBUTE, Sanitizer};
use memrezz_abi::symbols::{CHECKS_LEAKS, LINKED_SANITIZER, SANITIZER_NUMBERS};
use std::ffi::OsString;
use std::path::Path;

/// AFL++'s macros for deferred and persistent runs. The labels keep C++ from mangling the names.
/// A second call of the loop's test would give a process's later runs an edge that its first lacks.
const AFL_MACROS: [&str; 7] = [
    "-D__AFL_HAVE_MANUAL_CONTROL=1",
    "-D__AFL_COMPILER=1",
    "-D__AFL_FUZZ_INIT()=extern int memrezz_needs_no_declarations",
    "-D__AFL_INIT()=__extension__({ extern void memrezz_afl_init(void) __asm__(\"__memrezz_afl_init\"); memrezz_afl_init(); })",
    "-D__AFL_LOOP(runs)=__extension__({ extern int memrezz_afl_loop(unsigned) __asm__(\"__memrezz_afl_loop\") __attribute__((__noduplicate__)); memrezz_afl_loop(runs); })",
    "-D__AFL_FUZZ_TESTCASE_BUF=__extension__({ extern unsigned char *memrezz_afl_buffer __asm__(\"__memrezz_afl_buffer\"); memrezz_afl_buffer; })",
    "-D__AFL_FUZZ_TESTCASE_LEN=__extension__({ extern unsigned memrezz_afl_length(void) __asm__(\"__memrezz_afl_length\"); memrezz_afl_length(); })",
];

/// The front end must believe that ASan is on. Only then does it mark scopes, honour `no_sanitize`
/// and ignore lists, and keep the optimiser from widening loads. ASan's own pass is left idle.
const AS_FOR_ASAN: [&str; 6] = [
    "-fsanitize=address",
    "-fsanitize-address-use-after-scope",
    "-mllvm",
    "-asan-constructor-kind=none",
    "-mllvm",
    "-asan-globals=0",
];

/// Where the runtime's `malloc`, or for a library the C library's, stands among a link's inputs.
#[derive(Clone, Copy, PartialEq)]
pub enum Order {
    /// So that a program's own `getline` or `operator new` is still picked from its archives.
    OwnCodeFirst,
    AllocatorFirst,
}

/// `files` is the folder that holds the pass and the runtime.
pub fn for_clang(
    request: &Request,
    settings: &Settings,
    language: Language,
    llvm_major: &str,
    files: &Path,
    order: Order,
) -> Vec<OsString> {
    let with_file = |prefix: &str, name: &str| {
        OsString::from_iter([prefix.as_ref(), files.join(name).as_os_str()])
    };
    let mut front_end = vec![with_file("-fpass-plugin=", "pass.so")];
    // Without this, the checks' slow paths lie in the middle of the loops that they belong to.
    front_end.extend(["-mllvm", "-force-loop-cold-block"].map(OsString::from));
    // The value shows the settings to a compiler cache that stands between the driver and clang.
    let attribute = format!("{FRONT_END_ATTRIBUTE}={}", settings.summary());
    front_end.extend(["-default-function-attr".into(), attribute.into()]);
    if settings.sanitizer != Sanitizer::None && !request.declines_checks {
        front_end.extend(AS_FOR_ASAN.map(OsString::from));
        // Later versions warn when they skip a module that the pass has marked as done.
        if llvm_major != "19" {
            front_end.extend(["-mllvm", "-ignore-redundant-instrumentation"].map(OsString::from));
        }
    }
    // These come first, so that the user's flags win.
    let mut line = vec![OsString::from("--start-no-unused-arguments")];
    line.extend(each_after("-Xclang", front_end));
    for list in &request.ignore_lists {
        let flag = OsString::from(format!("-fsanitize-ignorelist={list}"));
        line.extend([flag.clone(), "-Xclang".into(), flag]);
    }
    if request.has_source {
        // Reports need lines, and the stacks of allocations need frame pointers.
        let flags = ["-gline-tables-only", "-fno-omit-frame-pointer", "-momit-leaf-frame-pointer"];
        line.extend(flags.into_iter().chain(AFL_MACROS).map(OsString::from));
    }
    if settings.counts_lines {
        // Unless it is given a path, a program would leave a profile wherever the build runs it.
        line.extend(["-fprofile-instr-generate=/dev/null".into(), "-fcoverage-mapping".into()]);
    }
    if request.saves_temporaries {
        // Clang's assembler warns about the DWARF 5 of preprocessed source.
        line.push("-fdebug-default-version=4".into());
    }
    line.push("--end-no-unused-arguments".into());
    let (mut early, mut late) = (Vec::new(), Vec::new());
    if request.product == Some(Product::Program) {
        // A harness must not pick up some archive's `main`.
        if request.links_harness {
            early.extend([with_file("", "harness.o"), "--undefined=LLVMFuzzerTestOneInput".into()]);
        } else if order == Order::AllocatorFirst {
            early.push(with_file("", "runtime.o"));
        } else {
            late.push(with_file("", "runtime.o"));
        }
        if request.has_static_cxx_library(language) {
            // `operator new` refers to `std::__throw_bad_alloc` weakly, which takes nothing from an archive.
            early.push("--undefined=_ZSt17__throw_bad_allocv".into());
        }
        late.push(with_file("--dynamic-list=", "exports.txt"));
        if ![Sanitizer::default(), Sanitizer::None].contains(&settings.sanitizer) {
            let offset = settings.sanitizer as usize * size_of::<u32>();
            late.push(format!("--defsym={LINKED_SANITIZER}={SANITIZER_NUMBERS}+{offset}").into());
        }
        if request.checks_leaks() {
            // Linkers disagree on what a plain number means in a program that can be moved.
            late.push(format!("--defsym={CHECKS_LEAKS}={SANITIZER_NUMBERS}").into());
        }
        if request.omits_default_libraries {
            late.extend(["-lc".into(), "-lgcc_s".into()]);
        }
    } else if order == Order::AllocatorFirst {
        early.push("-lc".into());
    }
    line.into_iter()
        .chain(each_after("-Xlinker", early))
        .chain(request.arguments.iter().cloned())
        .chain(each_after("-Xlinker", late))
        .chain(request.trailing.iter().cloned())
        .collect()
}

fn each_after(flag: &str, values: Vec<OsString>) -> impl Iterator<Item = OsString> {
    values.into_iter().flat_map(move |value| [flag.into(), value])
}
