//! Adds MemRezz's arguments to the user's.

use crate::afl_macros;
use crate::clang::Language;
use crate::request::Request;
use crate::settings::Settings;
use memrezz_abi::libfuzzer::ENGINE;
use memrezz_abi::module::{FRONT_END_ATTRIBUTE, Sanitizer};
use memrezz_abi::symbols::{CHECKS_LEAKS, LINKED_SANITIZER, RECOVERS, SANITIZER_NUMBERS};
use std::ffi::OsString;
use std::path::Path;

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

#[derive(Clone, Copy)]
pub struct Parts<'a> {
    pub llvm_major: &'a str,
    /// The folder that holds the pass and the runtime.
    pub files: &'a Path,
    /// For the link of a program: the archive that a harness needs.
    pub engine: Option<&'a Path>,
}
pub fn for_clang(
    request: &Request,
    settings: &Settings,
    language: Language,
    Parts { llvm_major, files, engine }: Parts,
    order: Order,
) -> Vec<OsString> {
    let with_file = |prefix: &str, name: &str| {
        OsString::from_iter([prefix.as_ref(), files.join(name).as_os_str()])
    };
    let mut front_end = vec![with_file("-fpass-plugin=", "pass.so")];
    // Without this, the checks' slow paths lie in the middle of the loops that they belong to.
    front_end.extend(["-mllvm", "-force-loop-cold-block"].map(OsString::from));
    // With any kind of coverage, the front end heeds `no_sanitize("coverage")`. This one alone adds no code.
    front_end.push("-fsanitize-coverage-indirect-calls".into());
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
        line.extend(flags.map(OsString::from));
        line.extend(afl_macros::definitions().map(OsString::from));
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
    if let Some(engine) = engine {
        // A harness must not pick up some archive's `main`.
        if request.links_harness {
            early.extend([with_file("", "main.o"), "--undefined=LLVMFuzzerTestOneInput".into()]);
            early.push(format!("--undefined={ENGINE}").into());
        }
        late.push(engine.into());
        late.extend(request.names_libfuzzer.then(|| with_file("", "no_test.a")));
        if order == Order::AllocatorFirst {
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
        if request.recovers {
            late.push(format!("--defsym={RECOVERS}={SANITIZER_NUMBERS}").into());
        }
        late.extend(libraries(request, language).into_iter().map(OsString::from));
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

/// Those that the runtime needs, and those that clang adds for its sanitizers and its fuzzer.
fn libraries(request: &Request, language: Language) -> Vec<&'static str> {
    if request.omits_default_libraries {
        return vec!["-lc", "-lgcc_s"];
    }
    let mut libraries = Vec::new();
    if request.links_harness && matches!(language, Language::C) && !request.has("-nostdlib++") {
        libraries.push(match [request.has("-stdlib=libc++"), request.has("-static-libstdc++")] {
            [true, _] => "-lc++",
            [false, true] => "-l:libstdc++.a",
            [false, false] => "-lstdc++",
        });
    }
    if request.links_harness || request.checks_leaks() {
        libraries.extend(["-lm", "-lresolv"]);
        // Each library that is loaded makes every fork slower.
        libraries = [&["--push-state", "--as-needed"][..], &libraries, &["--pop-state"]].concat();
    }
    libraries
}

fn each_after(flag: &str, values: Vec<OsString>) -> impl Iterator<Item = OsString> {
    values.into_iter().flat_map(move |value| [flag.into(), value])
}
