//! What the threads of triage know of their campaign.

use crate::events::Events;
use crate::options::Options;
use crate::programs::Programs;
use memrezz_target::process::{REPLAY_TIMEOUT, Runner};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

pub struct Context {
    pub options: Arc<Options>,
    pub programs: Arc<Programs>,
    pub events: Events,
    /// When the campaign ended. Triage works on for a while.
    pub end: OnceLock<Instant>,
}

impl Context {
    pub fn has_ended_for(&self, time: Duration) -> bool {
        self.end.get().is_some_and(|end| end.elapsed() > time)
    }

    pub fn runner<'a>(
        &'a self,
        program: usize,
        must_stop: &'a (dyn Fn() -> bool + Sync),
    ) -> Runner<'a> {
        self.programs.runner(program, self.options.timeout.limit.max(REPLAY_TIMEOUT), must_stop)
    }
}
