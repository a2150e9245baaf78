//! QEMU's command line.

use super::plan::Plan;
use crate::target::Target;
use anyhow::{Context, Result};
use memrezz_abi::emulation::{
    Architecture, Depth, GUEST_FD, GUEST_NAME, PLUGIN_FD, Start, argument, file_name,
};
use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::Write;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::Command;

const LIBRARY_PATH: &str = "LD_LIBRARY_PATH";
const PRELOAD: &str = "LD_PRELOAD";

/// What `memrezz` carries inside it.
pub struct Files {
    pub plugin: &'static [u8],
    /// For each [`Architecture`]: the guest library without the checks, and with them.
    pub guests: [[&'static [u8]; 2]; 2],
}

/// Also readies this process to become the command.
pub fn prepare(plan: &Plan, target: &Target, name: &OsStr, files: &Files) -> Result<Command> {
    let mut command = Command::new(&plan.qemu);
    let plugin = hand_over("memrezz-plugin.so", files.plugin, PLUGIN_FD)?;
    command.arg("-plugin").arg(plugin_option(&plugin, plan));
    if let Some(sysroot) = &plan.sysroot {
        command.arg("-L").arg(sysroot);
    }
    if plan.architecture == Architecture::Aarch64 && std::env::var_os("QEMU_CPU").is_none() {
        // The architecture's own cipher for signing pointers is many times slower.
        command.args(["-cpu", "max,pauth-impdef=on"]);
    }
    let mut preloads = Vec::from_iter(std::env::var_os(PRELOAD));
    if plan.start != Start::SystemCall {
        let guests = files.guests[plan.architecture as usize];
        let guest = guests[usize::from(plan.depth == Depth::Checks)];
        preloads.extend(plan.may_lack_dlsym.then(|| "libdl.so.2".into()));
        preloads.insert(0, hand_over(GUEST_NAME, guest, GUEST_FD)?.into());
    }
    if !preloads.is_empty() {
        set_for_guest(&mut command, PRELOAD, &preloads.join(OsStr::new(":")));
    }
    if let Some(folders) = &target.library_path {
        set_for_guest(&mut command, LIBRARY_PATH, folders);
    }
    command.arg("-0").arg(name).arg(&target.program).args(&target.args);

    // With a limit of one byte, QEMU would leave an empty core file for each crash.
    if let (1, most) = getrlimit(Resource::RLIMIT_CORE)? {
        setrlimit(Resource::RLIMIT_CORE, 0, most)?;
    }
    Ok(command)
}

/// Leaves `bytes` open as `descriptor`, and returns a path that leads there.
fn hand_over(name: &str, bytes: &[u8], descriptor: i32) -> Result<String> {
    let open = || -> Result<()> {
        let mut file = File::from(memfd_create(name, MFdFlags::MFD_CLOEXEC)?);
        file.write_all(bytes)?;
        // SAFETY: nothing else in this process uses the number.
        nix::errno::Errno::result(unsafe { nix::libc::dup2(file.as_raw_fd(), descriptor) })?;
        Ok(())
    };
    open().with_context(|| format!("cannot put {name} in memory; check `ulimit -f` and `-n`"))?;
    let path = format!("/proc/self/fd/{descriptor}");
    anyhow::ensure!(Path::new(&path).exists(), "emulation needs /proc; mount it");
    Ok(path)
}

fn plugin_option(file: &str, plan: &Plan) -> String {
    let mut pairs = vec![
        ("file", file),
        (argument::ARCHITECTURE, plan.architecture.name()),
        (argument::DEPTH, plan.depth.name()),
        (argument::START, plan.start.name()),
    ];
    for (key, names) in [
        (argument::MODULE, &plan.settings.modules),
        (argument::EXCLUDED, &plan.settings.excluded_modules),
    ] {
        pairs.extend(names.iter().map(|name| (key, file_name(name))));
    }
    let pair = |(key, value): (&str, &str)| format!("{key}={}", value.replace(',', ",,"));
    pairs.into_iter().map(pair).collect::<Vec<_>>().join(",")
}

/// Keeps a variable of the loader's from QEMU itself, unless it has a comma, at which QEMU would
/// split it.
fn set_for_guest(command: &mut Command, name: &str, value: &OsStr) {
    if value.as_bytes().contains(&b',') && name == LIBRARY_PATH {
        command.env(name, value);
    } else {
        let setting: OsString = [name.as_ref(), value].join(OsStr::new("="));
        command.env_remove(name).arg("-E").arg(setting);
    }
}
