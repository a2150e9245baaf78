//! A test's scratch folder, and the commands that run in it.

use super::{Ending, Running, cc, cxx, finish, llvm_tool, source, succeed};
use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use tempfile::TempDir;

/// It is removed when the test passes. A test that fails leaves it, and says where.
pub struct Workspace(TempDir);

impl Workspace {
    pub fn empty() -> Self {
        Self::named("memrezz-test-")
    }

    pub fn named(prefix: &str) -> Self {
        Self(TempDir::with_prefix(prefix).unwrap())
    }

    /// With the files of a folder of the repository.
    pub fn copy_of(folder: &str) -> Self {
        let work = Self::empty();
        work.copy(folder);
        work
    }

    /// With a file of `tests/campaign/fixtures` built as `./target`.
    #[track_caller]
    pub fn with(fixture: &str, flags: &str) -> Self {
        Self::with_source(&format!("tests/campaign/fixtures/{fixture}.c"), flags)
    }

    /// With a file of the repository built as `./target`.
    #[track_caller]
    pub fn with_source(file: &str, flags: &str) -> Self {
        let work = Self::empty();
        work.build(file, flags);
        work
    }

    #[track_caller]
    pub fn build(&self, file: &str, flags: &str) {
        succeed(self.command(cc(), &format!("-O2 -g -w -o target {flags}")).arg(source(file)));
    }

    pub fn copy(&self, folder: &str) {
        succeed(self.command("cp", "-R").arg(source(folder).join(".")).arg("."));
    }

    pub fn root(&self) -> &Path {
        self.0.path()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root().join(name)
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), bytes).unwrap();
    }

    /// Another process makes the file: Linux refuses to run one that is open for writing, as it
    /// would be in a child that another test forked meanwhile.
    pub fn write_program(&self, name: &str, bytes: impl AsRef<[u8]>) {
        self.write(".program", bytes);
        succeed(self.command("install", "-D .program").arg(name));
        fs::remove_file(self.path(".program")).unwrap();
    }

    #[track_caller]
    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).expect(name)
    }

    #[track_caller]
    pub fn text(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).expect(name)
    }

    #[track_caller]
    pub fn json(&self, name: &str) -> serde_json::Value {
        serde_json::from_slice(&self.read(name)).expect(name)
    }

    /// In order. A missing folder has none.
    pub fn names(&self, folder: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path(folder)).into_iter().flatten();
        let mut names: Vec<_> =
            entries.map(|e| e.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    /// The name and content of each input that a fuzzer has saved in a folder.
    pub fn saved(&self, folder: &str) -> Vec<(String, Vec<u8>)> {
        let names = self.names(folder).into_iter().filter(|name| name.starts_with("id:"));
        names.map(|name| (name.clone(), self.read(&format!("{folder}/{name}")))).collect()
    }

    pub fn queue(&self, instance: &str) -> Vec<(String, Vec<u8>)> {
        self.saved(&format!("{instance}/queue"))
    }

    /// The folder of the one bug in `output`.
    #[track_caller]
    pub fn only_bug(&self, output: &str) -> String {
        let bugs = self.names(&format!("{output}/bugs"));
        let [id] = &bugs[..] else { panic!("one bug, not {bugs:?}") };
        format!("{output}/bugs/{id}")
    }

    /// A value from an instance's `fuzzer_stats`, or nothing while there is no such file.
    #[track_caller]
    pub fn stat(&self, instance: &str, key: &str) -> String {
        let Ok(stats) = fs::read_to_string(self.path(instance).join("fuzzer_stats")) else {
            return String::new();
        };
        let mut rows = stats.lines().filter_map(|line| line.split_once(':'));
        rows.find(|(name, _)| name.trim() == key).expect(key).1.trim().to_owned()
    }

    /// The same as a number. The file must be there, so that no count is 0 by mistake.
    #[track_caller]
    pub fn count(&self, instance: &str, key: &str) -> u64 {
        self.stat(instance, key).parse().expect(key)
    }

    /// Whether a campaign, which may still be starting, has published a count above `least`.
    #[track_caller]
    pub fn has_passed(&self, instance: &str, key: &str, least: u64) -> bool {
        self.stat(instance, key).parse().is_ok_and(|count: u64| count > least)
    }

    pub fn command(&self, program: impl AsRef<OsStr>, args: &str) -> Command {
        let mut command = Command::new(program);
        command.args(args.split_whitespace()).current_dir(self.root());
        command
    }

    /// MemRezz's commands are in its `PATH`, with the compilers in `$CC` and `$CXX` too. `$LLVM` is
    /// the folder of plain clang, and `$TESTS` that of the tests. It stops at the first failure.
    pub fn script(&self, text: &str) -> Command {
        let (commands, usual) = (cc().with_file_name(""), std::env::var("PATH").unwrap());
        let mut shell = self.command("sh", "-ec");
        shell.arg(text).env("PATH", format!("{}:{usual}", commands.display()));
        shell.env("CC", cc()).env("CXX", cxx());
        shell.env("LLVM", llvm_tool(".")).env("TESTS", source("tests"));
        shell
    }

    #[track_caller]
    pub fn shell(&self, text: &str) -> Ending {
        finish(&mut self.script(text))
    }

    #[track_caller]
    pub fn memrezz(&self, args: &str) -> Ending {
        finish(&mut self.command(env!("CARGO_BIN_EXE_memrezz"), args))
    }

    pub fn fuzzer(&self, args: &str) -> Command {
        self.command(env!("CARGO_BIN_EXE_memrezz-fuzz"), args)
    }

    #[track_caller]
    pub fn fuzz(&self, args: &str) -> Ending {
        finish(&mut self.fuzzer(args))
    }

    pub fn start(&self, args: &str) -> Running {
        Running::start(&mut self.fuzzer(args))
    }

    /// The command lines of the processes that run `./target`.
    pub fn target_processes(&self) -> Vec<String> {
        let target = self.path("target").canonicalize().unwrap();
        let processes = fs::read_dir("/proc").unwrap().flatten().map(|entry| entry.path());
        let own =
            processes.filter(|path| fs::read_link(path.join("exe")).is_ok_and(|exe| exe == target));
        own.filter_map(|path| fs::read_to_string(path.join("cmdline")).ok()).collect()
    }

    /// The folder of the file at `@@`, while some `./target @@` runs.
    pub fn input_folder(&self) -> Option<PathBuf> {
        let folder = |line: &String| Some(Path::new(line.split('\0').nth(1)?).parent()?.to_owned());
        self.target_processes().iter().find_map(folder)
    }
}

impl Drop for Workspace {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.0.disable_cleanup(true);
            eprintln!("the test's files are in {}", self.root().display());
        }
    }
}
