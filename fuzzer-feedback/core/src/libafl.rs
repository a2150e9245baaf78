//! Memory feedback for any LibAFL fuzzer whose executor speaks AFL++'s fork-server protocol.

use crate::connection::Connection;
use crate::feature_set::{FeatureSet, Finds};
use crate::run::Run;
use crate::strategy::Strategy;
use libafl::corpus::{Corpus, Testcase};
use libafl::feedbacks::{Feedback, StateInitializer};
use libafl::{Error, executors::ExitKind, observers::Observer, state::HasCorpus};
use libafl_bolts::Named;
use libafl_bolts::tuples::{Handle, Handled, MatchName, MatchNameRef};
use memrezz_abi::seen::SeenFeatures;
use serde::{Deserialize, Serialize};
use std::borrow::Cow;

static NAME: Cow<str> = Cow::Borrowed("memrezz");

/// Makes an observer, its feedback, and the variable that the target needs in its environment.
pub fn connect(
    strategy: Strategy,
) -> Result<(MemoryObserver, MemoryFeedback, (String, String)), Error> {
    let (connection, seen) = Connection::new(&strategy, 0).map_err(to_libafl)?;
    connection.order.flags = connection.log_flags;
    let variable = connection.variable();
    let observer = MemoryObserver { connection: Some(connection), run: Run::default() };
    let feature_set = FeatureSet::new(seen, strategy);
    let feedback = MemoryFeedback { observer: observer.handle(), feature_set, finds: None };
    Ok((observer, feedback, variable))
}

fn to_libafl(error: anyhow::Error) -> Error {
    Error::illegal_state(format!("{error:#}"))
}

/// Reads what the target logs. Nothing is serialized: another process has seen other features.
#[derive(Serialize, Deserialize)]
pub struct MemoryObserver {
    #[serde(skip)]
    connection: Option<Connection>,
    /// The last run's edges and new features. Empty if it had nothing new, or did not finish.
    #[serde(skip)]
    pub run: Run,
}

impl Named for MemoryObserver {
    fn name(&self) -> &Cow<'static, str> {
        &NAME
    }
}

impl<I, S> Observer<I, S> for MemoryObserver {
    fn post_exec(&mut self, _: &mut S, _: &I, exit: &ExitKind) -> Result<(), Error> {
        let Some(connection) = &mut self.connection else { return Ok(()) };
        connection.vet_target().map_err(to_libafl)?;
        self.run = Run::default();
        if let Some(report) = connection.take_report().filter(|_| *exit == ExitKind::Ok) {
            connection.read_hits(report, &mut self.run);
            self.run.features.extend(connection.channel.features.as_slice());
        }
        Ok(())
    }
}

/// Finds an input interesting if the strategy accepts its novelty. Learns from every input that
/// enters the corpus, whichever feedback asked for it.
pub struct MemoryFeedback {
    observer: Handle<MemoryObserver>,
    pub feature_set: FeatureSet<&'static mut SeenFeatures>,
    /// What the newest entry of the corpus brought. It names other entries by their corpus ids.
    pub finds: Option<Finds>,
}

impl MemoryFeedback {
    fn run<'a>(&self, observers: &'a impl MatchName) -> Result<&'a Run, Error> {
        let missing = || Error::key_not_found("give the executor the MemoryObserver");
        Ok(&observers.get(&self.observer).ok_or_else(missing)?.run)
    }
}

impl Named for MemoryFeedback {
    fn name(&self) -> &Cow<'static, str> {
        &NAME
    }
}

impl<S> StateInitializer<S> for MemoryFeedback {}

impl<EM, I, OT: MatchName, S: HasCorpus<I>> Feedback<EM, I, OT, S> for MemoryFeedback {
    fn is_interesting(
        &mut self,
        _: &mut S,
        _: &mut EM,
        _: &I,
        observers: &OT,
        _: &ExitKind,
    ) -> Result<bool, Error> {
        Ok(self.feature_set.is_new(self.run(observers)?))
    }

    fn append_metadata(
        &mut self,
        state: &mut S,
        _: &mut EM,
        observers: &OT,
        _: &mut Testcase<I>,
    ) -> Result<(), Error> {
        let run = self.run(observers)?;
        self.finds = Some(self.feature_set.admit(run, state.corpus().peek_free_id().0));
        Ok(())
    }
}
