//! `memrezz compare-executors`: whether snapshot runs are indistinguishable from forked ones.

use anyhow::{Result, ensure};
use libafl_bolts::rands::{Rand, StdRand};
use memrezz_output::finder;
use memrezz_target::cleanup::Cleanup;
use memrezz_target::emulation::Emulation;
use memrezz_target::executor::late_start;
use memrezz_target::executor::selection::Behaviour;
use memrezz_target::executor::{ChannelExecutor, Executor, ExecutorKind, Shared};
use memrezz_target::terminal::{printable, say};
use memrezz_target::tool::Socket;
use memrezz_target::tool::status;
use memrezz_target::{cores, stop};
use std::ffi::OsString;
use std::fs::File;
use std::io::{Read, Seek};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

const TIMEOUT: Duration = Duration::from_secs(5);
/// An input that differs is run this often under fork, to see whether it differs from itself.
const STEADINESS_RUNS: usize = 4;

#[derive(clap::Args)]
pub struct Args {
    /// How many shuffled orders to run the corpus in under the snapshot executor
    #[arg(long, default_value_t = 3)]
    orders: u64,
    /// A folder of inputs, or a campaign's output folder
    corpus: PathBuf,
    #[command(flatten)]
    emulation: Emulation,
    #[command(flatten)]
    socket: Socket,
    /// The target and its arguments, with @@ for the input file
    #[arg(last = true, required = true, value_name = "TARGET")]
    command: Vec<OsString>,
}

struct Observation {
    behaviour: Behaviour,
    output: Vec<u8>,
}

impl Observation {
    /// A report names its process, so the output of a failed run is not compared.
    fn difference(&self, forked: &Self) -> Option<String> {
        let (own, other) = (&self.behaviour, &forked.behaviour);
        let edges = own.run.differing_edges(&other.run).len();
        if !own.ends_like(other) {
            Some(format!("{} instead of {}", ending(own), ending(other)))
        } else if own.is_complete() && edges > 0 {
            Some(format!("{edges} edges differ"))
        } else if own.failure.is_none() && self.output != forked.output {
            let same = self.output.iter().zip(&forked.output).take_while(|(a, b)| a == b).count();
            Some(format!("the output differs from byte {same}"))
        } else {
            None
        }
    }
}

fn ending(behaviour: &Behaviour) -> String {
    let exit = format!("exit status {}", behaviour.exit_code);
    behaviour.failure.map_or(exit, |failure| format!("{failure:?}"))
}

struct Observer {
    executor: ChannelExecutor,
    /// Shares its offset with the target's stdout and stderr.
    output: File,
}

impl Observer {
    fn observe(&mut self, input: &[u8]) -> Result<Observation> {
        self.output.set_len(0)?;
        self.output.rewind()?;
        let behaviour = Behaviour::observe(&mut self.executor, input, TIMEOUT)?;
        ensure!(!stop::is_requested(), "interrupted");
        let mut output = Vec::new();
        self.output.rewind()?;
        self.output.read_to_end(&mut output)?;
        Ok(Observation { behaviour, output })
    }

    fn is_steady(&mut self, input: &[u8], expected: &Observation) -> Result<bool> {
        for _ in 0..STEADINESS_RUNS {
            if self.observe(input)?.difference(expected).is_some() {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

/// Fails if any input that is steady under fork behaves otherwise under snapshot.
pub fn run(args: &Args) -> Result<ExitCode> {
    let corpus = finder::read_corpus(&args.corpus)?;
    let _cleanup = Cleanup::start(None, None)?;
    let _core = cores::bind_to_free_core();
    // A target may reposition its descriptors; appending keeps its output whole regardless.
    let output = tempfile::Builder::new().append(true).tempfile()?.into_file();
    let (target, printed) =
        (args.socket.apply(args.emulation.target(&args.command)?)?, Some(output.try_clone()?));
    let executor =
        ChannelExecutor::start(&target, ExecutorKind::Fork, &Shared::zeroed()?, printed)?;
    let mut observer = Observer { executor, output };
    let forked = corpus.iter().map(|(_, input)| observer.observe(input));
    let forked = forked.collect::<Result<Vec<_>>>()?;

    observer.executor.restart(ExecutorKind::Snapshot)?;
    late_start::attempt(&mut observer.executor, corpus.first().map_or(&[], |(_, it)| it), TIMEOUT)?;
    let mut differences = vec![None; corpus.len()];
    for order in 0..args.orders {
        for index in shuffled(corpus.len(), order) {
            let difference = observer.observe(&corpus[index].1)?.difference(&forked[index]);
            differences[index] = differences[index].take().or(difference);
        }
    }
    let escapes = observer.executor.usage().escapes;

    observer.executor.restart(ExecutorKind::Fork)?;
    let (mut differing, mut unsteady) = (0, 0);
    for (((path, input), forked), difference) in corpus.iter().zip(&forked).zip(differences) {
        let Some(difference) = difference else { continue };
        if observer.is_steady(input, forked)? {
            say(&format!("{}: {difference}", printable(&path.to_string_lossy())));
            differing += 1;
        } else {
            unsteady += 1;
        }
    }
    say(&format!(
        "{} inputs in {} orders: {} agree, {differing} differ, {unsteady} vary even under fork; \
         {escapes} runs escaped to a forked process",
        corpus.len(),
        args.orders,
        corpus.len() - differing - unsteady,
    ));
    Ok(status(differing > 0))
}

fn shuffled(len: usize, seed: u64) -> Vec<usize> {
    let mut rand = StdRand::with_seed(seed);
    let mut order: Vec<usize> = (0..len).collect();
    order.sort_by_cached_key(|_| rand.next());
    order
}
