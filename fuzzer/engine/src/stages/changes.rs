//! `--changed`: tells the schedule which edges come first, and the user which changes no input reaches.

use crate::corpus::Changed;
use crate::evaluator::Evaluator;
use crate::stage::{Stage, Turn};
use crate::start_up::Assignment;
use anyhow::Result;
use memrezz_target::changes::ChangedCode;
use memrezz_target::executor::ChannelExecutor;
use memrezz_target::terminal::counted;

const MOST_NAMED: usize = 10;

pub struct ChangesStage(Vec<ChangedCode>);

impl ChangesStage {
    pub fn new(
        Assignment { changes, events, .. }: &Assignment,
        executor: &ChannelExecutor,
    ) -> Option<Self> {
        let code = (*changes)?.code_in(executor);
        events.note_once(match code.as_deref() {
            None => "warning: --changed has no effect, since the target has no table of its lines; build it with memrezz-cc and -g".to_owned(),
            Some([]) => "no changed line has code in this target".to_owned(),
            Some(code) => format!("the target has code from {}; inputs that reach it come first", counted(code.len(), "change")),
        });
        code.map(Self)
    }
}

impl Stage for ChangesStage {
    fn start(&mut self, evaluator: &mut Evaluator) -> Result<()> {
        let edges = self.0.iter().flat_map(|code| &code.edges).copied();
        evaluator.state.corpus.edges.changed = Changed::new(edges);
        Ok(())
    }

    fn perform(&mut self, _turn: &mut Turn, _evaluator: &mut Evaluator) -> Result<()> {
        Ok(())
    }

    fn finish(&mut self, Evaluator { state, .. }: &mut Evaluator) -> Result<()> {
        let is_reached = |&edge| state.corpus.edges.changed.is_reached(edge);
        let missed = self.0.iter().filter(|code| !code.edges.iter().any(is_reached));
        let mut places: Vec<_> = missed.map(|code| code.place.clone()).collect();
        if places.len() > MOST_NAMED {
            let others = places.drain(MOST_NAMED..).count();
            places.push(format!("and {others} more"));
        }
        if !places.is_empty() {
            state.events.note_once(format!("no input in the queue reaches {}", places.join(", ")));
        }
        Ok(())
    }
}
