//! Executor selection: takes the kind that was asked for, or tries snapshots against forking.

use super::interface::{Executor, ExecutorKind, Failure, Request};
use super::late_start;
use crate::wall_clock::time_of_day;
use anyhow::{Result, ensure};
use memrezz_abi::channel::NO_SNAPSHOTS;
use memrezz_abi::channel::flags::{CPU_TIME, LOG_COMPARISONS};
use memrezz_fuzzer_feedback::Run;
use std::mem::discriminant;
use std::time::Duration;

/// Each input is run this often, to tell what varies by chance from what depends on the executor.
const PASSES: usize = 3;
/// An executor is given up for speed only if it is clearly slower.
const SLOWER: f64 = 1.25;
/// The share of their edges in which two runs may differ.
const RESEMBLANCE: f64 = 0.05;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Selection {
    /// The fastest that suits the target
    Auto,
    /// A new process for each run
    Fork,
    /// One process, restored in place after each run
    Snapshot,
    /// One process that loops; for harnesses and __AFL_LOOP
    Persistent,
}

impl Selection {
    pub fn fixed(self) -> Option<ExecutorKind> {
        match self {
            Self::Auto => None,
            Self::Fork => Some(ExecutorKind::Fork),
            Self::Snapshot => Some(ExecutorKind::Snapshot),
            Self::Persistent => Some(ExecutorKind::Persistent),
        }
    }

    pub fn check(self, executor: &dyn Executor) -> Result<()> {
        ensure!(
            self != Self::Persistent || executor.hello().can_persist != 0,
            "the target {} has neither LLVMFuzzerTestOneInput nor __AFL_LOOP, so it cannot run \
             persistently; use --executor snapshot",
            executor.target().program.display()
        );
        Ok(())
    }
}

/// How a run ended, and by which edges.
#[derive(Default)]
pub struct Behaviour {
    pub run: Run,
    pub failure: Option<Failure>,
    pub exit_code: u8,
    /// `None` if the run was not timed so.
    cpu_nanoseconds: Option<u64>,
}

impl Behaviour {
    pub fn observe(executor: &mut dyn Executor, input: &[u8], timeout: Duration) -> Result<Self> {
        Self::under(Request::new(0, timeout), executor, input)
    }

    fn under(request: Request, executor: &mut dyn Executor, input: &[u8]) -> Result<Self> {
        let mut run = Run::default();
        let outcome = executor.inspect(input, request, &mut run)?;
        let (failure, exit_code) = (outcome.failure, outcome.slot.exit_code);
        let is_timed = request.flags & CPU_TIME != 0 && failure.is_none();
        let cpu_nanoseconds = Some(outcome.slot.nanoseconds).filter(|&it| is_timed && it > 0);
        Ok(Self { run, failure, exit_code, cpu_nanoseconds })
    }

    /// A run that was cut short from outside shows nothing about its executor.
    pub fn is_complete(&self) -> bool {
        !matches!(self.failure, Some(Failure::Timeout | Failure::Lost))
    }

    pub fn ends_like(&self, other: &Self) -> bool {
        let ending = |of: &Self| (of.failure.as_ref().map(discriminant), of.exit_code);
        ending(self) == ending(other)
    }

    fn matches(&self, other: &Self) -> bool {
        self.ends_like(other) && self.run.differing_edges(&other.run).is_empty()
    }

    /// As under another seed for a hash.
    fn resembles(&self, other: &Self) -> bool {
        let differing = self.run.differing_edges(&other.run).len();
        self.ends_like(other) && differing as f64 <= RESEMBLANCE * other.run.hits.len() as f64
    }
}

/// For each input, its behaviour in each pass.
struct Trial(Vec<Vec<Behaviour>>);

impl Trial {
    fn run(executor: &mut dyn Executor, inputs: &[Vec<u8>], timeout: Duration) -> Result<Self> {
        let mut trial: Vec<Vec<Behaviour>> = inputs.iter().map(|_| Vec::new()).collect();
        for _ in 0..PASSES {
            for (index, (passes, input)) in trial.iter_mut().zip(inputs).enumerate() {
                // After a late start, runs that log have a server of their own.
                let logs = index % 3 == 2 && executor.late_start().is_some();
                let request = Request::new(if logs { LOG_COMPARISONS } else { CPU_TIME }, timeout);
                passes.push(Behaviour::under(request, executor, input)?);
            }
        }
        Ok(Self(trial))
    }

    /// Leaves the executor taking snapshots.
    fn forked(executor: &mut dyn Executor, inputs: &[Vec<u8>], timeout: Duration) -> Result<Self> {
        executor.restart(ExecutorKind::Fork)?;
        let trial = Self::run(executor, inputs, timeout)?;
        executor.restart(ExecutorKind::Snapshot)?;
        Ok(trial)
    }

