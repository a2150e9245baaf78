//! A host with a campaign on `passwords.c`.

use crate::network::Host;
use crate::support::{Running, Workspace, wait_until};
use std::fs::{self, File};
use std::path::Path;
use std::process::Command;
use std::rc::Rc;

pub const KEY: &str = "MEMREZZ_SYNC_KEY";

pub struct Node {
    /// Nodes that meet only in a store may share one.
    pub host: Rc<Host>,
    /// The campaign writes to `log` in it.
    pub work: Workspace,
    /// Its environment has these, and nothing of the machine's providers or proxies.
    pub variables: Vec<(&'static str, String)>,
}

impl Node {
    pub fn on(host: impl Into<Rc<Host>>) -> Self {
        let work = Workspace::with_source("tests/hosts/passwords.c", "-O0");
        fs::create_dir(work.path("given")).unwrap();
        Self { host: host.into(), work, variables: vec![(KEY, "a key for the tests alone".into())] }
    }

    /// For one of MemRezz's programs.
    pub fn command(&self, program: &str, arguments: &str) -> Command {
        let mut command =
            self.host.command(Path::new(env!("CARGO_BIN_EXE_memrezz")).with_file_name(program));
        command
            .env_clear()
            .env("PATH", std::env::var_os("PATH").unwrap())
            .env("HOME", self.work.root());
        command
            .envs(self.variables.clone())
            .args(arguments.split(' '))
            .current_dir(self.work.root());
        command
    }

    pub fn fuzzer(&self, options: &str) -> Command {
        self.command("memrezz-fuzz", &format!("{options} -o out -F given -- ./target"))
    }

    pub fn start(&self, options: &str) -> Running {
        let log = File::create(self.work.path("log")).unwrap();
        Running::spawn(self.fuzzer(options).stdout(log.try_clone().unwrap()).stderr(log))
    }

    pub fn give(&self, password: &str) {
        self.work.write(&format!("given/{password}"), format!("{password} password"));
    }

    pub fn log(&self) -> String {
        self.work.text("log")
    }

    #[track_caller]
    pub fn await_note(&self, note: &str) {
        wait_until(|| self.log().contains(note));
    }

    #[track_caller]
    pub fn await_queued(&self, password: &str) {
        let input = format!("{password} password").into_bytes();
        wait_until(|| contents(&self.work.path("out/default/queue")).contains(&input));
    }
}

pub fn contents(folder: &Path) -> Vec<Vec<u8>> {
    let files = fs::read_dir(folder).into_iter().flatten().flatten();
    files.filter_map(|file| fs::read(file.path()).ok()).collect()
}
