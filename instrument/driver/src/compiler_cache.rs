//! Compiler caches, which know nothing of MemRezz's variables.
//!
//! A cache tells builds apart by the preprocessor's output, so the settings go into that. Its
//! direct mode would not even run the driver, so no build may be stored for that mode.

use crate::request::Request;
use crate::settings::Settings;
use anyhow::{Result, bail};
use procfs::process::Process;
use std::ffi::OsString;
use std::fs;
use std::path::Path;
use std::process::Command;
use xxhash_rust::xxh3::Xxh3;

/// A cache may run the driver through a wrapper or two.
const ANCESTORS: usize = 3;
const CACHES: [&str; 3] = ["ccache", "sccache", "buildcache"];
/// To a cache that reads it, this is its own environment, variables and all.
const ENVIRONMENT: &str = "/proc/self/environ";

/// How the settings begin in the preprocessor's output.
const MARK: &str = "<memrezz";

pub struct Cache {
    /// What `ccache --show-config` prints.
    configuration: String,
}

impl Cache {
    /// The cache that has started this process.
    pub fn find() -> Option<Self> {
        let parent_of = |child: &Process| Process::new(child.stat().ok()?.ppid).ok();
        let (program, name) = std::iter::successors(parent_of(&Process::myself().ok()?), parent_of)
            .take(ANCESTORS)
            .filter_map(|process| process.exe().ok())
            .find_map(|program| {
                let file = program.file_name()?.to_str()?;
                let name = CACHES.into_iter().find(|name| file.starts_with(name))?;
                Some((program, name))
            })?;
        let ask = || Command::new(program).arg("--show-config").output().ok();
        let answer = (name == "ccache").then(ask).flatten().map(|answer| answer.stdout);
        Some(Self { configuration: String::from_utf8_lossy(&answer.unwrap_or_default()).into() })
    }

    fn has(&self, option: &str, value: &str) -> bool {
        let mut settings = self.configuration.lines().filter_map(|line| line.split_once(" = "));
        settings.any(|(name, values)| name.ends_with(option) && values.contains(value))
    }

    /// What to add to a command that has source. `files` is the toolchain's folder.
    pub fn arguments(
        &self,
        request: &Request,
        settings: &Settings,
        clang: &Path,
        files: &Path,
    ) -> Vec<OsString> {
        // The header's folder stands for this build of MemRezz.
        let header = files.join("compiler_cache.h");
        let mut hash = Xxh3::new();
        hash.update(clang.as_os_str().as_encoded_bytes());
        for list in request.ignore_lists.iter().chain(request.coverage_lists.iter().flatten()) {
            hash.update(&fs::read(list).unwrap_or_default());
        }
        let name = format!("{MARK} {} {:x}>", settings.summary(), hash.digest());
        let mut line = vec!["--start-no-unused-arguments".into()];
        let heeds_time = !self.has(" sloppiness", "time_macros");
        if request.only_preprocesses {
            line.push(format!("-D__MEMREZZ_SETTINGS=\"{name}\"").into());
            if !heeds_time {
                line.push(format!("-D__MEMREZZ_ENVIRONMENT=\"{ENVIRONMENT}\"").into());
            }
            line.extend(["-include".into(), header.into()]);
        } else if self.has(" depend_mode", "true") {
            // This mode runs no preprocessor, and reads the files that the rule for `make` lists.
            let file = if heeds_time { header.as_os_str() } else { ENVIRONMENT.as_ref() };
            let entry = OsString::from_iter(["-fdepfile-entry=".as_ref(), file]);
            line.extend(["-MP".into(), "-Xclang".into(), entry]);
        }
        line.push("--end-no-unused-arguments".into());
        line
    }
}

/// For a build whose variables change the result. A cache runs no preprocessor on source that has
/// been through one, and would store the object as that of the default settings.
pub fn vet_variables(request: &Request) -> Result<()> {
    let is_unmarked = |path: &&Path| {
        *path != request.output
            && path.extension().is_some_and(|extension| extension == "i" || extension == "ii")
            && fs::read(path)
                .is_ok_and(|text| memchr::memmem::find(&text, MARK.as_bytes()).is_none())
    };
    let Some(path) = request.arguments.iter().map(Path::new).find(is_unmarked) else {
        return Ok(());
    };
    bail!(
        "ccache cannot see MemRezz's variables for {}, which is preprocessed already; give the settings as flags, such \
         as --memrezz-sanitizer=",
        path.display()
    )
}
