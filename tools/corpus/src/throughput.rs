//! `memrezz throughput`: how fast an executor replays a fixed corpus.

use anyhow::{Result, ensure};
use memrezz_fuzzer_feedback::Run;
use memrezz_output::finder;
use memrezz_target::cleanup::Cleanup;
use memrezz_target::emulation::Emulation;
use memrezz_target::executor::selection::Selection;
use memrezz_target::executor::{ChannelExecutor, Executor, ExecutorKind, Failure, Request};
use memrezz_target::terminal::say;
use memrezz_target::tool::Socket;
use memrezz_target::{cores, stop};
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

/// As in a campaign, a batch lasts a few milliseconds.
const BATCH_TIME: Duration = Duration::from_millis(3);
/// That of a campaign, by default.
const TIMEOUT: Duration = Duration::from_secs(1);
const INPUTS_TO_CHOOSE_BY: usize = 16;

#[derive(clap::Args)]
pub struct Args {
    /// How the target gets a clean process for each run
    #[arg(long, default_value = "auto")]
    executor: Selection,
    /// How long to replay for
    #[arg(long, default_value_t = 5.0)]
    seconds: f64,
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

/// Prints one line of JSON.
pub fn run(args: &Args) -> Result<ExitCode> {
    let corpus = finder::read_corpus(&args.corpus)?;
    let mut corpus: Vec<Vec<u8>> = corpus.into_iter().map(|(_, input)| input).collect();
    let _cleanup = Cleanup::start(None, None)?;
    let _core = cores::bind_to_free_core();
    let kind = args.executor.fixed().unwrap_or(ExecutorKind::Fork);
    let mut executor =
        ChannelExecutor::alone(&args.socket.apply(args.emulation.target(&args.command)?)?, kind)?;
    args.executor.check(&executor)?;
    args.executor.apply(
        &mut executor,
        &corpus[..corpus.len().min(INPUTS_TO_CHOOSE_BY)],
        TIMEOUT,
        true,
    )?;
    // The replay stops anywhere in the corpus, which must not favour small inputs.
    corpus.sort_by_cached_key(|input| xxhash_rust::xxh3::xxh3_64(input));

    let earlier_escapes = executor.usage().escapes;
    let mut inputs = corpus.iter().cycle().peekable();
    let (started, mut runs, mut failures) = (Instant::now(), 0, 0);
    while started.elapsed().as_secs_f64() < args.seconds && !stop::is_requested() {
        let wanted = (runs as f64 * BATCH_TIME.div_duration_f64(started.elapsed())) as usize;
        let batch = executor.batch_mut();
        batch.clear();
        while batch.slots().len() <= wanted && inputs.next_if(|input| batch.push(input)).is_some() {
        }
        runs += batch.slots().len();
        failures += screen_all(&mut executor)?;
    }
    ensure!(failures < runs, "no run finished; check the corpus, and that the target runs by hand");
    let line = serde_json::json!({
        "executor": executor.kind().name(),
        "runs": runs,
        "seconds": started.elapsed().as_secs_f64(),
        "escapes": executor.usage().escapes.saturating_sub(earlier_escapes),
        "failures": failures,
    });
    say(&line.to_string());
    Ok(ExitCode::SUCCESS)
}

/// Returns how many runs crashed or timed out.
fn screen_all(executor: &mut dyn Executor) -> Result<usize> {
    let (mut first, mut failures, mut failed) = (0, 0, Run::default());
    while let Some((slot, failure)) = executor.screen(
        first..executor.batch().slots().end,
        Request::new(0, TIMEOUT),
        &mut failed,
    )? {
        failures += usize::from(failure != Failure::Lost);
        first = slot + 1;
    }
    Ok(failures)
}
