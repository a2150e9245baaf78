//! A fuzzer of stock LibAFL parts, with MemRezz's memory feedback. See `docs/libafl.md`.

use libafl::corpus::{Corpus, InMemoryCorpus};
use libafl::events::NopEventManager;
use libafl::executors::ForkserverExecutor;
use libafl::feedbacks::{CrashFeedback, MaxMapFeedback};
use libafl::inputs::BytesInput;
use libafl::mutators::{HavocScheduledMutator, havoc_mutations};
use libafl::observers::{HitcountsMapObserver, StdMapObserver};
use libafl::schedulers::QueueScheduler;
use libafl::stages::StdMutationalStage;
use libafl::state::{HasCorpus, HasExecutions, HasSolutions, StdState};
use libafl::{Evaluator, Fuzzer, StdFuzzer, feedback_or};
use libafl_bolts::shmem::{ShMem, ShMemProvider, UnixShMemProvider};
use libafl_bolts::{StdTargetArgs, rands::StdRand, tuples::tuple_list};
use std::{error::Error, path::Path};

const MAP_SIZE: usize = 1 << 16;

/// Returns the first crashing input, or `None` after `runs` runs. `target` takes a file's name.
pub fn fuzz(
    target: &Path,
    seed: &[u8],
    strategy: &str,
    runs: u64,
) -> Result<Option<Vec<u8>>, Box<dyn Error>> {
    let (memory, memory_feedback, (name, value)) =
        memrezz_fuzzer_feedback::libafl::connect(strategy.parse()?)?;

    let mut map = UnixShMemProvider::new()?.new_shmem(MAP_SIZE)?;
    // SAFETY: no other thread uses the environment.
    unsafe { map.write_to_env("__AFL_SHM_ID") }?;
    let edges =
        HitcountsMapObserver::new(StdMapObserver::from_mut_slice("edges", (&mut *map).into()));

    let mut feedback = feedback_or!(MaxMapFeedback::new(&edges), memory_feedback);
    let mut objective = CrashFeedback::new();
    let (corpus, crashes) = (InMemoryCorpus::new(), InMemoryCorpus::new());
    let random = StdRand::with_seed(1);
    let mut state = StdState::new(random, corpus, crashes, &mut feedback, &mut objective)?;
    let mut fuzzer = StdFuzzer::new(QueueScheduler::new(), feedback, objective);
    let mut manager = NopEventManager::new();
    let mut executor = ForkserverExecutor::builder()
        .program(target)
        .arg_input_file(target.with_extension("input"))
        .env(name, value)
        .coverage_map_size(MAP_SIZE)
        .build_dynamic_map(edges, tuple_list!(memory))?;

    fuzzer.add_input(&mut state, &mut executor, &mut manager, BytesInput::new(seed.into()))?;
    let havoc = HavocScheduledMutator::with_max_stack_pow(havoc_mutations(), 2);
    let mut stages = tuple_list!(StdMutationalStage::new(havoc));
    while state.solutions().is_empty() && *state.executions() < runs {
        fuzzer.fuzz_one(&mut stages, &mut executor, &mut state, &mut manager)?;
    }
    println!("{} runs, {} entries", state.executions(), state.corpus().count());
    let crash = state.solutions().first().map(|id| state.solutions().cloned_input_for_id(id));
    Ok(crash.transpose()?.map(Vec::from))
}

fn main() -> Result<(), Box<dyn Error>> {
    let [_, target, seed, strategy] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: forkserver TARGET SEED_FILE STRATEGY".into());
    };
    let crash = fuzz(target.as_ref(), &std::fs::read(seed)?, strategy, 1_000_000)?;
    println!("crash: {}", crash.ok_or("no crash in a million runs")?.escape_ascii());
    Ok(())
}
