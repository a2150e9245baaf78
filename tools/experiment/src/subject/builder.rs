//! Building a recipe with a toolchain, once.
//!
//! A build's folder holds `tree` (the source, built in place), `recipe` and `support` (copies
//! from `targets/`), and for each finished step a log and a stamp with its CPU seconds.

use super::recipe::{Recipe, TARGETS};
use super::target::Target;
use super::toolchain::Toolchain;
use super::{filter_share, packages};
use crate::cache::{self, Cache};
use crate::{digest, files, names, process};
use anyhow::{Context, Result};
use std::path::PathBuf;
use std::process::Command;

pub struct Builder<'a> {
    cache: &'a Cache,
    recipe: &'a Recipe,
    toolchain: &'a Toolchain,
    jobs: usize,
    key: String,
}

impl<'a> Builder<'a> {
    pub fn new(
        cache: &'a Cache,
        recipe: &'a Recipe,
        toolchain: &'a Toolchain,
        jobs: usize,
    ) -> Self {
        let script = &recipe.build;
        let key = digest::key(&(
            &toolchain.identity,
            &recipe.source,
            script,
            recipe.files_used_by(script),
        ));
        Self { cache, recipe, toolchain, jobs, key }
    }

    fn folder(&self) -> PathBuf {
        self.cache.path(format!("builds/{}/{}", self.recipe.name, self.key))
    }

    pub fn program(&self, name: &str) -> Result<Target> {
        let program = names::look_up("program", name, &self.recipe.programs)?;
        let _lock = cache::lock(&self.folder())?;
        let shared_seconds = self.build_shared()?;

        let support: Vec<_> = support_files().map(|file| file.contents()).collect();
        let engine = program.harness.then(|| (self.toolchain.engine(), support));
        let used = self.recipe.files_used_by(&program.build);
        let key = digest::key(&(&self.key, &program.build, used, engine));
        let step = format!("program-{name}");
        let own_seconds = self.step(&step, &key, &program.build, || Ok(()))?;
        let log = |step| files::read_text(&self.folder().join(format!("{step}.log")));
        let logs = log("shared").unwrap_or_default() + &log(&step).unwrap_or_default();

        let tree = self.folder().join("tree");
        let expand = |arg: &String| arg.replace("$TREE", &tree.to_string_lossy());
        Ok(Target {
            path: tree.join(&program.path),
            args: program.args.iter().map(expand).collect(),
            harness: program.harness,
            identity: digest::key(&(key, &program.path, &program.args)),
            build_cpu_seconds: shared_seconds + own_seconds,
            filtered_percent: filter_share::percent(&logs),
        })
    }

    /// Runs the tests that the subject ships, and returns their log.
    pub fn test(&self) -> Result<PathBuf> {
        let name = &self.recipe.name;
        let script = self.recipe.test.as_ref();
        let script = script.with_context(|| format!("the recipe of {name} has no tests"))?;
        packages::require(&self.recipe.test_packages)?;
        let _lock = cache::lock(&self.folder())?;
        self.build_shared()?;
        eprintln!("testing {name}");
        let log = self.folder().join("test.log");
        process::run_logged(&mut self.script(script)?, &log)
            .with_context(|| format!("the tests of {name} failed"))?;
        Ok(log)
    }

    fn build_shared(&self) -> Result<f64> {
        self.step("shared", &self.key, &self.recipe.build, || {
            packages::require(&self.recipe.packages)?;
            eprintln!("building {} with {}", self.recipe.name, self.toolchain.name);
            // What an interrupted build left would make this one look cheaper than it is.
            files::create_empty_folder(&self.folder())?;
            self.recipe.unpack(self.cache, &self.folder().join("tree"))
        })
    }

    /// Runs `script` unless it last finished under the same `key`, and returns its CPU seconds.
    fn step(
        &self,
        name: &str,
        key: &str,
        script: &str,
        prepare: impl FnOnce() -> Result<()>,
    ) -> Result<f64> {
        let stamp = self.folder().join(format!("{name}.stamp"));
        let recorded = files::read_text(&stamp).unwrap_or_default();
        if let Some(seconds) = recorded.strip_prefix(key).and_then(|rest| rest.trim().parse().ok())
        {
            return Ok(seconds);
        }
        prepare()?;
        files::write(&stamp, "")?;
        let log = stamp.with_extension("log");
        let seconds = process::run_logged(&mut self.script(script)?, &log).with_context(|| {
            format!("cannot build {} with {}", self.recipe.name, self.toolchain.name)
        })?;
        files::write(&stamp, format!("{key} {seconds}\n"))?;
        Ok(seconds)
    }

    fn script(&self, text: &str) -> Result<Command> {
        let folder = self.folder();
        self.recipe.write_files(&folder.join("recipe"))?;
        for file in support_files() {
            files::write(&folder.join(file.path()), file.contents())?;
        }
        let mut command = process::script(text, &folder.join("tree"), self.jobs);
        command.env("RECIPE", folder.join("recipe"));
        self.toolchain.apply(&mut command, &folder.join("support"));
        Ok(command)
    }
}

fn support_files() -> impl Iterator<Item = &'static include_dir::File<'static>> {
    TARGETS.get_dir("support").expect("the folder is embedded").files()
}
