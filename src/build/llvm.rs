//! Finds the LLVM to build for. One build of the pass serves one major version.

use crate::command::run;
use anyhow::{Context, Result, ensure};
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;

const CHOICE: &str = "MEMREZZ_LLVM_CONFIG";
const MAJORS: [&str; 2] = ["19", "22"];

pub struct Llvm {
    config: OsString,
    pub major: String,
    pub programs: PathBuf,
}

impl Llvm {
    pub fn find() -> Result<Self> {
        println!("cargo::rerun-if-env-changed={CHOICE}");
        if let Some(config) = std::env::var_os(CHOICE) {
            return Self::at(config).with_context(|| format!("cannot use {CHOICE}"));
        }
        let names = MAJORS
            .iter()
            .map(|major| format!("llvm-config-{major}"))
            .chain(["llvm-config".to_owned()]);
        names.map(OsString::from).find_map(|config| Self::at(config).ok()).with_context(|| {
            format!("cannot find LLVM 19 or 22 with its clang. Run `make packages`, or set {CHOICE} to its llvm-config")
        })
    }

    fn at(config: OsString) -> Result<Self> {
        let mut llvm = Self { config, major: String::new(), programs: PathBuf::new() };
        let version = llvm.ask("--version")?;
        llvm.major = version.split('.').next().unwrap_or_default().to_owned();
        ensure!(
            MAJORS.contains(&llvm.major.as_str()),
            "it is LLVM {version}, and MemRezz builds for LLVM 19 or 22"
        );
        llvm.programs = llvm.ask("--bindir")?.into();
        ensure!(
            llvm.programs.join("clang++").is_file(),
            "{} has no clang++",
            llvm.programs.display()
        );
        Ok(llvm)
    }

    pub fn ask(&self, question: &str) -> Result<String> {
        run(Command::new(&self.config).arg(question))
    }

    pub fn symbolizer(&self) -> PathBuf {
        self.programs.join("llvm-symbolizer")
    }

    pub fn tool(&self, name: &str) -> Command {
        Command::new(self.programs.join(name))
    }
}
