//! [`FeatureSet`] as a LibAFL feedback.

use crate::{FeatureSet, Finds, Run};
use libafl::Error;
use libafl::corpus::{Corpus, Testcase};
use libafl::executors::ExitKind;
use libafl::feedbacks::{Feedback, StateInitializer};
use libafl::observers::Observer;
use libafl::state::HasCorpus;
use libafl_bolts::Named;
use memrezz_abi::seen::SeenFeatures;
use serde::Serialize;
use std::borrow::Cow;
use std::ops::DerefMut;

/// The last run, as the executor saw it.
#[derive(Debug, Default, Serialize)]
pub struct RunObserver {
    /// A run means nothing to a process with other seen features, so it is never sent to one.
    #[serde(skip)]
    pub run: Run,
    /// The harness asked to keep the input out of the corpus.
    pub rejected: bool,
}

pub type Observers = (RunObserver, ());

impl Named for RunObserver {
    fn name(&self) -> &Cow<'static, str> {
        &Cow::Borrowed("run")
    }
}

impl<I, S> Observer<I, S> for RunObserver {}

/// Finds an input interesting when its news satisfy the strategy, and admits them once LibAFL
/// adds it to the corpus.
pub struct NoveltyFeedback<K> {
    pub feature_set: FeatureSet<K>,
    /// Keep inputs whether they are new or not, as for seeds.
    pub keeps_all: bool,
    finds: Finds,
}

impl<K> NoveltyFeedback<K> {
    pub fn new(feature_set: FeatureSet<K>) -> Self {
        Self { feature_set, keeps_all: false, finds: Finds::default() }
    }

    /// What the input that was last added brought. It names inputs by their corpus ids.
    pub fn take_finds(&mut self) -> Finds {
        std::mem::take(&mut self.finds)
    }
}

impl<K> Named for NoveltyFeedback<K> {
    fn name(&self) -> &Cow<'static, str> {
        &Cow::Borrowed("novelty")
    }
}

impl<K, S> StateInitializer<S> for NoveltyFeedback<K> {}

impl<K, EM, I, S> Feedback<EM, I, Observers, S> for NoveltyFeedback<K>
where
    K: DerefMut<Target = SeenFeatures>,
    S: HasCorpus<I>,
{
    fn is_interesting(
        &mut self,
        _state: &mut S,
        _manager: &mut EM,
        _input: &I,
        (observer, ()): &Observers,
        exit_kind: &ExitKind,
    ) -> Result<bool, Error> {
        let is_usable = *exit_kind == ExitKind::Ok && !observer.rejected;
        Ok(is_usable && (self.keeps_all || self.feature_set.is_new(&observer.run)))
    }

    fn append_metadata(
        &mut self,
        state: &mut S,
        _manager: &mut EM,
        (observer, ()): &Observers,
        _testcase: &mut Testcase<I>,
    ) -> Result<(), Error> {
        self.finds = self.feature_set.admit(&observer.run, state.corpus().peek_free_id().0);
        Ok(())
    }
}
