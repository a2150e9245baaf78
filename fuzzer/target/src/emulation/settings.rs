//! The options that say how to emulate.

use anyhow::{Result, ensure};
use memrezz_abi::emulation::is_release_of;
use std::ffi::OsString;
use std::path::{PathBuf, absolute};

pub const HEADING: &str = "Emulation";

#[derive(clap::Args, Clone)]
pub struct Settings {
    /// The folder that holds the program's loader and libraries [default: $QEMU_LD_PREFIX, /, or else
    /// Debian's /usr/ARCHITECTURE-linux-gnu]
    #[arg(help_heading = HEADING, long, short = 'L', value_name = "DIR")]
    pub(crate) sysroot: Option<PathBuf>,
    /// The emulator [default: $MEMREZZ_QEMU, or else qemu-ARCHITECTURE in PATH]
    #[arg(help_heading = HEADING, long, value_name = "FILE")]
    pub(crate) qemu: Option<PathBuf>,
    /// Instrument only this program or library, such as libxml2; may be repeated
    #[arg(help_heading = HEADING, long = "module", value_name = "NAME", value_parser = instrumentable)]
    pub(crate) modules: Vec<String>,
    /// Leave this program or library alone; may be repeated
    #[arg(help_heading = HEADING, long = "exclude-module", value_name = "NAME")]
    pub(crate) excluded_modules: Vec<String>,
    /// Check no access and keep the program's allocator: only fatal signals are bugs
    #[arg(help_heading = HEADING, long)]
    pub(crate) no_checks: bool,
}

fn instrumentable(name: &str) -> Result<String> {
    ensure!(
        !is_release_of(name, "libc"),
        "the C library is always checked, and gives no feedback; name the code that calls it"
    );
    Ok(name.to_owned())
}

impl Settings {
    /// A command line that gives the same settings, in any working directory.
    pub(crate) fn arguments(&self) -> Result<Vec<OsString>> {
        let mut arguments = Vec::new();
        if let Some(sysroot) = &self.sysroot {
            arguments.extend(["--sysroot".into(), absolute(sysroot)?.into()]);
        }
        if let Some(qemu) = &self.qemu {
            let is_bare_name = qemu.components().count() == 1;
            let qemu = if is_bare_name { qemu.clone() } else { absolute(qemu)? };
            arguments.extend(["--qemu".into(), qemu.into()]);
        }
        for (option, names) in
            [("--module", &self.modules), ("--exclude-module", &self.excluded_modules)]
        {
            arguments.extend(names.iter().flat_map(|name| [option.into(), name.into()]));
        }
        arguments.extend(self.no_checks.then(|| "--no-checks".into()));
        Ok(arguments)
    }
}