    /// For each input: whether it is steady under `forked`, and departs from that here.
    fn departures(&self, forked: &Self, agree: fn(&Behaviour, &Behaviour) -> bool) -> Vec<bool> {
        let departs = |(own, forked): (&Vec<Behaviour>, &Vec<Behaviour>)| {
            own.iter().chain(forked).all(Behaviour::is_complete)
                && forked.iter().all(|pass| pass.matches(&forked[0]))
                && own.iter().filter(|pass| !agree(pass, &forked[0])).count() > PASSES / 2
        };
        self.0.iter().zip(&forked.0).map(departs).collect()
    }

    /// The geometric mean over the inputs, which the noise in one slow input hardly moves.
    fn speedup_over(&self, other: &Self) -> f64 {
        let best = |passes: &[Behaviour]| passes.iter().filter_map(|it| it.cpu_nanoseconds).min();
        let ratios = (self.0.iter().zip(&other.0))
            .filter_map(|(own, other)| Some(best(other)? as f64 / best(own)? as f64));
        let logs: Vec<f64> = ratios.map(f64::ln).collect();
        (logs.iter().sum::<f64>() / logs.len().max(1) as f64).exp()
    }
}

pub struct Comparison {
    /// Snapshot runs departed from forked ones, also in a newly started target.
    pub disagrees: bool,
    /// They departed only in the process that had been running.
    pub had_drifted: bool,
    /// How many times as fast as forking snapshots were.
    speedup: f64,
    mostly_escapes: bool,
}

impl Comparison {
    /// Why, if it is clearly faster.
    pub fn favours_fork(&self) -> Option<String> {
        (self.speedup * SLOWER < 1.0).then(|| {
            format!("it is {:.1} times as fast as snapshots on this target", self.speedup.recip())
        })
    }

    /// Likewise, if nothing else speaks against them.
    pub fn favours_snapshots(&self) -> Option<String> {
        (self.speedup > SLOWER && !self.disagrees && !self.mostly_escapes)
            .then(|| format!("it is now {:.1} times as fast as fork", self.speedup))
    }
}

/// Runs `inputs` under both kinds. The executor must be taking snapshots, and is left so. A late
/// start is the first suspect if they disagree, and is given up.
pub fn compare(
    executor: &mut dyn Executor,
    inputs: &[Vec<u8>],
    timeout: Duration,
) -> Result<Comparison> {
    let comparison = compare_once(executor, inputs, timeout)?;
    if !comparison.disagrees || executor.late_start().is_none() {
        return Ok(comparison);
    }
    executor.give_up_late_start();
    compare_once(executor, inputs, timeout)
}

fn compare_once(
    executor: &mut dyn Executor,
    inputs: &[Vec<u8>],
    timeout: Duration,
) -> Result<Comparison> {
    let earlier_escapes = executor.usage().escapes;
    let before = Trial::run(executor, inputs, timeout)?;
    let escapes = executor.usage().escapes.saturating_sub(earlier_escapes);
    let second = time_of_day();
    let forked = Trial::forked(executor, inputs, timeout)?;

    // A late start keeps the random numbers of its start-up, which often come from the time of day.
    let agree =
        if executor.late_start().is_some() { Behaviour::resembles } else { Behaviour::matches };
    let had_drifted = before.departures(&forked, agree).contains(&true);
    let departed = before.departures(&forked, Behaviour::matches);
    // A target that reads the time of day can change between two trials, but hardly twice.
    let disagrees = departed.contains(&true) && {
        let again = Trial::run(executor, inputs, timeout)?;
        // On a busy machine it does. Forked runs then depart from those of an earlier second too.
        let follows_the_clock = executor.late_start().is_some()
            && again.departures(&forked, Behaviour::matches).contains(&true)
            && time_of_day() != second
            && Trial::forked(executor, inputs, timeout)?
                .departures(&forked, Behaviour::matches)
                .contains(&true);
        let again =
            again.departures(&forked, if follows_the_clock { agree } else { Behaviour::matches });
        departed.iter().zip(again).any(|(&first, second)| first && second)
    };
    Ok(Comparison {
        disagrees,
        had_drifted,
        speedup: before.speedup_over(&forked),
        mostly_escapes: mostly_escape(escapes, (PASSES * inputs.len()) as u64),
    })
}

pub fn mostly_escape(escapes: u64, runs: u64) -> bool {
    2 * escapes > runs
}

pub fn why_runs_escape(executor: &dyn Executor) -> String {
    match executor.usage().escape_reason {
        NO_SNAPSHOTS if executor.target().is_emulated() => {
            "an emulated program can be restored only if it is suspended at main".to_owned()
        }
        NO_SNAPSHOTS => "this system allows no snapshots, which need seccomp and /proc".to_owned(),
        call => format!("most runs make system call {call}, which a snapshot cannot undo"),
    }
}

