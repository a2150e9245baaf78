//! The command line of `memrezz-fuzz`.

use anyhow::{Result, ensure};
use clap::builder::RangedU64ValueParser;
use libafl_bolts::rands::StdRand;
use memrezz_abi::evidence::kind;
use memrezz_abi::libfuzzer::make_ascii;
use memrezz_fuzzer_feedback::Strategy;
use memrezz_output::bugs::{BugFolder, Description, Known};
use memrezz_output::{Output, is_instance_name};
use memrezz_sync::{HostOptions, fetch_known};
use memrezz_target::emulation::Emulation;
use memrezz_target::executor::MAX_INPUT_LEN;
use memrezz_target::executor::selection::Selection;
use memrezz_target::process::REPLAY_TIMEOUT;
use memrezz_target::tool::{DeepOptions, RunOptions};
use memrezz_target::verdict::Report;
use memrezz_target::{Limits, Target};
use std::borrow::Cow;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::Duration;

/// In place of seeds, as in AFL++.
const RESUME: &str = "-";
const EXAMPLES: &str = "\
Examples:
  memrezz-fuzz -i seeds -o out -- ./parser @@
  memrezz-fuzz -o out --until-bug -j 4 -- ./harness
  memrezz-fuzz -i seeds -o out -w ./parser-msan -- ./parser @@
  memrezz-fuzz --socket -i seeds -o out -- ./server --foreground
  memrezz-fuzz -Q -i seeds -o out -- /usr/bin/xmllint @@
  memrezz-fuzz --resume -i seeds -o out -V 600 -- ./parser @@

Exit status: 0 no bug, 1 the output folder holds an open bug, 2 it could not run.";

fn long_version_flag() -> clap::Arg {
    clap::Arg::new("version").long("version").action(clap::ArgAction::Version).help("Print version")
}

/// Fuzzes a program built with memrezz-cc, or with -Q any other
#[derive(clap::Parser)]
#[command(name = "memrezz-fuzz", version, after_help = EXAMPLES)]
// `-V` is the time limit, as in AFL++.
#[command(disable_version_flag = true, arg = long_version_flag())]
pub struct Options {
    /// A folder or a zip archive of seeds, or - to resume. Repeatable. Without it, start from nothing
    #[arg(short = 'i', value_name = "SEEDS")]
    seeds: Vec<PathBuf>,

    /// Continue the campaign in OUT, or start one if there is none
    #[arg(long)]
    resume: bool,

    /// A folder of bugs, or a store, whose bugs are reported, but give no status 1 and do not end --until-bug. Repeatable
    #[arg(long = "known", value_name = "DIR")]
    known_folders: Vec<PathBuf>,

    /// Put first the inputs that reach lines changed since this git commit
    #[arg(long, value_name = "REV")]
    pub changed: Option<String>,

    /// The output folder
    #[arg(short = 'o', value_name = "OUT")]
    output: PathBuf,

    /// What counts as new: e (edge), s (store) and l (load), combined with !, & and |; or edge, mem
    /// or hybrid. With -j, repeat it to give the instances different strategies
    #[arg(long = "strategy", value_name = "EXPR", default_value = "hybrid")]
    pub strategies: Vec<Strategy>,

    /// Do without these techniques, to measure what they add
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    without: Vec<Technique>,

    /// How the target gets a clean process for each run
    #[arg(long, default_value = "auto")]
    pub executor: Selection,

    /// Stop at the first bug, and print its report
    #[arg(long)]
    pub until_bug: bool,

    /// Use N cores, as the instances default, worker1, worker2, ...
    #[arg(short = 'j', value_name = "N", default_value_t = 1, value_parser = between(1, 1024))]
    pub jobs: usize,

    /// Have these give status 1 too, and end --until-bug
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    fail_on: Vec<FailOn>,

    #[command(flatten)]
    pub run: RunOptions,

    #[command(flatten)]
    pub deep: DeepOptions,

    /// Stop after this many seconds
    #[arg(short = 'V', value_name = "SECONDS")]
    pub seconds: Option<u64>,

    /// Stop each instance after this many runs
    #[arg(short = 'E', value_name = "EXECS")]
    pub runs: Option<u64>,

    /// Seed the random numbers. With -E, the campaign can be repeated exactly
    #[arg(short = 's', value_name = "SEED")]
    pub seed: Option<u64>,

    /// The time-out for a run. With a + after it, the most that the automatic time-out may be
    #[arg(short = 't', value_name = "MS", default_value = "1000+", value_parser = parse_timeout)]
    pub timeout: Timeout,

    /// A dictionary in AFL++'s and libFuzzer's format, or a folder with one word in each file
    #[arg(short = 'x', value_name = "DICT")]
    pub dictionaries: Vec<PathBuf>,

    /// The file that the target reads its input from
    #[arg(short = 'f', value_name = "FILE")]
    pub input_file: Option<PathBuf>,

    /// The longest input
    #[arg(short = 'G', value_name = "BYTES", default_value_t = 1 << 20, value_parser = between(1, MAX_INPUT_LEN))]
    pub max_len: usize,

