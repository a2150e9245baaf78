//! Finds the harnesses of a batch, and the files that OSS-Fuzz's builds put beside them.

use crate::options_file::Settings;
use anyhow::{Context, Result, ensure};
use memrezz_output::is_instance_name;
use memrezz_target::Target;
use memrezz_target::terminal::{shown, warn};
use object::{Object, ObjectSymbol};
use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use xxhash_rust::xxh3::xxh3_64;

const MAX_PLAIN_NAME: usize = 40;

pub struct Harness {
    /// Of its instance.
    pub name: String,
    /// Absolute.
    pub program: PathBuf,
    pub seeds: Vec<PathBuf>,
    pub settings: Settings,
}

impl Harness {
    pub fn target(&self) -> Result<Target> {
        let mut target = Target::new(&[&self.program])?;
        // A target's variables have fixed names. These are few, and are needed almost to the end.
        let variables = self.settings.variables.iter();
        target
            .variables
            .extend(variables.map(|(name, value)| (&*name.clone().leak(), value.into())));
        Ok(target)
    }
}

/// Also returns what is wrong with those that are left out.
pub fn find(paths: &[PathBuf]) -> Result<(Vec<Harness>, Vec<String>)> {
    let mut programs = Vec::new();
    for path in paths {
        let path = std::path::absolute(path)?;
        programs.extend(if path.is_dir() { in_folder(&path)? } else { vec![path] });
    }
    let (mut harnesses, mut faults) = (Vec::<Harness>::new(), Vec::new());
    for program in programs {
        let name = instance_name(&program);
        if let Some(other) = harnesses.iter().find(|it| it.name == name) {
            let (first, second) = (shown(&other.program), shown(&program));
            ensure!(
                other.program == program,
                "{first} and {second} would share a corpus; rename one"
            );
            continue;
        }
        match Settings::beside(&program) {
            Ok(settings) => {
                harnesses.push(Harness { seeds: seeds_of(&program), name, program, settings })
            }
            Err(error) => faults.push(format!("{name} could not be fuzzed: {error:#}")),
        }
    }
    Ok((harnesses, faults))
}

fn seeds_of(program: &Path) -> Vec<PathBuf> {
    let beside =
        |ending: &str| PathBuf::from(OsString::from_iter([program.as_os_str(), ending.as_ref()]));
    ["_seed_corpus.zip", "_seed_corpus"]
        .map(beside)
        .into_iter()
        .filter(|path| path.is_symlink() || path.exists())
        .collect()
}

fn in_folder(folder: &Path) -> Result<Vec<PathBuf>> {
    let cannot_read = || format!("cannot read {}", shown(folder));
    let entries = fs::read_dir(folder).with_context(cannot_read)?;
    let mut files = entries
        .map(|entry| Ok(entry?.path()))
        .collect::<Result<Vec<_>>>()
        .with_context(cannot_read)?;
    files.sort();
    files.retain(|file| file.is_file() && is_harness(file));
    ensure!(
        !files.is_empty(),
        "{} holds no harness; link them with -fsanitize=fuzzer",
        shown(folder)
    );
    Ok(files)
}

/// One that is damaged, or has lost its mode, must fail the job rather than be passed over.
fn is_harness(file: &Path) -> bool {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    let is_data = [".zip", ".dict", ".options", ".o", ".a", ".so"]
        .iter()
        .any(|ending| name.ends_with(ending));
    if is_data || name.contains(".so.") {
        return false;
    }
    let bytes = fs::read(file).unwrap_or_default();
    let is_executable = file.metadata().is_ok_and(|it| it.permissions().mode() & 0o111 != 0);
    let is_harness = match object::File::parse(&*bytes) {
        Ok(program) => {
            program.section_by_name("memrezz_engine").is_some()
                || program
                    .symbol_by_name("LLVMFuzzerTestOneInput")
                    .is_some_and(|it| it.is_definition())
        }
        Err(_) => is_executable && file.extension().is_none() && !bytes.starts_with(b"#!"),
    };
    if is_executable && !is_harness {
        warn(&format!("passed over {}, which is no harness; to fuzz it, name it", shown(file)));
    }
    is_harness
}

/// It must not depend on the folder, or a moved checkout would lose its corpus.
fn instance_name(program: &Path) -> String {
    let name = program.file_name().unwrap_or_default().to_string_lossy();
    if name.len() <= MAX_PLAIN_NAME && is_instance_name(&name) && !name.contains("-worker") {
        return name.into_owned();
    }
    let plain = name.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    format!("{plain:.MAX_PLAIN_NAME$}-{:08x}", xxh3_64(name.as_bytes()) as u32)
}
