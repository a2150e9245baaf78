//! The program under test, and how to start it.

use crate::cleanup::{MARK, MARK_VARIABLE};
use crate::foreign::has_runtime;
use crate::libtool;
use crate::memory::MemoryLimit;
use crate::sanitizers::{join, needs_own_symbolizer, sanitizer_variables};
use crate::verdict::EvidenceFile;
use anyhow::{Context, Result, bail, ensure};
use memrezz_abi::deep::Checks;
use memrezz_abi::evidence::EVIDENCE_VARIABLE;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::{prctl, signal::Signal};
use nix::unistd::{AccessFlags, access};
use std::ffi::{CStr, OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

pub const OPTIONS_VARIABLE: &str = "MEMREZZ_OPTIONS";

const LIBRARY_VARIABLE: &str = "LD_LIBRARY_PATH";
const PLACEHOLDER: &[u8] = b"@@";
/// The fork server's descriptors have fixed numbers below this.
const LEAST_DESCRIPTORS: u64 = 320;

#[derive(Clone, Debug)]
pub struct Target {
    /// Absolute.
    pub program: PathBuf,
    /// With `@@` for the input file.
    pub args: Vec<OsString>,
    /// The file that the target reads, if the user chose it. Absolute.
    pub input_file: Option<PathBuf>,
    /// Where it runs, if not in this process's working folder.
    pub folder: Option<PathBuf>,
    /// That of the file at `@@`, without its dot.
    pub input_extension: Option<String>,
    /// Whether an executor's runs print to this process's stdout, and to its stderr.
    pub shows_output: [bool; 2],
    /// Its `LD_LIBRARY_PATH`.
    pub library_path: Option<OsString>,
    /// Added to its environment.
    pub variables: Vec<(&'static str, OsString)>,
    /// The words that go before the program to emulate it, or none.
    pub emulator: Vec<OsString>,
    pub memory_limit: MemoryLimit,
    /// Whether it is a server, whose runtime takes its standard input to its first client.
    pub uses_socket: bool,
    /// Whether the files that runs create are left where they are.
    pub keeps_files: bool,
    /// Whether other instances run it in the same working folder.
    pub shares_folder: bool,
    /// Whether the program is known to hold MemRezz's runtime.
    pub has_runtime: bool,
    /// The statuses by which its fuzzing engine or sanitizer tells of an error.
    pub error_statuses: &'static [i32],
    /// What it gets in place of this process's environment.
    pub environment: Option<Vec<(String, OsString)>>,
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
            folder: None,
            input_extension: None,
            shows_output: [false; 2],
            library_path,
            variables: Vec::new(),
            emulator: Vec::new(),
            memory_limit: MemoryLimit::default(),
            uses_socket: false,
            keeps_files: false,
            shares_folder: false,
            has_runtime: false,
            error_statuses: &[],
            environment: None,
        })
    }

    /// Another program, to be run as this one is.
    pub fn with_program(&self, command_line: &[impl AsRef<OsStr>]) -> Result<Self> {
        let Self { program, args, library_path, .. } = Self::new(command_line)?;
        let mut other = Self { program, args, library_path, ..self.clone() };
        other.use_socket_if(self.uses_socket).and(Ok(other))
    }

    /// Only the runtime keeps a server off the network.
    pub fn use_socket_if(&mut self, is_wanted: bool) -> Result<()> {
        if is_wanted {
            let (program, bytes) = (self.program.display(), std::fs::read(&self.program)?);
            ensure!(
                !self.is_emulated(),
                "--socket does not work with -Q; build {program} with memrezz-cc"
            );
            ensure!(
                has_runtime(&bytes),
                "{program} could open real ports; with --socket, name a server that memrezz-cc has built"
            );
            ensure!(
                self.reads_stdin(),
                "with --socket the input is in no file; leave out @@ and -f"
            );
        }
        self.uses_socket = is_wanted;
        Ok(())
    }

    pub fn is_emulated(&self) -> bool {
        !self.emulator.is_empty()
    }

    /// Its command line, up to its arguments.
    pub fn launch_words(&self) -> Vec<&OsStr> {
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
    pub fn input_name(&self) -> PathBuf {
        let usual = || {
            Path::new("input").with_added_extension(self.input_extension.as_deref().unwrap_or(""))
        };
        self.input_file.as_deref().and_then(Path::file_name).map_or_else(usual, PathBuf::from)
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
        if let Some(environment) = &self.environment {
            command.env_clear().envs(environment.iter().cloned());
        }
        if let Some(folder) = &self.folder {
            command.current_dir(folder);
        }
        command.envs(self.library_path.iter().map(|path| (LIBRARY_VARIABLE, path)));
        command.envs(self.variables.iter().cloned());
        command.env(MARK_VARIABLE, &*MARK).process_group(0);
        let confine = || {
            prctl::set_pdeathsig(Signal::SIGKILL)?;
            let (soft, hard) = getrlimit(Resource::RLIMIT_NOFILE)?;
            setrlimit(Resource::RLIMIT_NOFILE, soft.max(LEAST_DESCRIPTORS).min(hard), hard)?;
            // One byte is too little for a core file. Unlike 0, it stops a piped `core_pattern` too.
            let limit = getrlimit(Resource::RLIMIT_CORE)?.1.min(1);
            Ok(setrlimit(Resource::RLIMIT_CORE, limit, limit)?)
        };
        // SAFETY: the closure only makes system calls, which is safe between fork and exec.
        unsafe { command.pre_exec(confine) };
        command
    }

    /// For a target that is to be a fork server.
    pub fn check_descriptor_limit() -> Result<()> {
        let (_, hard) = getrlimit(Resource::RLIMIT_NOFILE)?;
        ensure!(
            hard >= LEAST_DESCRIPTORS,
            "the hard limit on open files is {hard}, and a fork server needs {LEAST_DESCRIPTORS}; \
             raise it with `ulimit -n`"
        );
        Ok(())
    }

    /// The variables under which every error, whatever the sanitizer, goes to `evidence`.
    pub fn report_variables(
        &self,
        evidence: &EvidenceFile,
        deep: Checks,
    ) -> Vec<(&'static OsStr, OsString)> {
        let (symbolize, log) = (u8::from(needs_own_symbolizer()), evidence.log_path());
        let last = format!("symbolize={symbolize}:log_path='{}'", log.display());
        let own = (OPTIONS_VARIABLE, self.runtime_options("log_path=stderr", deep));
        let options = sanitizer_variables(&last).into_iter().chain([own]);
        let options = options.map(|(name, options)| (name.as_ref(), options.into()));
        options.chain([(os_name(EVIDENCE_VARIABLE), evidence.path().into())]).collect()
    }

    /// The same for a run that nothing judges, and that symbolizes its own report.
    pub fn script_variables(&self, deep: Checks) -> impl Iterator<Item = (&'static str, String)> {
        let last = "symbolize=1:log_path=stderr";
        [(OPTIONS_VARIABLE, self.runtime_options(last, deep))]
            .into_iter()
            .chain(sanitizer_variables(last))
    }

    /// The user's options, between defaults and what is needed: an abort is a crash like any other.
    fn runtime_options(&self, last: &str, deep: Checks) -> String {
        let (keeps_files, limit) = (u8::from(self.keeps_files), self.memory_limit.0);
        let own =
            format!("handle_caught_signals=1:keep_files={keeps_files}:malloc_limit_mb={limit}");
        let users = std::env::var(OPTIONS_VARIABLE).unwrap_or_default();
        let sharing = if self.shares_folder { "shares_folder=1" } else { "" };
        let socket = if self.uses_socket { "socket=1" } else { "" };
        join(&[&own, sharing, &users, socket, &format!("handle_abort=1:deep_checks={deep}"), last])
    }
}

/// The name of one of the runtime's variables.
pub fn os_name(variable: &CStr) -> &OsStr {
    OsStr::from_bytes(variable.to_bytes())
}

/// The parts of `arg` before, between and after each `@@`.
pub fn around_placeholders(arg: &OsStr) -> Vec<&[u8]> {
    let mut parts = Vec::new();
    let mut rest = arg.as_bytes();
    while let Some(at) = rest.windows(PLACEHOLDER.len()).position(|pair| pair == PLACEHOLDER) {
        parts.push(&rest[..at]);
        rest = &rest[at + PLACEHOLDER.len()..];
    }
    parts.push(rest);
    parts
}

fn find_program(name: &Path) -> Result<PathBuf> {
    let shown = name.display();
    if !name.as_os_str().as_bytes().contains(&b'/') {
        return which::which(name).ok().with_context(|| {
            format!("the target {shown} was not found in PATH; give its path, such as ./{shown}")
        });
    }
    if !name.exists() {
        bail!("the target {shown} does not exist; build it, or correct the path");
    }
    if !name.is_file() || access(name, AccessFlags::X_OK).is_err() {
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