    /// Name this instance. Instances that share an output folder take each other's finds
    #[arg(short = 'M', visible_short_alias = 'S', value_name = "NAME", value_parser = parse_name)]
    name: Option<String>,

    /// For `memrezz batch`: instances with other names fuzz other programs, so their inputs are of no use
    #[arg(long, requires = "name", hide = true)]
    pub apart: bool,

    /// Also take inputs from this folder, which another fuzzer fills
    #[arg(short = 'F', value_name = "DIR")]
    pub foreign_folders: Vec<PathBuf>,

    /// Also run new kinds of input through this build, made by clang with MSan, UBSan or ASan
    #[arg(short = 'w', value_name = "BINARY", conflicts_with = "socket")]
    pub companions: Vec<PathBuf>,

    /// The share of the time that all the builds after -w get together
    #[arg(long, value_name = "PERCENT", default_value_t = 5, requires = "companions")]
    #[arg(value_parser = clap::value_parser!(u8).range(1..=95))]
    pub companion_share: u8,

    /// Another build of the target, with another MEMREZZ_SANITIZER. The campaign keeps sampling
    /// its builds, and fuzzes with the best
    #[arg(long = "build", value_name = "BINARY")]
    pub builds: Vec<PathBuf>,

    /// What makes a build the best
    #[arg(long, value_name = "RULE", default_value = "time", requires = "builds")]
    pub switch_by: SwitchingRule,

    #[command(flatten)]
    pub hosts: HostOptions,

    #[command(flatten)]
    pub emulation: Emulation,

    /// The target and its arguments, with @@ for the input file
    #[arg(required = true, trailing_var_arg = true, value_name = "TARGET")]
    pub command: Vec<OsString>,

    #[arg(skip)]
    pub libfuzzer: Option<LibfuzzerRules>,

    /// Once they have been run on the target.
    #[arg(skip)]
    pub(crate) known: OnceLock<Known>,
    #[arg(skip)]
    pub(crate) knows_own_store: bool,

    /// Whether the output held a campaign before this one touched it.
    #[arg(skip)]
    has_past: OnceLock<bool>,
}

/// For a harness that has been given libFuzzer's flags. It gets no input over `-G`, and none
/// made up but from its seeds. A run that may be a hang is waited for, and rejecting every input is
/// no error.
#[derive(Clone, Copy)]
pub struct LibfuzzerRules {
    pub only_ascii: bool,
}

impl Options {
    pub fn check(&self) -> Result<()> {
        ensure!(
            self.jobs == 1 || self.input_file.is_none(),
            "instances cannot share the one file that -f names; use @@, or leave out -j"
        );
        ensure!(
            self.strategies.len() <= self.jobs,
            "each strategy needs an instance; add -j {}, or join them with |",
            self.strategies.len()
        );
        Ok(())
    }

