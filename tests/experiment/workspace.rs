//! A folder with an experiment on a subject of its own, and a cache.

use crate::support::{output, source, stderr, succeed};
use std::collections::HashMap;
use std::fs;
use std::path::PathBuf;
use std::process::{Command, Output};
use tempfile::TempDir;

const RECIPE: &str = r#"description = "The demo's parser"

[program.query]
build = '$CC -O1 -g "$RECIPE/query.c" -o query'
path = "query"
args = ["@@"]
"#;

pub const OPENING: &str = r#"title = "Test"
subjects = ["./demo"]
max_input_bytes = 64
"#;

pub const MEMREZZ: &str = r#"
[[contestant]]
name = "memrezz"
fuzzer = "memrezz"
toolchain = "memrezz"
"#;

/// A line of the CSV, by column.
pub type Trial = HashMap<String, String>;

pub struct Workspace {
    folder: TempDir,
}

impl Workspace {
    pub fn new(experiment: &[&str]) -> Self {
        let workspace = Self { folder: TempDir::new().unwrap() };
        fs::create_dir_all(workspace.path("demo/seeds")).unwrap();
        fs::copy(source("targets/demo/query.c"), workspace.path("demo/query.c")).unwrap();
        workspace.write("demo/seeds/seed", "a=b");
        workspace.write("demo/recipe.toml", RECIPE);
        workspace.write("test.toml", &experiment.concat());
        workspace
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, text: &str) {
        fs::write(self.path(name), text).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_memrezz"));
        command.arg("experiment").args(arguments.split(' ')).current_dir(&self.folder);
        command.env("MEMREZZ_CACHE", self.path("cache"));
        command
    }

    pub fn run(&self) -> Output {
        output(&mut self.command("run test.toml"))
    }

    #[track_caller]
    pub fn report(&self) -> Vec<Trial> {
        succeed(&mut self.command("report test.toml"));
        let mut reader = csv::Reader::from_path(self.path("test.csv")).unwrap();
        reader.deserialize().map(Result::unwrap).collect()
    }
}

#[track_caller]
pub fn assert_ends(ending: &Output, status: i32, phrase: &str) {
    let text = stderr(ending);
    assert!(ending.status.code() == Some(status) && text.contains(phrase), "{text}");
}
