//! `memrezz distill`: the part of a corpus that shows all that the whole does.

use crate::cover::Marks;
use anyhow::{Context, Result, bail, ensure};
use memrezz_abi::channel::flags;
use memrezz_abi::module::Feedback;
use memrezz_abi::signal::Signals;
use memrezz_fuzzer_feedback::{Run, Strategy};
use memrezz_output::finder::{self, Wanted};
use memrezz_output::{Output, create_folder};
use memrezz_target::cleanup::draft;
use memrezz_target::executor::{
    ChannelExecutor, Executor, ExecutorKind, Failure, MAX_INPUT_LEN, Request,
};
use memrezz_target::inputs;
use memrezz_target::stop::{self, Stopped};
use memrezz_target::terminal::{counted, say, shown, warn};
use memrezz_target::tool::{Setup, TargetArgs, parallel, status};
use std::ffi::OsStr;
use std::fs;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Mutex;

/// So many inputs may show that the target reads them.
const SAMPLES: usize = 4;

#[derive(clap::Args)]
pub struct Args {
    /// A folder of inputs, or the output folder of a campaign. Repeatable
    #[arg(short = 'i', required = true, value_name = "CORPUS")]
    corpus: Vec<PathBuf>,
    /// The folder for the inputs that are kept, which must be new or empty unless --add is given
    #[arg(short = 'o', value_name = "DIR")]
    output: PathBuf,
    /// Add only what DIR does not show yet, under names made from the content. Nothing is removed
    #[arg(long)]
    add: bool,
    /// Keep the edges (e), stores (s) and loads (l) that this strategy looks at
    #[arg(long, value_name = "EXPR", default_value = "hybrid")]
    strategy: Strategy,
    #[command(flatten)]
    target: TargetArgs,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let mut inputs = finder::find(&args.corpus, Wanted::Corpus)?;
    let setup = Setup::new(&args.target, &inputs, Some(&args.output))?;
    let output = shown(&args.output);
    let cannot_write = || format!("cannot write to {output}; choose another folder with -o");
    create_folder(&args.output).with_context(cannot_write)?;
    let is_empty = fs::read_dir(&args.output).with_context(cannot_write)?.next().is_none();
    ensure!(
        is_empty || args.add,
        "{output} is not empty; choose a new folder with -o, or use --add"
    );
    ensure!(
        Output::new(&args.output).instances().is_empty(),
        "{output} holds a campaign; after -o, name a corpus"
    );
    let offered = inputs.len();
    let present = inputs::list(&args.output).with_context(cannot_write)?;
    present.problems.iter().for_each(|problem| warn(problem));
    inputs.extend(present.files.into_iter().map(|(_, path)| path));

    // A target that cannot be fuzzed has the better message.
    drop(Observer::start(&setup, &args.strategy)?);
    let samples = inputs.iter().take(SAMPLES).map(|path| inputs::read(path, MAX_INPUT_LEN));
    setup.ensure_tested(&samples.flatten().collect::<Vec<_>>())?;

    let marks = Mutex::new(Marks::default());
    let sightings = parallel::map("measuring", &inputs, setup.jobs(), || {
        let (mut observer, marks) = (Observer::start(&setup, &args.strategy)?, &marks);
        Ok(move |path: &PathBuf| observer.observe(path, marks))
    })?;
    let mut failures = 0;
    for (index, (path, sighting)) in inputs.iter().zip(&sightings).enumerate() {
        if let Err(failure) = sighting {
            let fate = if index < offered { "left out" } else { "the corpus keeps" };
            warn(&format!("{fate} {}, which {failure}", shown(path)));
            failures += 1;
        }
    }
    ensure!(failures < inputs.len(), "every input failed; check them with `memrezz replay`");

    let shown_by_each: Vec<&[u32]> =
        sightings.iter().map(|marks| marks.as_deref().unwrap_or(&[])).collect();
    let (new, present) = shown_by_each.split_at(offered);
    let kept = marks.into_inner().expect("no holder panics").cover(new, present);
    let mut bytes = 0;
    for &index in &kept {
        let input = finder::read(&inputs[index])?;
        let name = match args.add {
            true => sha1_smol::Sha1::from(&input).hexdigest().into(),
            false => inputs[index].file_name().unwrap_or_default().to_owned(),
        };
        save(&input, &name, &args.output).with_context(cannot_write)?;
        bytes += input.len();
    }
    let (all, bytes) = (counted(offered, "input"), counted(bytes, "byte"));
    let (verb, place) = if args.add { ("added", "to") } else { ("kept", "in") };
    say(&format!("{verb} {} of {all} {place} {output}, {bytes} in all", kept.len()));
    Ok(status(failures > 0))
}

/// The marks that an input shows, or what is wrong with it.
type Sighting = Result<Vec<u32>, &'static str>;

struct Observer {
    executor: ChannelExecutor,
    request: Request,
    sees_edges: bool,
    run: Run,
}

impl Observer {
    /// Forks, so that what an input shows does not depend on those before it.
    fn start(setup: &Setup, strategy: &Strategy) -> Result<Self> {
        let executor = ChannelExecutor::alone(&setup.target, ExecutorKind::Fork)?;
        let build = executor.feedback();
        let sees_edges = strategy.uses(Signals::EDGE);
        ensure!(
            sees_edges || build != Feedback::None,
            "{} was built with MEMREZZ_FEEDBACK=none; rebuild it, or use --strategy e",
            shown(&setup.target.program)
        );
        let logs = if build == Feedback::None { 0 } else { strategy.log_flags() };
        let request = Request::thorough(logs | flags::LIST_KNOWN, setup.timeout);
        Ok(Self { executor, request, sees_edges, run: Run::default() })
    }

    fn observe(&mut self, path: &Path, marks: &Mutex<Marks>) -> Result<Sighting> {
        let input =
            inputs::read(path, MAX_INPUT_LEN + 1).with_context(|| inputs::cannot_read(path))?;
        if input.len() > MAX_INPUT_LEN {
            return Ok(Err("is longer than a campaign allows"));
        }
        let outcome = self.executor.inspect(&input, self.request, &mut self.run)?;
        if !self.sees_edges {
            self.run.hits.clear();
        }
        Ok(match outcome.failure {
            None if outcome.slot.rejected != 0 => Ok(Vec::new()),
            None => Ok(marks.lock().expect("no holder panics").add(&self.run)),
            Some(Failure::Crash { .. }) => Err("crashes"),
            Some(Failure::Timeout) => Err("times out"),
            Some(Failure::Lost) if stop::is_requested() => bail!(Stopped),
            Some(Failure::OutOfMemory) => Err("passes the memory limit"),
            Some(Failure::Lost) => Err("was killed"),
        })
    }
}

/// With a number after its name if another input has that.
fn save(input: &[u8], name: &OsStr, folder: &Path) -> std::io::Result<()> {
    if fs::read(folder.join(name)).is_ok_and(|saved| saved == input) {
        return Ok(());
    }
    let (mut path, mut number) = (folder.join(name), 1);
    let mut file = draft().tempfile_in(folder)?;
    file.write_all(input)?;
    loop {
        match file.persist_noclobber(&path) {
            Err(taken) if taken.error.kind() == ErrorKind::AlreadyExists => {
                (file, number) = (taken.file, number + 1)
            }
            saved => return Ok(saved.map(drop)?),
        }
        path = folder.join(name).with_added_extension(number.to_string());
    }
}
