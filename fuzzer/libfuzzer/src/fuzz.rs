//! Fuzzes: a campaign in a temporary folder, whose finds go where libFuzzer would put them.

use crate::Job;
use crate::artifacts::require_folder;
use crate::flags::Flags;
use crate::progress::Progress;
use crate::replayer::Judge;
use anyhow::{Context, Result, bail};
use clap::Parser;
use memrezz_engine::{FailedAtStart, LibfuzzerRules, Options};
use memrezz_target::cleanup::roomy_folder;
use memrezz_target::executor::MAX_INPUT_LEN;
use memrezz_target::inputs::{self, Listing, cannot_read};
use memrezz_target::terminal::shown;
use std::ffi::{OsStr, OsString};
use std::hash::{BuildHasher, RandomState};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// Without `-max_len`, the largest seed sets the limit, within these.
const USUAL_MAX_LENS: (usize, usize) = (4096, 1 << 20);

pub fn run(job @ Job { flags, harness, .. }: &Job) -> Result<u8> {
    let mut seeds = list_corpora(&flags.paths, flags)?;
    seeds.files.extend(named_seeds(flags)?);
    seeds.files.sort();
    let largest = seeds.files.last().map_or(0, |&(size, _)| size as usize);
    let max_len =
        flags.count("max_len").unwrap_or(largest.clamp(USUAL_MAX_LENS.0, USUAL_MAX_LENS.1));
    let seed = match flags.number("seed") as u32 {
        0 => RandomState::new().hash_one(0) as u32,
        given => given,
    };
    if max_len > MAX_INPUT_LEN {
        tell!("INFO: no input gets more than {MAX_INPUT_LEN} bytes, whatever -max_len allows");
    }
    let max_len = max_len.min(MAX_INPUT_LEN);
    let mut progress = Progress::new(job, seed, max_len, &seeds);

    // libFuzzer always tries the empty input first.
    let folder = roomy_folder()?;
    let first: &[&str] = if seeds.files.is_empty() { &["", "\n"] } else { &[""] };
    for (index, input) in first.iter().enumerate() {
        let path = folder.path().join(format!("blank-{index}"));
        std::fs::write(&path, input).context("cannot write a temporary file; check TMPDIR")?;
        seeds.files.insert(index, (input.len() as u64, path));
    }
    let options = Arc::new(options(job, &folder.path().join("out"), seed, max_len)?);
    match memrezz_engine::run(&options, &harness.target(flags)?, &seeds, &[], &mut progress) {
        Ok(()) => progress.finish(),
        Err(error) => {
            let FailedAtStart(run) = error.downcast()?;
            Ok(progress.end_with(&Judge::new(job)?.explain(&run)))
        }
    }
}

/// Smallest first.
pub fn list_corpora(folders: &[PathBuf], flags: &Flags) -> Result<Listing> {
    let mut all = Listing::default();
    for folder in folders {
        require_folder(folder, flags)?;
        let Listing { files, problems, .. } =
            inputs::list(folder).with_context(|| cannot_read(folder))?;
        problems.iter().for_each(|problem| tell!("WARNING: skipped an input: {problem}"));
        tell!("INFO: {:8} files found in {}", files.len(), shown(folder));
        all.files.extend(files);
    }
    all.files.sort();
    Ok(all)
}

fn named_seeds(flags: &Flags) -> Result<Vec<(u64, PathBuf)>> {
    let Some(given) = flags.text("seed_inputs") else { return Ok(Vec::new()) };
    let list = match given.as_bytes().strip_prefix(b"@").map(|it| Path::new(OsStr::from_bytes(it)))
    {
        Some(file) => std::fs::read(file).with_context(|| cannot_read(file))?,
        None => given.as_bytes().to_vec(),
    };
    let list = list.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&list);
    let names = list.split(|byte| b",\r\n".contains(byte)).filter(|name| !name.is_empty());
    let mut seeds = Vec::new();
    for path in names.map(|name| Path::new(OsStr::from_bytes(name))) {
        seeds.extend(
            inputs::list(path)
                .with_context(|| format!("in -seed_inputs: {}", cannot_read(path)))?
                .files,
        );
    }
    if seeds.is_empty() {
        bail!("-seed_inputs names no file");
    }
    Ok(seeds)
}

/// Those that `memrezz-fuzz` would be given.
fn options(
    Job { flags, harness, .. }: &Job,
    output: &Path,
    seed: u32,
    max_len: usize,
) -> Result<Options> {
    let instances = flags.count("fork").unwrap_or(1);
    let ends_at = |ignoring| !flags.is_on("fork") || !flags.is_on(ignoring);
    let runs = u64::try_from(flags.number("runs")).ok().map(|runs| runs.div_ceil(instances as u64));
    // With a count of runs, a seed makes the campaign go by no clock, which only its user may ask.
    let is_repeatable = flags.number("seed") != 0 && runs.is_some();
    let reloaded = flags.paths.first().filter(|_| flags.is_on("reload") && !is_repeatable);
    let text = |value: &dyn ToString| OsString::from(value.to_string());
    let with_values = [
        ("-o", Some(output.into())),
        ("--executor", Some("persistent".into())),
        ("-j", Some(text(&instances))),
        ("-G", Some(text(&max_len))),
        ("-t", Some(format!("{}+", flags.timeout().as_millis()).into())),
        ("-s", (is_repeatable || runs.is_none()).then(|| text(&seed))),
        ("-E", runs.map(|runs| text(&runs))),
        ("-V", flags.count("max_total_time").map(|seconds| text(&seconds))),
        ("-x", flags.text("dict").map(OsString::from)),
        ("-F", reloaded.map(OsString::from)),
        ("--fail-on", ends_at("ignore_timeouts").then(|| "hang".into())),
        ("--fail-on", ends_at("ignore_ooms").then(|| "oom".into())),
    ];
    let joined = with_values.into_iter().filter_map(|(name, value)| {
        Some(OsString::from_iter([name.into(), "=".into(), value?] as [OsString; 3]))
    });
    let switches = ["memrezz-fuzz", "--allow-untested"]
        .into_iter()
        .chain(ends_at("ignore_crashes").then_some("--until-bug"));
    let line = switches.map(OsString::from).chain(joined).chain([harness.path.clone().into()]);
    let mut options = Options::try_parse_from(line)?;
    options.libfuzzer = Some(LibfuzzerRules { only_ascii: flags.is_on("only_ascii") });
    Ok(options)
}
