//! Runs a corpus, to learn which of its inputs take which edges.

use crate::Question;
use anyhow::{Result, ensure};
use memrezz_fuzzer_feedback::Run;
use memrezz_target::executor::{Executor, Failure, MAX_INPUT_LEN, Request};
use memrezz_target::inputs;
use memrezz_target::stop::{self, Stopped};
use memrezz_target::terminal::progress_bar;
use std::path::PathBuf;
use std::time::Instant;

/// For each edge.
const MOST_TAKERS: usize = 12;

#[derive(Default)]
pub struct Survey {
    /// The smallest first.
    pub inputs: Vec<(PathBuf, Vec<u8>)>,
    pub unfinished: usize,
    /// By edge: how many inputs take it, and some of them.
    takers: Vec<(usize, Vec<usize>)>,
}

impl Survey {
    pub fn of(question: &Question, executor: &mut dyn Executor) -> Result<Self> {
        let max_len = question.limits.max_len.min(MAX_INPUT_LEN);
        // A campaign that is running removes entries.
        let read = |path: &PathBuf| Some((path.clone(), inputs::read(path, max_len).ok()?));
        let mut survey =
            Self { inputs: question.inputs.iter().filter_map(read).collect(), ..Self::default() };
        survey.inputs.sort_by(|(_, a), (_, b)| (a.len(), a).cmp(&(b.len(), b)));
        survey.inputs.dedup_by(|(_, a), (_, b)| a == b);
        let (bar, mut run) =
            (progress_bar("running the corpus", survey.inputs.len()), Run::default());
        for (number, (_, input)) in bar.wrap_iter(survey.inputs.iter().enumerate()) {
            ensure!(!stop::is_requested(), Stopped);
            ensure!(
                question.deadline.is_none_or(|it| Instant::now() < it),
                "the corpus takes too long to run"
            );
            let outcome =
                executor.inspect(input, Request::new(0, question.limits.timeout), &mut run)?;
            survey.unfinished += usize::from(matches!(
                outcome.failure,
                Some(Failure::Timeout | Failure::OutOfMemory)
            ));
            let end = run.hits.last().map_or(0, |hit| hit.edge as usize + 1);
            survey.takers.resize(end.max(survey.takers.len()), Default::default());
            for hit in &run.hits {
                let (count, some) = &mut survey.takers[hit.edge as usize];
                *count += 1;
                // Ever more seldom, so that they have all sizes.
                if *count <= MOST_TAKERS / 3 || count.is_power_of_two() && some.len() < MOST_TAKERS
                {
                    some.push(number);
                }
            }
        }
        Ok(survey)
    }

    /// Some of the inputs that take any of the edges, the smallest first.
    pub fn samples(&self, edges: &[u32]) -> Vec<&(PathBuf, Vec<u8>)> {
        let takers = edges.iter().flat_map(|&edge| self.takers(edge));
        let mut samples: Vec<_> = takers.map(|&it| &self.inputs[it]).collect();
        samples.sort_by_key(|(path, input)| (input.len(), path));
        samples.dedup();
        samples
    }

    /// Some of the inputs that take the edge, by their numbers.
    pub fn takers(&self, edge: u32) -> &[usize] {
        self.takers.get(edge as usize).map_or(&[], |(_, some)| some)
    }
}
