//! Finds where a campaign is stuck: the branches that its corpus reaches but never takes, ranked by the
//! unreached code behind them, and the functions that no input could reach.

mod advice;
mod evidence;
mod reach;
mod survey;

pub use advice::{Advice, Remedy};

use anyhow::{Result, ensure};
use evidence::Evidence;
use memrezz_target::blocks::{Function, Graph};
use memrezz_target::executor::{ChannelExecutor, ExecutorKind};
use memrezz_target::terminal::{counted, shown};
use memrezz_target::{Limits, Target};
use reach::Reach;
use serde::Serialize;
use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::path::PathBuf;
use std::time::Instant;
use survey::Survey;

/// Smaller functions are not worth a new harness.
const LARGE_FUNCTION: usize = 10;
const FUNCTIONS_NAMED: usize = 3;

pub struct Question {
    pub target: Target,
    /// The corpus, with the crashes.
    pub inputs: Vec<PathBuf>,
    pub limits: Limits,
    /// How many of each to find.
    pub count: usize,
    /// It gives up if the corpus has not been run by then.
    pub deadline: Option<Instant>,
}

#[derive(Default, Serialize)]
pub struct Answer {
    pub blockers: Vec<Blocker>,
    pub unreachable_functions: Vec<Code>,
    pub notes: Vec<String>,
}

/// A place in the source, with a size.
#[derive(Serialize)]
pub struct Code {
    pub target: String,
    pub file: String,
    /// 0 if unknown.
    pub line: u32,
    pub function: String,
    /// For a branch: the unreached blocks behind it, without those of the branches that rank higher.
    pub blocks: usize,
}

#[derive(Serialize)]
pub struct Blocker {
    #[serde(flatten)]
    pub code: Code,
    /// The largest unreached functions behind it.
    pub leads_to: Vec<String>,
    /// Some that were seen, each as a pair.
    pub operands: Vec<[String; 2]>,
    /// `None` if no operands were seen.
    pub affected_by_input: Option<bool>,
    /// The smallest that reaches it.
    pub input: Option<String>,
    pub advice: Advice,
}

pub fn find(question: &Question) -> Result<Answer> {
    let (target, mut answer) = (shown(&question.target.program), Answer::default());
    let mut executor = ChannelExecutor::alone(
        &question.target,
        question.limits.executor.unwrap_or(ExecutorKind::Persistent),
    )?;
    let graph = Graph::read(&executor);
    ensure!(
        !graph.functions.is_empty(),
        "{target} has no table of its branches; build it with memrezz-cc, and keep its .memrezz sections when you strip it"
    );
    if graph.functions.iter().all(|it| it.place.line == 0) {
        answer.notes.push(format!(
            "{target} has no debug information, so only functions are named; build it with -g"
        ));
    }
    let survey = Survey::of(question, &mut executor)?;
    let mut reach = Reach::new(&graph, |edge| !survey.takers(edge).is_empty());
    if survey.unfinished > 0 {
        answer.notes.push(format!(
            "{} of the corpus passed the limit on time or memory",
            counted(survey.unfinished, "input")
        ));
    }
    let code = |place: &memrezz_target::site_table::Place, blocks| Code {
        target: target.clone(),
        file: place.file.to_string(),
        line: place.line,
        function: place.function.to_string(),
        blocks,
    };
    let large =
        reach.unreachable_functions().into_iter().filter(|it| it.blocks.len() >= LARGE_FUNCTION);
    answer.unreachable_functions =
        large.take(question.count).map(|it| code(&it.place, it.blocks.len())).collect();
    let branch_of = |block: u32| {
        graph.blocks[block as usize].branch.as_ref().expect("only branches are ranked")
    };
    let samples_of = |block| survey.samples(&graph.edges_of(block));
    let mut gathered = HashMap::new();
    let ranked = reach.rank(question.count, |block| {
        if let Entry::Vacant(entry) = gathered.entry(block) {
            let (branch, timeout) = (branch_of(block), question.limits.timeout);
            entry.insert(Evidence::gather(branch, &samples_of(block), timeout, &mut executor)?);
        }
        Ok(gathered[&block].is_affected != Some(true))
    })?;
    for blocked in ranked {
        let (branch, evidence) = (branch_of(blocked.block), &gathered[&blocked.block]);
        let name = |it: &&Function| it.place.function.to_string();
        answer.blockers.push(Blocker {
            code: code(&branch.place, blocked.blocks),
            leads_to: blocked.functions.iter().take(FUNCTIONS_NAMED).map(name).collect(),
            operands: evidence.operands(),
            affected_by_input: evidence.is_affected,
            input: samples_of(blocked.block).first().map(|(path, _)| shown(path)),
            advice: Advice::for_branch(branch, evidence, question.limits.max_len),
        });
    }
    Ok(answer)
}
