//! Decides how a program is emulated, and refuses one that cannot be checked.

use super::program::Program;
use super::qemu;
use super::settings::Settings;
use anyhow::{Result, bail, ensure};
use memrezz_abi::emulation::{Architecture, Depth, Start};
use memrezz_abi::symbols::REGISTER_MODULE;
use std::path::{Path, PathBuf};

/// Their shadow memory would take QEMU hours to map.
const OTHER_SANITIZERS: [&str; 3] = ["__asan_init", "__msan_init", "__tsan_init"];

pub struct Plan {
    pub qemu: PathBuf,
    pub architecture: Architecture,
    pub sysroot: Option<PathBuf>,
    /// The guest library needs it, and an old glibc keeps it in `libdl`.
    pub may_lack_dlsym: bool,
    pub depth: Depth,
    pub start: Start,
    pub settings: Settings,
}

impl Plan {
    pub fn new(path: &Path, settings: &Settings) -> Result<Self> {
        let (program, shown) = (Program::read(path)?, path.display());
        ensure!(
            !program.defines(REGISTER_MODULE),
            "{shown} was built with memrezz-cc and checks itself; run it without -Q or `emulate`"
        );
        ensure!(
            !OTHER_SANITIZERS.iter().any(|name| program.mentions(name)),
            "{shown} was built with a sanitizer, which cannot run under emulation; use a plain \
             build, or run this one without -Q or `emulate`"
        );
        let start = match program.has_glibc() {
            true if program.starts_through_c_library() => Start::Main,
            true => Start::Constructors,
            false => Start::SystemCall,
        };
        let depth = match obstacle_to_checks(&program) {
            None if settings.no_checks => Depth::Edges,
            None => Depth::Checks,
            Some(_) if settings.no_checks => Depth::Feedback,
            Some((cause, remedy)) => bail!(
                "{shown} {cause}, so its allocator cannot be replaced and no heap error would be \
                 seen. Use {remedy}, or add --no-checks to look for fatal signals alone"
            ),
        };
        let sysroot = sysroot(&program, path, settings)?;
        Ok(Self {
            may_lack_dlsym: sysroot.is_some() && !program.needs_recent_glibc,
            qemu: qemu::find(program.architecture, settings.qemu.as_deref())?,
            architecture: program.architecture,
            sysroot,
            depth,
            start,
            settings: settings.clone(),
        })
    }
}

/// The cause, and the build that would do.
fn obstacle_to_checks(program: &Program) -> Option<(&'static str, &'static str)> {
    if program.loader.is_none() {
        Some(("is statically linked", "a dynamically linked build"))
    } else if !program.has_glibc() {
        Some(("has another C library than glibc", "a build for glibc"))
    } else {
        program.has_own_malloc.then_some(("has its own malloc", "a build with the C library's"))
    }
}

/// `None` if the program runs with this machine's own libraries.
fn sysroot(program: &Program, path: &Path, settings: &Settings) -> Result<Option<PathBuf>> {
    let from_variable = std::env::var_os("QEMU_LD_PREFIX").filter(|path| !path.is_empty());
    let chosen = settings.sysroot.clone().or(from_variable.map(PathBuf::from));
    if let Some(root) = &chosen {
        ensure!(root.is_dir(), "the sysroot {} is not a folder; correct its path", root.display());
    }
    let chosen = chosen.map(std::path::absolute).transpose()?;
    let Some(loader) = &program.loader else { return Ok(chosen) };
    let holds_loader = |root: &Path| root.join(loader.strip_prefix("/").unwrap_or(loader)).exists();
    let debians = PathBuf::from(format!("/usr/{}-linux-gnu", program.architecture.name()));
    let (shown, needed) = (path.display(), loader.display());
    match chosen {
        // QEMU falls back on this machine's file.
        Some(root) if holds_loader(&root) || loader.exists() => Ok(Some(root)),
        Some(root) => bail!(
            "the sysroot {} lacks {needed}, which {shown} needs; give --sysroot the folder that \
             stands for / on the program's own machine",
            root.display()
        ),
        None if loader.exists() => Ok(None),
        None if holds_loader(&debians) => Ok(Some(debians)),
        None => bail!(
            "{shown} needs the loader {needed}, which this machine lacks; give --sysroot a folder \
             with the program's libraries (on Debian, libc6-arm64-cross has aarch64's C library)"
        ),
    }
}
