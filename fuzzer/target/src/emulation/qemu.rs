//! Finds a QEMU that can load the plugin.

use anyhow::{Context, Result, ensure};
use memrezz_abi::emulation::Architecture;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

const VARIABLE: &str = "MEMREZZ_QEMU";
const HOW_TO_GET: &str = "On Debian 12: apt install qemu-user. Debian 13's is static, so there \
    build QEMU with `./configure --enable-plugins \
    --target-list=x86_64-linux-user,aarch64-linux-user && make`, and name it with --qemu";
const UNAFFECTED: &str = "programs built with memrezz-cc work without it";

pub fn find(architecture: Architecture, chosen: Option<&Path>) -> Result<PathBuf> {
    let name = format!("qemu-{}", architecture.name());
    let from_variable = || std::env::var_os(VARIABLE).filter(|path| !path.is_empty());
    let qemu = chosen.map(Path::to_owned).or_else(|| from_variable().map(PathBuf::from));
    let qemu = qemu.unwrap_or_else(|| name.clone().into());
    let shown = qemu.display();
    // The target's libraries are not for QEMU.
    let mut ask = Command::new(&qemu);
    let help = ask.arg("-h").env_remove("LD_LIBRARY_PATH").stdin(Stdio::null()).output();
    let help = help.with_context(|| {
        format!(
            "cannot run {shown}. {HOW_TO_GET}. Only `memrezz emulate` and -Q need it; {UNAFFECTED}"
        )
    })?;
    let help = String::from_utf8_lossy(&help.stdout);
    ensure!(
        help.contains("-plugin"),
        "{shown} has no plugin support, as no statically linked QEMU has, so it could run the \
         program but not check it or count its edges. {HOW_TO_GET}; {UNAFFECTED}"
    );
    let guest = help.split_once("compiled for ").and_then(|(_, rest)| rest.split(' ').next());
    ensure!(
        guest.is_none_or(|guest| guest == architecture.name()),
        "{shown} emulates {}, but the program needs {name}; correct --qemu or {VARIABLE}",
        guest.unwrap_or_default()
    );
    Ok(qemu)
}
