//! Toolchains: a pair of compilers with their settings, and the identity that keys their builds.

use super::packages;
use super::recipe::TARGETS;
use super::source::Source;
use crate::cache::{self, Cache};
use crate::{digest, names, process};
use anyhow::{Context, Result};
use memrezz_target::tool::output_of;
use serde::Deserialize;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

pub const LIBFUZZER_ENGINE: &str = "-fsanitize=fuzzer";

/// The contents of `targets/toolchains.toml`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Catalog {
    #[serde(rename = "tool")]
    tools: BTreeMap<String, Tool>,
    #[serde(rename = "toolchain")]
    pub toolchains: BTreeMap<String, ToolchainSpec>,
}

/// A peer that is built from source.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Tool {
    source: Source,
    packages: Vec<String>,
    build: String,
    bin: PathBuf,
}

#[derive(Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ToolchainSpec {
    /// The tool that provides `cc` and `cxx`, if they are not installed.
    pub tool: Option<String>,
    #[serde(default)]
    pub packages: Vec<String>,
    pub cc: String,
    pub cxx: String,
    #[serde(default)]
    pub flags: String,
    /// What links a harness.
    pub engine: Option<String>,
    #[serde(default)]
    pub env: BTreeMap<String, String>,
}

/// A toolchain whose compilers exist.
pub struct Toolchain {
    pub name: String,
    /// Changes with the compilers' contents and settings, and not with their location.
    pub identity: String,
    cc: PathBuf,
    cxx: PathBuf,
    spec: ToolchainSpec,
}

impl Catalog {
    pub fn built_in() -> Self {
        let file = TARGETS.get_file("toolchains.toml").expect("the file is embedded");
        toml::from_slice(file.contents()).expect("a test parses this file")
    }

    /// Finds the compilers of the toolchain `name`, after building its tool if it has one.
    pub fn resolve(&self, name: &str, cache: &Cache) -> Result<Toolchain> {
        let spec = names::look_up("toolchain", name, &self.toolchains)?;
        packages::require(&spec.packages)?;
        let (cc, cxx) = match &spec.tool {
            Some(tool) => {
                let bin = self.build_tool(tool, cache)?;
                (bin.join(&spec.cc), bin.join(&spec.cxx))
            }
            None => (process::find_program(&spec.cc)?, process::find_program(&spec.cxx)?),
        };
        let compilers = (digest::of_file(&cc)?, digest::of_file(&cxx)?);
        let identity = digest::key(&(compilers, &spec.flags, &spec.env));
        Ok(Toolchain { name: name.to_owned(), identity, cc, cxx, spec: spec.clone() })
    }

    fn build_tool(&self, name: &str, cache: &Cache) -> Result<PathBuf> {
        let tool = names::look_up("tool", name, &self.tools)?;
        let key = digest::key(&(&tool.source, &tool.build));
        let folder = cache.path(format!("tools/{name}-{key}"));
        cache::fill_once(&folder, || {
            packages::require(&tool.packages)?;
            tool.source.unpack(cache, &folder)?;
            eprintln!("building {name}");
            let mut command =
                process::script(&tool.build, &folder, memrezz_target::cores::allowed().len());
            process::run_logged(&mut command, &folder.join("build.log")).map(drop)
        })
        .with_context(|| format!("cannot build {name}"))?;
        Ok(folder.join(&tool.bin))
    }
}

impl Toolchain {
    pub fn engine(&self) -> &str {
        self.spec.engine.as_deref().unwrap_or(LIBFUZZER_ENGINE)
    }

    /// Makes a build script use this toolchain. `support` holds the files of `targets/support`.
    pub fn apply(&self, command: &mut Command, support: &Path) {
        for (variable, compiler) in [("CC", &self.cc), ("CXX", &self.cxx)] {
            command.env(variable, format!("{} {}", compiler.display(), self.spec.flags).trim_end());
        }
        // Programs that a build runs leak, and LeakSanitizer would fail them for it.
        command.env("ASAN_OPTIONS", "detect_leaks=0:allocator_may_return_null=1");
        let engine = self.engine().replace("$SUPPORT", &support.to_string_lossy());
        command.env("LIB_FUZZING_ENGINE", engine).envs(&self.spec.env);
    }

    /// A program of the same release as the compilers, such as their fuzzer.
    pub fn sibling(&self, name: &str) -> Result<PathBuf> {
        process::find_program(&self.cc.with_file_name(name).to_string_lossy())
    }

    /// The first line of `cc --version`.
    pub fn version(&self) -> String {
        let mut command = process::clean_command(&self.cc);
        let text = output_of(command.envs(&self.spec.env).arg("--version"));
        text.unwrap_or_default().lines().next().unwrap_or("unknown").to_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn identity_follows_the_compilers_contents() {
        let runnable = std::os::unix::fs::PermissionsExt::from_mode(0o700);
        let compiler = tempfile::Builder::new().permissions(runnable).tempfile().unwrap();
        let path = compiler.path().display().to_string();
        let mut catalog = Catalog::built_in();
        let spec = ToolchainSpec { cc: path.clone(), cxx: path, ..Default::default() };
        catalog.toolchains.insert("mine".into(), spec);
        let identity_of = |contents| {
            std::fs::write(&compiler, contents).unwrap();
            catalog.resolve("mine", &Cache::locate().unwrap()).unwrap().identity
        };
        assert_eq!(identity_of("one"), identity_of("one"));
        assert_ne!(identity_of("one"), identity_of("two"));
    }
}
