//! Instrumented code is valid IR, and computes what clang's own build does, logging or not.

use crate::support::{Workspace, build, cc, cxx, llvm_tool, stdout, succeed};
use crate::{TIMEOUT, fixture, start};
use memrezz_abi::channel::flags::{LOG_COMPARISONS, LOG_LOADS, LOG_STORES};
use memrezz_fuzzer_feedback::Run;
use memrezz_target::executor::{Executor, Request};
use std::fs;
use std::process::Command;

const LEVELS: [&str; 4] = ["-O0", "-O1", "-O2", "-O3"];
const VARIANTS: [&[&str]; 8] = [
    &["-O2", "--memrezz-sanitizer=token-lite"],
    &["-O2", "--memrezz-sanitizer=token-paper", "--memrezz-feedback=address"],
    &["-O2", "--memrezz-sanitizer=min-shadow"],
    &["-O2", "--memrezz-sanitizer=tree"],
    &["-O2", "--memrezz-sanitizer=none"],
    &["-O2", "--memrezz-feedback=none"],
    &["-Os", "-fPIC", "-fstack-protector-all"],
    &["-O2", "-g", "-flto", "-fuse-ld=lld"],
];

/// A release build of clang does not verify what passes hand to its back end.
fn verifies(name: &str) {
    let folder = Workspace::empty();
    let bitcode = folder.path("module.bc");
    let levels = LEVELS.into_iter().flat_map(|level| [[level, "-g0"], [level, "-g"]]);
    // With AVX-512, loops get masked loads, stores, gathers and scatters.
    let others = [
        ["-O3", "-march=skylake-avx512"],
        ["-O2", "--memrezz-sanitizer=min-shadow"],
        ["-O2", "--memrezz-sanitizer=tree"],
    ];
    for flags in levels.chain(others) {
        let mut compiler = Command::new(if name.ends_with(".c") { cc() } else { cxx() });
        compiler.args(flags).args(["-c", "-emit-llvm", "-o"]).arg(&bitcode);
        succeed(compiler.arg(fixture(name)));
        let mut opt = Command::new(llvm_tool("opt"));
        let verified = succeed(opt.args(["-passes=verify", "-S"]).arg(&bitcode));
        assert!(stdout(&verified).contains("__memrezz"), "{flags:?} left the pass out");
        // Bad debug information is only a warning.
        assert!(verified.stderr.is_empty(), "{flags:?}: {}", crate::support::stderr(&verified));
    }
}

fn computes_as_clang_does(name: &str, builds: &[&[&str]]) {
    let folder = Workspace::empty();
    let reference = folder.path("reference");
    let clang = llvm_tool(if name.ends_with(".c") { "clang" } else { "clang++" });
    succeed(Command::new(clang).arg(fixture(name)).arg("-o").arg(&reference));
    let expected = stdout(&succeed(&mut Command::new(reference)));
    for flags in builds {
        let program = build(folder.root(), &fixture(name), flags);
        assert_eq!(stdout(&succeed(&mut Command::new(&program))), expected, "{flags:?}");

        let output = tempfile::Builder::new().append(true).tempfile().unwrap();
        let mut executor = start(&program, Some(output.as_file().try_clone().unwrap()));
        let [plain, logging] = [0, LOG_LOADS | LOG_STORES | LOG_COMPARISONS].map(|logs| {
            let mut run = Run::default();
            output.as_file().set_len(0).unwrap();
            let failure =
                executor.inspect(b"", Request::new(logs, TIMEOUT), &mut run).unwrap().failure;
            assert_eq!(fs::read_to_string(&output).unwrap(), expected, "{flags:?}, logs {logs}");
            assert_eq!(failure, None, "{flags:?}, logs {logs}");
            run
        });
        assert_eq!(plain.hits, logging.hits, "{flags:?}");
        assert!(plain.features.is_empty());
        assert_eq!(logging.features.is_empty(), flags.contains(&"--memrezz-feedback=none"));
    }
}

macro_rules! programs {
    ($($module:ident: $file:literal),*) => {$(
        mod $module {
            #[test]
            fn passes_the_verifier() {
                super::verifies($file);
            }

            #[test]
            fn computes_as_clang_does() {
                let levels = super::LEVELS.each_ref().map(std::slice::from_ref);
                super::computes_as_clang_does($file, &levels);
            }
        }
    )*};
}

programs!(calls: "calls.c", control: "control.c", data: "data.c", objects: "objects.cpp");

#[test]
fn other_settings_compute_the_same() {
    for name in ["calls.c", "control.c", "data.c"] {
        computes_as_clang_does(name, &VARIANTS);
    }
}
