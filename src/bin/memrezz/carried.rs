//! The files that `memrezz` carries inside it.

use clap::ValueEnum;
use memrezz_driver::Toolchain;
use std::path::PathBuf;

macro_rules! carried {
    ($name:literal) => {
        include_bytes!(concat!(env!("OUT_DIR"), "/", $name))
    };
}

pub static EMULATOR: memrezz_target::emulation::Files = memrezz_target::emulation::Files {
    plugin: carried!("qemu-plugin.so"),
    guests: [
        [carried!("guest-x86_64-plain.so"), carried!("guest-x86_64-checks.so")],
        [carried!("guest-aarch64-plain.so"), carried!("guest-aarch64-checks.so")],
    ],
};

#[derive(Clone, Copy, ValueEnum)]
pub enum Carried {
    /// The plugin, for AFL_CUSTOM_MUTATOR_LIBRARY
    AflPlugin,
    /// The folder of the header for other custom mutators
    AflInclude,
    /// The runtime, for LD_PRELOAD into a program that loads instrumented libraries
    Runtime,
}

impl Carried {
    pub fn unpack(self) -> anyhow::Result<PathBuf> {
        const PLUGIN: &str = "memrezz-afl.so";
        const RUNTIME: &str = "memrezz-runtime.so";
        let folder = Toolchain {
            llvm_major: env!("MEMREZZ_LLVM_MAJOR"),
            llvm_programs: env!("MEMREZZ_LLVM_PROGRAMS"),
            identity: concat!(env!("MEMREZZ_PLUGIN_IDENTITY"), env!("MEMREZZ_FILES_IDENTITY")),
            files: &[
                (PLUGIN, carried!("memrezz-afl.so")),
                ("memrezz-afl.h", carried!("memrezz-afl.h")),
                (RUNTIME, carried!("memrezz-runtime.so")),
            ],
        }
        .unpack()?;
        Ok(match self {
            Self::AflPlugin => folder.join(PLUGIN),
            Self::AflInclude => folder,
            Self::Runtime => folder.join(RUNTIME),
        })
    }
}
