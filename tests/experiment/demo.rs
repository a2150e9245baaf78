//! A folder with an experiment on a subject of its own, and a cache.

use crate::support::{Ending, Workspace, finish, source, succeed};
use std::collections::HashMap;
use std::process::Command;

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

/// With these parts as `test.toml`.
pub fn demo(experiment: &[&str]) -> Workspace {
    let work = Workspace::empty();
    work.write("demo/query.c", std::fs::read(source("targets/demo/query.c")).unwrap());
    work.write("demo/seeds/seed", "a=b");
    work.write("demo/recipe.toml", RECIPE);
    work.write("test.toml", experiment.concat());
    work
}

impl Workspace {
    pub fn experiment(&self, arguments: &str) -> Command {
        let arguments = format!("experiment {arguments}");
        let mut command = self.command(env!("CARGO_BIN_EXE_memrezz"), &arguments);
        command.env("MEMREZZ_CACHE", self.path("cache"));
        command
    }

    pub fn run(&self) -> Ending {
        finish(&mut self.experiment("run test.toml"))
    }

    #[track_caller]
    pub fn report(&self) -> Vec<Trial> {
        succeed(&mut self.experiment("report test.toml"));
        let mut reader = csv::Reader::from_path(self.path("test.csv")).unwrap();
        reader.deserialize().map(Result::unwrap).collect()
    }
}
