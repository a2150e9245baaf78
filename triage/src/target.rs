//! The program under test, and how to start it.

use crate::libtool;
use crate::sanitizers::sanitizer_variables;
use crate::warden::{MARK, MARK_VARIABLE};
use anyhow::{Context, Result, bail};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::{prctl, signal::Signal};
use nix::unistd::{AccessFlags, access};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

pub const OPTIONS_VARIABLE: &str = "MEMREZZ_OPTIONS";

const LIBRARY_VARIABLE: &str = "LD_LIBRARY_PATH";
const PLACEHOLDER: &[u8] = b"@@";

#[derive(Clone, Debug)]
pub struct Target {
    /// Absolute.
    pub program: PathBuf,
    /// With `@@` for the input file.
    pub args: Vec<OsString>,
    /// The file that the target reads, if the user chose it. Absolute.
    pub input_file: Option<PathBuf>,
    /// Its `LD_LIBRARY_PATH`.
    pub library_path: Option<OsString>,
    /// Added to its environment.
    pub variables: Vec<(&'static str, OsString)>,
    /// The words that go before the program to emulate it, or none.
    pub emulator: Vec<OsString>,
}

impl Target {
    /// Finds the program of `command_line` as a shell would, or the one that libtool wraps.
    pub fn new(command_line: &[impl AsRef<OsStr>]) -> Result<Self> {
        let (name, args) = command_line.split_first().context("name a target after `--`")?;
        let args = args.iter().map(|arg| arg.as_ref().to_owned()).collect();
        let program = std::path::absolute(find_program(Path::new(name))?)?;
        let (program, own_libraries) = match libtool::unwrap(&program)? {
            Some(wrapped) => (wrapped.program, wrapped.library_folders),
            None => (program, None),
        };
        let inherited = std::env::var_os(LIBRARY_VARIABLE).filter(|path| !path.is_empty());
        let folders: Vec<_> = own_libraries.into_iter().chain(inherited).collect();
        let library_path = (!folders.is_empty()).then(|| folders.join(OsStr::new(":")));
        Ok(Self {
            program,
            args,
            input_file: None,
            library_path,
            variables: Vec::new(),
            emulator: Vec::new(),
        })
    }

    pub fn is_emulated(&self) -> bool {
        !self.emulator.is_empty()
    }

    /// Its command line, up to its arguments.
    pub(crate) fn launch_words(&self) -> Vec<&OsStr> {
        self.emulator.iter().map(OsString::as_os_str).chain([self.program.as_os_str()]).collect()
    }

    pub fn has_placeholder(&self) -> bool {
        self.args.iter().any(|arg| around_placeholders(arg).len() > 1)
    }

    pub fn reads_stdin(&self) -> bool {
        self.input_file.is_none() && !self.has_placeholder()
    }

    /// The file that the target reads whatever its arguments say. Its runs cannot overlap.
    pub fn fixed_input_file(&self) -> Option<&Path> {
        self.input_file.as_deref().filter(|_| !self.has_placeholder())
    }

    /// What to call a copy of an input. The user's name is kept: some targets go by its extension.
    pub(crate) fn input_name(&self) -> &OsStr {
        self.input_file.as_deref().and_then(Path::file_name).unwrap_or("input".as_ref())
    }

    /// A command that reads `input`, has a process group of its own, dumps no core, and dies with
    /// the thread that starts it.
    pub fn command(&self, input: &Path) -> Command {
        let launch = self.launch_words();
        let mut command = Command::new(launch[0]);
        command.args(&launch[1..]);
        for arg in &self.args {
            let filled = around_placeholders(arg).join(input.as_os_str().as_bytes());
            command.arg(OsString::from_vec(filled));
        }
        command.envs(self.library_path.iter().map(|path| (LIBRARY_VARIABLE, path)));
        command.envs(self.variables.iter().cloned());
        command.env(MARK_VARIABLE, &*MARK).process_group(0);
        let confine = || {
            prctl::set_pdeathsig(Signal::SIGKILL)?;
            // One byte is too little for a core file. Unlike 0, it stops a piped `core_pattern` too.
            let limit = getrlimit(Resource::RLIMIT_CORE)?.1.min(1);
            Ok(setrlimit(Resource::RLIMIT_CORE, limit, limit)?)
        };
        // SAFETY: the closure only makes system calls, which is safe between fork and exec.
        unsafe { command.pre_exec(confine) };
        command
    }
}

/// The parts of `arg` before, between and after each `@@`.
pub(crate) fn around_placeholders(arg: &OsStr) -> Vec<&[u8]> {
    let mut parts = Vec::new();
    let mut rest = arg.as_bytes();
    while let Some(at) = rest.windows(PLACEHOLDER.len()).position(|pair| pair == PLACEHOLDER) {
        parts.push(&rest[..at]);
        rest = &rest[at + PLACEHOLDER.len()..];
    }
    parts.push(rest);
    parts
}

/// The user's runtime options with `added` after them. An abort gets a report like any other
/// crash, and reports go to stderr, where they can be read.
pub fn runtime_options(added: &[&str]) -> String {
    let own = std::env::var(OPTIONS_VARIABLE).unwrap_or_default();
    let kept =
        own.split([':', ',']).filter(|pair| !pair.is_empty() && !pair.starts_with("log_path="));
    kept.chain(["handle_abort=1"]).chain(added.iter().copied()).collect::<Vec<_>>().join(":")
}

/// The variables under which a target reports every crash on stderr, whatever its sanitizer.
pub fn report_variables(symbolizes: bool) -> impl Iterator<Item = (&'static str, String)> {
    let symbolize = if symbolizes { "symbolize=1" } else { "symbolize=0" };
    let own = (OPTIONS_VARIABLE, runtime_options(&[symbolize]));
    std::iter::once(own).chain(sanitizer_variables(symbolize))
}

fn find_program(name: &Path) -> Result<PathBuf> {
    let can_run = |path: &Path| path.is_file() && access(path, AccessFlags::X_OK).is_ok();
    let shown = name.display();
    if !name.as_os_str().as_bytes().contains(&b'/') {
        let folders = std::env::var_os("PATH").unwrap_or_default();
        let mut candidates = std::env::split_paths(&folders).map(|folder| folder.join(name));
        return candidates.find(|path| can_run(path)).with_context(|| {
            format!("the target {shown} was not found in PATH; give its path, such as ./{shown}")
        });
    }
    if !name.exists() {
        bail!("the target {shown} does not exist; build it, or correct the path");
    }
    if !can_run(name) {
        bail!("the target {shown} is not an executable file; name a program that you may run");
    }
    Ok(name.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_placeholder_becomes_the_input() {
        let target = Target::new(&["sh", "--in=@@", "@", "@@,@@"]).unwrap();
        let command = target.command(Path::new("/x"));
        assert_eq!(command.get_args().collect::<Vec<_>>(), ["--in=/x", "@", "/x,/x"]);
        assert!(!target.reads_stdin());
    }

    #[test]
    fn a_missing_program_is_named() {
        let error = Target::new(&["./no-such-target"]).unwrap_err().to_string();
        assert!(error.contains("./no-such-target does not exist"), "{error}");
    }
}