    /// The kinds of report that fail the campaign though they are no bugs.
    pub fn failing_kinds(&self) -> Vec<&'static str> {
        let kind = |failure: &FailOn| match failure {
            FailOn::Hang => kind::TIMEOUT,
            FailOn::Oom => kind::OUT_OF_MEMORY,
        };
        self.fail_on.iter().map(kind).collect()
    }

    /// For running a stored failure again.
    pub fn timeout_for(&self, report: &Report) -> Duration {
        let limit = self.timeout.limit;
        if report.kind == kind::TIMEOUT { limit } else { limit.max(REPLAY_TIMEOUT) }
    }

    /// Whether a report of this kind ends the campaign.
    pub fn ends_at(&self, report: &Report) -> bool {
        self.until_bug
            && (report.is_crash() || self.failing_kinds().contains(&&*report.kind))
            && !self.knows(report)
    }

    /// A store after `--known` gives way to a copy of its bugs.
    pub fn fetch_known(&mut self) -> Result<()> {
        self.knows_own_store = fetch_known(&mut self.known_folders, &self.hosts.store)?;
        Ok(())
    }

    pub fn has_known_folders(&self) -> bool {
        !self.known_folders.is_empty()
    }

    pub fn read_known(&self) -> Result<Vec<(BugFolder, Description)>> {
        self.known_folders.iter().try_fold(Vec::new(), |mut all, folder| {
            all.extend(Known::read(folder)?);
            Ok(all)
        })
    }

    pub fn knows(&self, report: &Report) -> bool {
        self.known.get().is_some_and(|known| known.has(report))
    }

    pub fn limits(&self) -> Limits {
        Limits {
            max_len: self.max_len,
            timeout: self.timeout.limit,
            executor: self.executor.fixed(),
        }
    }

    pub fn uses(&self, technique: Technique) -> bool {
        !self.without.contains(&technique)
    }

    pub fn only_ascii(&self) -> bool {
        self.libfuzzer.is_some_and(|rules| rules.only_ascii)
    }

    /// An input that the campaign has made, as the target may get it.
    pub fn allowed<'a>(&self, input: &'a [u8]) -> Cow<'a, [u8]> {
        let mut input = Cow::Borrowed(input);
        if self.only_ascii() {
            make_ascii(input.to_mut());
        }
        input
    }

    /// The target that they describe.
    pub fn target(&self) -> Result<Target> {
        let mut target = Target::new(&self.command)?;
        target.input_file = self.input_file.as_deref().map(std::path::absolute).transpose()?;
        self.run.apply(&mut target, self.jobs)?;
        target.shares_folder = self.has_siblings();
        Ok(target)
    }

    pub fn output(&self) -> Output {
        Output::new(&self.output)
    }

    /// How many open bugs the output folder holds that are not known, with what else `--fail-on` names.
    pub fn failures(&self) -> usize {
        self.output().failures(&self.failing_kinds(), self.known.get())
    }

    pub fn strategy(&self, instance: usize) -> &Strategy {
        &self.strategies[instance % self.strategies.len()]
    }

    pub fn must_resume(&self) -> bool {
        self.seeds.iter().any(|path| path == Path::new(RESUME))
    }

    pub fn may_resume(&self) -> bool {
        self.resume || self.must_resume()
    }

    /// The first call must come before the output is touched.
    pub fn resumes(&self) -> bool {
        let has_begun = |index| self.output().instance(&self.instance_name(index)).path().is_dir();
        self.must_resume()
            || self.resume && *self.has_past.get_or_init(|| (0..self.jobs).any(has_begun))
    }

    pub fn seed_paths(&self) -> Vec<&Path> {
        self.seeds.iter().map(PathBuf::as_path).filter(|&path| path != Path::new(RESUME)).collect()
    }

    pub fn is_named(&self) -> bool {
        self.name.is_some()
    }

    pub fn rand(&self, instance: usize) -> StdRand {
        let seed = self.seed.map(|seed| seed.wrapping_add(instance as u64));
        seed.map_or_else(StdRand::new, StdRand::with_seed)
    }

    /// Whether no decision may depend on the time.
    pub fn is_repeatable(&self) -> bool {
        self.seed.is_some() && self.runs.is_some()
    }

    /// Only an instance among others needs a name.
    pub fn has_siblings(&self) -> bool {
        self.jobs > 1 || self.name.is_some()
    }

    /// In a batch, the name that this harness's instances begin with.
    pub fn family(&self) -> Option<String> {
        self.apart.then(|| self.instance_name(0))
    }

    pub fn instance_name(&self, index: usize) -> String {
        match (&self.name, index) {
            (None, 0) => "default".to_owned(),
            (None, _) => format!("worker{index}"),
            (Some(name), 0) => name.clone(),
            (Some(name), _) => format!("{name}-worker{index}"),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Technique {
    InputToState,
    Encodings,
    Operands,
    Sizes,
    Checksums,
    Fragments,
    Spelling,
    Blind,
    SlowGrowth,
    Rarity,
    Aiming,
    Tables,
    Strings,
    Focus,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum SwitchingRule {
    /// The least time on recent inputs
    Time,
    /// FuZZan's rule: the tree below 1,000 accesses to its metadata, else min-shadow
    Counts,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum FailOn {
    /// A run that passes the time-out
    Hang,
    /// A run that passes the memory limit
    Oom,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Timeout {
    /// A run that takes longer is a hang.
    pub limit: Duration,
    /// Whether runs may be cut short sooner, judging by what the target usually takes.
    pub is_automatic: bool,
}

fn between(least: usize, most: usize) -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(least as u64..=most as u64)
}

fn parse_timeout(text: &str) -> Result<Timeout, &'static str> {
    let number = text.strip_suffix('+');
    match number.unwrap_or(text).parse::<u32>() {
        Ok(milliseconds @ 1..) => Ok(Timeout {
            limit: Duration::from_millis(milliseconds.into()),
            is_automatic: number.is_some(),
        }),
        _ => Err("give a positive number of milliseconds, such as 500 or 500+"),
    }
}

fn parse_name(name: &str) -> Result<String, &'static str> {
    is_instance_name(name).then(|| name.to_owned()).ok_or(
        "use up to 64 letters, digits, hyphens and underscores; bugs, hangs and unconfirmed are taken",
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use clap::Parser;

    fn parse(line: &str) -> Result<Options, clap::Error> {
        Options::try_parse_from(format!("memrezz-fuzz -o out {line}").split(' '))
    }

    #[test]
    fn afls_spellings_are_understood() {
        let options = parse("-i - -S b -t 50+ -m 2G -- ./target -i @@").unwrap();
        assert!(options.resumes() && options.seed_paths().is_empty());
        assert_eq!(options.instance_name(0), "b");
        assert_eq!(
            options.timeout,
            Timeout { limit: Duration::from_millis(50), is_automatic: true }
        );
        assert_eq!(options.run.memory_limit, Some(memrezz_target::MemoryLimit(2048)));
        assert_eq!(options.command, ["./target", "-i", "@@"]);
    }

    #[test]
    fn senseless_values_are_refused() {
        for flags in [
            "-M bugs",
            "-M ../x",
            "-t 0",
            "-m lots",
            "--fail-on leak",
            "-j 0",
            "-G 0",
            "--strategy !e",
            "-Z",
        ] {
            assert!(parse(&format!("{flags} -- ./target")).is_err(), "{flags}");
        }
    }
}
