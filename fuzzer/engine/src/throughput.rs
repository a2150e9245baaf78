//! `memrezz throughput`: how fast an executor replays a fixed corpus.

use crate::client::{Client, Executor, Failure, Run, Settings, Shared};
use crate::options::{ExecutorChoice, HANG_LIMIT};
use crate::tools::finder;
use crate::{choice, cores, stop};
use anyhow::{Result, ensure};
use memrezz_triage::{Warden, say};
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::{Duration, Instant};

/// As in a campaign, a batch lasts a few milliseconds.
const BATCH_TIME: Duration = Duration::from_millis(3);
const INPUTS_TO_CHOOSE_BY: usize = 16;

#[derive(clap::Args)]
pub struct Args {
    /// How the target gets a clean process for each run
    #[arg(long, default_value = "auto")]
    executor: ExecutorChoice,
    /// How long to replay for
    #[arg(long, default_value_t = 5.0)]
    seconds: f64,
    /// A folder of inputs, or a campaign's output folder
    corpus: PathBuf,
    #[command(flatten)]
    emulation: memrezz_emulator::Emulation,
    /// The target and its arguments, with @@ for the input file
    #[arg(last = true, required = true, value_name = "TARGET")]
    command: Vec<OsString>,
}

/// Prints one line of JSON.
pub fn run(args: Args) -> Result<()> {
    let corpus = finder::read_corpus(&args.corpus)?;
    let mut corpus: Vec<Vec<u8>> = corpus.into_iter().map(|(_, input)| input).collect();
    let _warden = Warden::start(None, None)?;
    stop::request_on_signals()?;
    let _core = cores::bind_to_free_core();
    let settings = Settings::new(args.executor.fixed().unwrap_or(Executor::Fork));
    let mut client =
        Client::start(&args.emulation.target(&args.command)?, settings, &Shared::zeroed()?)?;
    args.executor.check(&client)?;
    if args.executor.fixed().is_none() {
        let sample = &corpus[..corpus.len().min(INPUTS_TO_CHOOSE_BY)];
        choice::choose(&mut client, sample, HANG_LIMIT, true)?;
    }
    // The replay stops anywhere in the corpus, which must not favour small inputs.
    corpus.sort_by_cached_key(|input| xxhash_rust::xxh3::xxh3_64(input));

    let earlier_escapes = client.escapes();
    let mut inputs = corpus.iter().cycle().peekable();
    let (started, mut runs, mut failures) = (Instant::now(), 0, 0);
    while started.elapsed().as_secs_f64() < args.seconds && !stop::is_requested() {
        let wanted = (runs as f64 * BATCH_TIME.div_duration_f64(started.elapsed())) as usize;
        client.clear_batch();
        while client.batch_len() <= wanted && inputs.next_if(|input| client.push(input)).is_some() {
        }
        failures += screen_all(&mut client)?;
        runs += client.batch_len();
    }
    ensure!(failures < runs, "no run finished; check the corpus, and that the target runs by hand");
    let line = serde_json::json!({
        "executor": client.executor().name(),
        "runs": runs,
        "seconds": started.elapsed().as_secs_f64(),
        "escapes": client.escapes().saturating_sub(earlier_escapes),
        "failures": failures,
    });
    say(&line.to_string());
    Ok(())
}

/// Returns how many runs crashed or timed out.
fn screen_all(client: &mut Client) -> Result<usize> {
    let (mut first, mut failures, mut failed) = (0, 0, Run::default());
    while let Some((slot, failure)) =
        client.screen(first..client.batch_len(), 0, HANG_LIMIT, &mut failed)?
    {
        failures += usize::from(failure != Failure::Lost);
        first = slot + 1;
    }
    Ok(failures)
}
