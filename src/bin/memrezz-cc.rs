//! The compiler, which is `memrezz-c++` too.

use memrezz_driver::Toolchain;
use std::process::ExitCode;

macro_rules! carried {
    ($($name:literal),*) => { &[$(($name, include_bytes!(concat!(env!("OUT_DIR"), "/", $name)))),*] };
}

fn main() -> ExitCode {
    memrezz_driver::main(&Toolchain {
        llvm_major: env!("MEMREZZ_LLVM_MAJOR"),
        llvm_programs: env!("MEMREZZ_LLVM_PROGRAMS"),
        identity: env!("MEMREZZ_FILES_IDENTITY"),
        files: carried!(
            "pass.so",
            "runtime.o",
            "main.o",
            "run_driver.o",
            "no_test.a",
            "exports.txt",
            "compiler_cache.h"
        ),
    })
}
