//! What the harness has said of itself, as [`memrezz_abi::libfuzzer`] lays out.

use crate::flags::Flags;
use anyhow::{Context, Result};
use memrezz_abi::libfuzzer::DEFAULTS_VARIABLE;
use memrezz_target::{MemoryLimit, Target};
use nix::sys::signal::Signal;
use std::ffi::{CString, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

pub struct Harness {
    /// As it was typed.
    pub name: OsString,
    pub path: PathBuf,
    pub log_path: String,
    /// How ASan would end it after a report.
    pub exit_code: u8,
    pub aborts_on_error: bool,
    reported_signals: usize,
    pub may_read_flags: bool,
    pub first_arguments: Vec<OsString>,
    /// As `LLVMFuzzerInitialize` has left them.
    pub arguments: Vec<OsString>,
}

impl Harness {
    pub fn from_arguments(arguments: impl Iterator<Item = OsString>) -> Result<Self> {
        let harness = Self::read(arguments).context("this option is for harnesses to pass")?;
        // It would else be known by the number of a descriptor.
        let name = Path::new(&harness.name).file_name().unwrap_or_default();
        let _ = nix::sys::prctl::set_name(&CString::new(name.as_bytes())?);
        Ok(harness)
    }

    fn read(mut words: impl Iterator<Item = OsString>) -> Option<Self> {
        let (name, path) = (words.next()?, words.nth(1)?.into());
        let log_path = words.next()?.into_string().ok()?;
        let mut number = || words.next()?.to_str()?.parse::<usize>().ok();
        let [exit_code, aborts, reported_signals, may_read_flags, count] =
            [number()?, number()?, number()?, number()?, number()?];
        Some(Self {
            name,
            path,
            log_path,
            exit_code: exit_code as u8,
            aborts_on_error: aborts != 0,
            reported_signals,
            may_read_flags: may_read_flags != 0,
            first_arguments: words.by_ref().take(count).collect(),
            arguments: words.collect(),
        })
    }

    /// Whether ASan's options ask it to take this signal from libFuzzer.
    pub fn reports(&self, signal: Signal) -> bool {
        self.reported_signals & 1 << signal as usize != 0
    }

    pub fn target(&self, flags: &Flags) -> Result<Target> {
        let mut target = Target::new(&[&self.path])?;
        let megabytes = |name| flags.number(name).clamp(0, u32::MAX.into()) as u32;
        let leaks = if flags.is_on("detect_leaks") { "" } else { ":detect_leaks=0" };
        let defaults = format!(
            "report_name=AddressSanitizer:allocator_may_return_null=0:malloc_call_limit_mb={}{leaks}",
            megabytes("malloc_limit_mb")
        );
        target.variables.push((DEFAULTS_VARIABLE.to_str()?, defaults.into()));
        target.args.clone_from(&self.first_arguments);
        target.memory_limit = MemoryLimit(megabytes("rss_limit_mb"));
        target.shows_output = [1, 2].map(|bit| flags.number("close_fd_mask") & bit == 0);
        (target.keeps_files, target.has_runtime) = (true, true);
        Ok(target)
    }
}
