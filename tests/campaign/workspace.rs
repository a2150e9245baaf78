//! A folder in which a test builds one target and fuzzes it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::time::{Duration, Instant};

/// Far more than any goal needs, even on a busy machine.
const PATIENCE: Duration = Duration::from_secs(120);
pub const UNTIL_BUG: &str = "--until-bug -V 120";

pub struct Workspace {
    root: PathBuf,
}

impl Workspace {
    /// Builds a fixture as `./target`.
    pub fn with(fixture: &str, flags: &str) -> Self {
        Self::with_source(&format!("tests/campaign/fixtures/{fixture}.c"), flags)
    }

    /// `source` is relative to the repository.
    pub fn with_source(source: &str, flags: &str) -> Self {
        let workspace = Self::empty();
        workspace.build(source, flags);
        workspace
    }

    pub fn empty() -> Self {
        let test = std::thread::current().name().unwrap().replace("::", "-");
        let root = Path::new(env!("CARGO_TARGET_TMPDIR")).join("campaign").join(test);
        let _ = fs::remove_dir_all(&root);
        fs::create_dir_all(&root).unwrap();
        Self { root }
    }

    pub fn build(&self, source: &str, flags: &str) {
        let mut compiler = self.command(env!("CARGO_BIN_EXE_memrezz-cc"), "-O2 -g -w -o target");
        finish(compiler.args(flags.split_whitespace()).arg(in_repository(source))).expect(0, "");
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root.join(name)
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), bytes).unwrap();
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    /// In order. A missing folder has none.
    pub fn names(&self, folder: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path(folder)).into_iter().flatten();
        let mut names: Vec<_> =
            entries.map(|e| e.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    /// The name and content of each input in an instance's queue.
    pub fn queue(&self, instance: &str) -> Vec<(String, Vec<u8>)> {
        let with_content =
            |name: String| (name.clone(), self.read(&format!("{instance}/queue/{name}")));
        self.names(&format!("{instance}/queue")).into_iter().map(with_content).collect()
    }

    /// A value from an instance's `fuzzer_stats`, or nothing if there is none yet.
    pub fn stat(&self, instance: &str, key: &str) -> String {
        let stats =
            fs::read_to_string(self.path(instance).join("fuzzer_stats")).unwrap_or_default();
        let mut rows = stats.lines().filter_map(|line| line.split_once(" : "));
        rows.find(|(name, _)| name.trim() == key)
            .map_or(String::new(), |(_, value)| value.to_owned())
    }

    pub fn count(&self, instance: &str, key: &str) -> u64 {
        self.stat(instance, key).parse().unwrap_or(0)
    }

    pub fn command(&self, program: impl AsRef<Path>, args: &str) -> Command {
        let mut command = Command::new(program.as_ref());
        command.args(args.split_whitespace()).current_dir(&self.root).stdin(Stdio::null());
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn fuzzer(&self, args: &str) -> Command {
        self.command(env!("CARGO_BIN_EXE_memrezz-fuzz"), args)
    }

    pub fn fuzz(&self, args: &str) -> Ending {
        finish(&mut self.fuzzer(args))
    }

    pub fn start(&self, args: &str) -> Running {
        Running::start(&mut self.fuzzer(args))
    }

    pub fn memrezz(&self, args: &str) -> Ending {
        finish(&mut self.command(env!("CARGO_BIN_EXE_memrezz"), args))
    }

    /// The command lines of the processes that run `./target`.
    pub fn target_processes(&self) -> Vec<String> {
        let target = self.path("target").canonicalize().unwrap();
        let processes = fs::read_dir("/proc").unwrap().flatten().map(|entry| entry.path());
        let own =
            processes.filter(|path| fs::read_link(path.join("exe")).is_ok_and(|exe| exe == target));
        own.filter_map(|path| fs::read_to_string(path.join("cmdline")).ok()).collect()
    }
}

pub fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

pub fn finish(command: &mut Command) -> Ending {
    command.output().unwrap().into()
}

#[track_caller]
pub fn wait_until(condition: impl Fn() -> bool) {
    let started = Instant::now();
    while !condition() {
        assert!(started.elapsed() < PATIENCE, "it never happened");
        std::thread::sleep(Duration::from_millis(20));
    }
}

pub struct Ending {
    pub status: Option<i32>,
    /// Its stdout, then its stderr.
    pub text: String,
}

impl From<Output> for Ending {
    fn from(output: Output) -> Self {
        let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        Self { status: output.status.code(), text }
    }
}

impl Ending {
    #[track_caller]
    pub fn expect(&self, status: i32, phrase: &str) -> &Self {
        assert_eq!(self.status, Some(status), "{}", self.text);
        self.and(phrase)
    }

    #[track_caller]
    pub fn and(&self, phrase: &str) -> &Self {
        assert!(self.text.contains(phrase), "no {phrase:?} in:\n{}", self.text);
        self
    }
}

/// A campaign in the background, which does not outlive a failed test.
pub struct Running(Option<Child>);

impl Running {
    pub fn start(command: &mut Command) -> Self {
        Self(Some(command.spawn().unwrap()))
    }

    pub fn wait(mut self) -> Ending {
        self.0.take().unwrap().wait_with_output().unwrap().into()
    }

    pub fn signal(self, signal: &str) -> Ending {
        let kill = format!("kill -{signal} {}", self.0.as_ref().unwrap().id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
        self.wait()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if let Some(child) = &mut self.0 {
            let _ = child.kill().and_then(|()| child.wait());
        }
    }
}
