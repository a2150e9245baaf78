//! Recipes: how to get, build, test and run one subject.

use super::source::Source;
use crate::cache::{self, Cache};
use crate::{digest, files, names, process};
use anyhow::{Context, Result, ensure};
use include_dir::{Dir, include_dir};
use serde::Deserialize;
use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

pub static TARGETS: Dir = include_dir!("$CARGO_MANIFEST_DIR/../../targets");
const RECIPE_FILE: &str = "recipe.toml";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Recipe {
    #[serde(skip)]
    pub name: String,
    /// Everything else in the recipe's folder.
    #[serde(skip)]
    pub files: BTreeMap<PathBuf, Vec<u8>>,
    pub description: String,
    /// Absent when the recipe's folder holds all the code.
    pub source: Option<Source>,
    #[serde(default)]
    pub packages: Vec<String>,
    #[serde(default)]
    pub test_packages: Vec<String>,
    /// Builds what the programs share.
    #[serde(default)]
    pub build: String,
    pub test: Option<String>,
    /// Adds to the files of the recipe's `seeds` folder.
    seeds: Option<String>,
    #[serde(rename = "program")]
    pub programs: BTreeMap<String, Program>,
    bug: Option<Bug>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Program {
    #[serde(default)]
    pub build: String,
    pub path: PathBuf,
    #[serde(default)]
    pub args: Vec<String>,
    #[serde(default)]
    pub harness: bool,
    /// Whether it is a server, which needs `--socket`.
    #[serde(default)]
    pub socket: bool,
    /// In place of the recipe's.
    seeds: Option<String>,
    /// In place of the recipe's.
    bug: Option<Bug>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Bug {
    pub kind: String,
    pub function: String,
    /// A file in the recipe's folder that shows the bug.
    pub input: Option<PathBuf>,
}

impl Recipe {
    pub fn built_in_names() -> Vec<String> {
        let folders = TARGETS.dirs().map(Dir::path);
        let recipes = folders.filter(|folder| TARGETS.contains(folder.join(RECIPE_FILE)));
        recipes.map(|folder| folder.display().to_string()).collect()
    }

    /// Loads a built-in recipe or, if `name` has a slash, the one in that folder below `base`.
    pub fn load(name: &str, base: &Path) -> Result<Self> {
        let mut contents = BTreeMap::new();
        if name.contains('/') {
            read_folder(&base.join(name), Path::new(""), &mut contents)
                .with_context(|| format!("cannot read the recipe folder {name}"))?;
        } else if Self::built_in_names().iter().any(|known| known == name) {
            let folder = TARGETS.get_dir(name).expect("the name comes from this folder");
            read_embedded(folder, folder.path(), &mut contents)?;
        } else {
            return Err(names::unknown("subject", name, Self::built_in_names()));
        }
        Self::parse(name, contents).with_context(|| format!("in {name}/{RECIPE_FILE}"))
    }

    fn parse(folder: &str, mut files: BTreeMap<PathBuf, Vec<u8>>) -> Result<Self> {
        let text = files.remove(Path::new(RECIPE_FILE)).context("there is no such file")?;
        let name = Path::new(folder).file_name().unwrap_or_default().display().to_string();
        let recipe =
            Self { name, files, ..toml::from_slice(&text).map_err(names::with_suggestion)? };
        names::check_plain("subject", &recipe.name)?;
        for program in recipe.programs.keys() {
            names::check_plain("program", program)?;
        }
        for input in recipe.programs.keys().filter_map(|name| recipe.bug_of(name)?.input.as_ref()) {
            ensure!(
                recipe.files.contains_key(input),
                "the bug's input {} is missing",
                input.display()
            );
        }
        Ok(recipe)
    }

    pub fn bug_of(&self, program: &str) -> Option<&Bug> {
        self.programs.get(program)?.bug.as_ref().or(self.bug.as_ref())
    }

    pub fn write_files(&self, folder: &Path) -> Result<()> {
        files::create_empty_folder(folder)?;
        self.files.iter().try_for_each(|(path, bytes)| files::write(&folder.join(path), bytes))
    }

    /// The files that `script` can see: all of them if it mentions `$RECIPE`, and otherwise none.
    pub fn files_used_by(&self, script: &str) -> Option<&BTreeMap<PathBuf, Vec<u8>>> {
        script.contains("RECIPE").then_some(&self.files)
    }

    pub fn unpack(&self, cache: &Cache, tree: &Path) -> Result<()> {
        match &self.source {
            Some(source) => source.unpack(cache, tree),
            None => files::create_folder(tree),
        }
    }

    /// The seed files of `program`, or those that all programs share. They are made once, so every
    /// contestant starts from the same bytes.
    pub fn seeds(&self, cache: &Cache, program: Option<&str>) -> Result<Vec<PathBuf>> {
        let own = program.and_then(|name| self.programs.get(name)?.seeds.as_ref());
        let script = own.or(self.seeds.as_ref());
        let key = digest::key(&(&self.source, script, &self.files));
        let folder = cache.path(format!("seeds/{}-{key}", self.name));
        let seeds = folder.join("seeds");
        cache::fill_once(&folder, || {
            self.write_files(&folder)?;
            let Some(script) = script else { return Ok(()) };
            let tree = tempfile::tempdir()?;
            self.unpack(cache, tree.path())?;
            files::create_folder(&seeds)?;
            let mut command = process::script(script, tree.path(), 1);
            command.env("RECIPE", &folder).env("SEEDS", &seeds);
            process::run_logged(&mut command, &folder.join("seeds.log")).map(drop)
        })
        .with_context(|| format!("cannot make the seeds of {}", self.name))?;
        files::list(&seeds)
    }
}

fn read_embedded(folder: &Dir, root: &Path, into: &mut BTreeMap<PathBuf, Vec<u8>>) -> Result<()> {
    for file in folder.files() {
        into.insert(file.path().strip_prefix(root)?.to_owned(), file.contents().to_vec());
    }
    folder.dirs().try_for_each(|inner| read_embedded(inner, root, into))
}

fn read_folder(root: &Path, below: &Path, into: &mut BTreeMap<PathBuf, Vec<u8>>) -> Result<()> {
    for entry in fs::read_dir(root.join(below))? {
        let path = below.join(entry?.file_name());
        if root.join(&path).is_dir() {
            read_folder(root, &path, into)?;
        } else {
            into.insert(path.clone(), fs::read(root.join(path))?);
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_built_in_recipe_loads() {
        for name in Recipe::built_in_names() {
            let recipe = Recipe::load(&name, Path::new(".")).unwrap();
            assert!(!recipe.programs.is_empty(), "{name} has no program");
        }
        let zlib = Recipe::load("zlib", Path::new(".")).unwrap();
        assert_eq!(zlib.programs["minigzip"].args, ["-d"]);
    }

    #[test]
    fn a_program_may_have_a_bug_of_its_own() {
        let load = |name| Recipe::load(name, Path::new(".")).unwrap();
        assert_eq!(load("puzzles").bug_of("walked_pointer").unwrap().function, "record");
        assert_eq!(load("cjson").bug_of("parse").unwrap().function, "parse_string");
    }

    #[test]
    fn an_unknown_key_is_refused_with_its_line() {
        let text = b"description = ''\nbiuld = 'make'\n".to_vec();
        let error = Recipe::parse("mine", [(RECIPE_FILE.into(), text)].into()).err().unwrap();
        let message = error.to_string();
        assert!(message.contains("line 2") && message.contains("`biuld`"), "{message}");
    }
}
