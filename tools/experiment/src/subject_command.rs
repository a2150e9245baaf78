//! `memrezz subject`: build, test and reproduce one subject with any compiler.

use crate::cache::Cache;
use crate::files;
use crate::subject::{Builder, Catalog, Recipe, Toolchain, ToolchainSpec, known_bug};
use anyhow::{Context, Result, ensure};
use clap::{Args, Subcommand};
use memrezz_target::cleanup::private_folder;
use memrezz_target::terminal::say;
use std::path::{Path, PathBuf};

#[derive(Subcommand)]
pub enum SubjectCommand {
    /// List the built-in subjects and their programs
    List,
    /// Unpack a subject's source, as it was released
    Unpack {
        /// A built-in subject, or the path of a folder with a recipe.toml
        name: String,
        /// A new or an empty folder
        folder: PathBuf,
    },
    /// Build a subject, and print its programs and its seed folder
    Build(Choice),
    /// Run the tests that a subject ships
    Test(Choice),
    /// Run the input of a subject's known bug, and check the report
    Reproduce(Choice),
}

#[derive(Args)]
pub struct Choice {
    /// A built-in subject, or the path of a folder with a recipe.toml
    name: String,
    /// The C compiler, with any flags
    #[arg(long, default_value = "memrezz-cc")]
    cc: String,
    /// The C++ compiler; it takes the same flags
    #[arg(long, default_value = "memrezz-c++")]
    cxx: String,
    /// What links a harness [default: -fsanitize=fuzzer]
    #[arg(long, allow_hyphen_values = true)]
    engine: Option<String>,
    /// Use one of the benchmark's toolchains instead, such as afl-asan
    #[arg(long, conflicts_with_all = ["cc", "cxx", "engine"])]
    toolchain: Option<String>,
}

impl SubjectCommand {
    pub fn run(self) -> Result<()> {
        let choice = match &self {
            Self::List => return list(),
            Self::Unpack { name, folder } => return unpack(name, folder),
            Self::Build(choice) | Self::Test(choice) | Self::Reproduce(choice) => choice,
        };
        let cache = Cache::locate()?;
        let recipe = Recipe::load(&choice.name, Path::new("."))?;
        let toolchain = choice.toolchain(&cache)?;
        let builder =
            Builder::new(&cache, &recipe, &toolchain, memrezz_target::cores::allowed().len());
        match self {
            Self::Test(_) => {
                let log = builder.test()?;
                say(&format!("{}: tests passed; see {}", recipe.name, log.display()));
                Ok(())
            }
            Self::Reproduce(_) => reproduce(&recipe, &builder),
            _ => build(&cache, &recipe, &builder),
        }
    }
}

impl Choice {
    fn toolchain(&self, cache: &Cache) -> Result<Toolchain> {
        let mut catalog = Catalog::built_in();
        if let Some(name) = &self.toolchain {
            return catalog.resolve(name, cache);
        }
        let (cc, flags) = self.cc.split_once(' ').unwrap_or((&self.cc, ""));
        let (cxx, cxx_flags) = self.cxx.split_once(' ').unwrap_or((&self.cxx, flags));
        ensure!(flags == cxx_flags, "both compilers take the flags of --cc; give --cxx no others");
        // Settings such as MEMREZZ_SANITIZER change the build, so they belong to its key.
        let is_setting = |name: &str| {
            name.starts_with("MEMREZZ_")
                && !["MEMREZZ_CACHE", "MEMREZZ_DEBIAN_MIRROR"].contains(&name)
        };
        let env = std::env::vars_os()
            .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
            .filter(|(name, _)| is_setting(name));
        let spec = ToolchainSpec {
            cc: cc.into(),
            cxx: cxx.into(),
            flags: flags.into(),
            engine: self.engine.clone(),
            env: env.collect(),
            ..Default::default()
        };
        catalog.toolchains.insert(self.cc.clone(), spec);
        catalog.resolve(&self.cc, cache)
    }
}

fn list() -> Result<()> {
    for name in Recipe::built_in_names() {
        let recipe = Recipe::load(&name, Path::new("."))?;
        let programs: Vec<_> = recipe.programs.keys().map(String::as_str).collect();
        say(&format!(
            "{name:<10} {}\n{:<10} programs: {}",
            recipe.description,
            "",
            programs.join(", ")
        ));
    }
    Ok(())
}

fn unpack(name: &str, folder: &Path) -> Result<()> {
    let source = Recipe::load(name, Path::new("."))?.source;
    let source = source.with_context(|| format!("{name} has no source beside its recipe"))?;
    ensure!(
        folder.read_dir().map_or(true, |mut entries| entries.next().is_none()),
        "{} is not empty; name a new folder",
        folder.display()
    );
    source.unpack(&Cache::locate()?, folder)
}

fn build(cache: &Cache, recipe: &Recipe, builder: &Builder) -> Result<()> {
    for name in recipe.programs.keys() {
        let target = builder.program(name)?;
        let line = format!("{name}: {} {}", target.path.display(), target.args.join(" "));
        say(line.trim_end());
    }
    if let Some(folder) = recipe.seeds(cache, None)?.first().and_then(|seed| seed.parent()) {
        say(&format!("seeds: {}", folder.display()));
    }
    Ok(())
}

fn reproduce(recipe: &Recipe, builder: &Builder) -> Result<()> {
    let scratch = private_folder()?;
    let input = scratch.path().join("input");
    for name in recipe.programs.keys() {
        let (bug, file) = recipe
            .bug_of(name)
            .and_then(|bug| Some((bug, bug.input.as_ref()?)))
            .with_context(|| format!("{}:{name} has no input for a known bug", recipe.name))?;
        files::write(&input, &recipe.files[file])?;
        let verdict = known_bug::check(&builder.program(name)?, &input)?;
        let (program, finding) =
            (format!("{}:{name}", recipe.name), format!("{} in {}", bug.kind, bug.function));
        ensure!(
            verdict.shows(bug),
            "{program} reported no {finding}. Its output:\n{}",
            verdict.output
        );
        say(&format!("{program}: {finding}"));
    }
    Ok(())
}