pub const DISAGREEMENT: &str = "snapshot runs do not behave as forked runs do";

pub struct Choice {
    pub reason: String,
    /// Where snapshots are taken, if the program leaves that open.
    pub start: Option<String>,
    /// Whether snapshots were only slower, which other inputs may change.
    pub forks_for_speed: bool,
}

impl Selection {
    /// Makes the executor the best that this allows, for a target that survives `inputs`. Without
    /// `may_time`, the result is the same on every machine.
    pub fn apply(
        self,
        executor: &mut dyn Executor,
        inputs: &[Vec<u8>],
        timeout: Duration,
        may_time: bool,
    ) -> Result<Choice> {
        let reason = match self {
            Self::Auto => select_without_trial(executor)?,
            Self::Snapshot if executor.hello().can_start_late != 0 => None,
            _ => Some("as asked"),
        };
        if let Some(reason) = reason {
            return Ok(Choice { reason: reason.to_owned(), start: None, forks_for_speed: false });
        }
        executor.restart(ExecutorKind::Snapshot)?;
        let mut objection =
            late_start::attempt(executor, inputs.first().map_or(&[], |it| it), timeout)?;
        let mut comparison = compare(executor, inputs, timeout)?;
        if comparison.mostly_escapes
            && late_start::may_cause_escapes(executor)
            && !late_start::saves_much(executor, may_time)
        {
            executor.give_up_late_start();
            (comparison, objection) =
                (compare(executor, inputs, timeout)?, Some(late_start::ESCAPES.to_owned()));
        }
        let (reason, forks_for_speed) = if self == Self::Auto {
            select_by(comparison, executor, may_time)?
        } else {
            ("as asked".to_owned(), false)
        };
        let at_main = || {
            format!(
                "runs start at main: {}",
                objection.as_deref().unwrap_or(late_start::DISAGREEMENT)
            )
        };
        let is_open =
            executor.kind() == ExecutorKind::Snapshot && executor.hello().can_start_late != 0;
        let start =
            is_open.then(|| executor.late_start().map_or_else(at_main, late_start::describe));
        Ok(Choice { reason, start, forks_for_speed })
    }
}

fn select_without_trial(executor: &mut dyn Executor) -> Result<Option<&'static str>> {
    if executor.hello().can_persist != 0 {
        executor.restart(ExecutorKind::Persistent)?;
        return Ok(Some("the target is a harness, or loops by itself"));
    }
    if executor.is_afl_build() {
        executor.restart(ExecutorKind::Fork)?;
        return Ok(Some("snapshots need a target built by memrezz-cc"));
    }
    Ok(None)
}

/// Returns the reason, and whether it forks for speed alone.
fn select_by(
    comparison: Comparison,
    executor: &mut dyn Executor,
    may_time: bool,
) -> Result<(String, bool)> {
    let Comparison { disagrees, speedup, mostly_escapes, .. } = comparison;
    let objection = if disagrees {
        (DISAGREEMENT.to_owned(), false)
    } else if mostly_escapes && !late_start::saves_much(executor, may_time) {
        (why_runs_escape(executor), false)
    } else if let Some(reason) = comparison.favours_fork().filter(|_| may_time) {
        (reason, true)
    } else {
        let reason = format!("it agrees with fork on the seeds, and is {speedup:.1} times as fast");
        return Ok((reason, false));
    };
    executor.restart(ExecutorKind::Fork)?;
    Ok(objection)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn trial(exit_codes: [u8; PASSES]) -> Trial {
        let pass = |exit_code| Behaviour { exit_code, ..Behaviour::default() };
        Trial(vec![exit_codes.map(pass).into()])
    }

    #[test]
    fn state_that_leaks_between_runs_is_a_departure_but_chance_is_not() {
        assert_eq!(trial([0, 1, 1]).departures(&trial([0, 0, 0]), Behaviour::matches), [true]);
        assert_eq!(trial([0, 1, 0]).departures(&trial([0, 0, 0]), Behaviour::matches), [false]);
        assert_eq!(trial([1, 1, 1]).departures(&trial([0, 2, 0]), Behaviour::matches), [false]);
    }

    #[test]
    fn a_few_other_edges_are_a_resemblance_but_a_run_that_is_cut_off_is_not() {
        let taking = |edges: u32| {
            let hits =
                (0..edges).map(|edge| memrezz_fuzzer_feedback::Hit { edge, count: 1 }).collect();
            Behaviour { run: Run { hits, ..Run::default() }, ..Behaviour::default() }
        };
        assert!(taking(98).resembles(&taking(100)) && !taking(98).matches(&taking(100)));
        assert!(!taking(60).resembles(&taking(100)));
    }
}
