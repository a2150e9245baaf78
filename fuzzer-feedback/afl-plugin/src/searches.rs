//! Runs the searches inside AFL++, which asks for one input at a time.
//!
//! A search is written as a caller of runs. So it lives in a coroutine, and each run that it wants
//! is an [`Offer`] that suspends it until AFL++ asks for the next mutant.

use crate::deep;
use anyhow::Result;
use corosensei::{Coroutine, CoroutineResult, Yielder};
use memrezz_fuzzer_feedback::Finds;
use memrezz_fuzzer_feedback::scheduler::{Account, Scheduler};
use memrezz_fuzzer_feedback::search::{Outcome, Runner, Search, is_pumped};
use std::cell::RefCell;
use std::mem::ManuallyDrop;
use std::path::PathBuf;
use std::rc::Rc;

/// For how many runs to ask AFL++ for: no run costs less, and one too many costs nothing.
const LEAST_RUN_COST: u64 = 20_000;
const MOST_PER_TURN: u64 = 1 << 12;

pub struct Offer {
    pub input: Vec<u8>,
    pub flags: u32,
    /// AFL++ would keep it for its hit counts, so it is shown none of its edges.
    pub is_hidden: bool,
}

struct Parent {
    input: Vec<u8>,
    /// AFL++ may have trimmed it since.
    path: Option<PathBuf>,
}

/// What the plugin and the coroutine both use.
#[derive(Default)]
struct Common {
    scheduler: Scheduler,
    parents: Vec<Parent>,
    arrivals: Vec<(usize, Finds)>,
    /// That of the search whose step is under way.
    account: Option<Account>,
    max_len: usize,
    /// Whether the last run took an edge that no entry has.
    had_first_edge: bool,
}

pub struct Searches {
    common: Rc<RefCell<Common>>,
    accounts: Vec<Account>,
    /// Yields `None` when no search has both time and work. Dropping it would have to unwind.
    coroutine: ManuallyDrop<Coroutine<Outcome, Option<Offer>, anyhow::Error>>,
    /// AFL++ borrows its bytes.
    offer: Option<Offer>,
    is_offering: bool,
    is_resting: bool,
    outcome: Outcome,
    /// When the last offer was made, until it has been paid for.
    offered_at: Option<u64>,
}

impl Searches {
    pub fn new(searches: Vec<Box<dyn Search>>) -> Self {
        let common = Rc::new(RefCell::new(Common::default()));
        let open = |search: &dyn Search| common.borrow_mut().scheduler.open(search.terms());
        let accounts: Vec<_> = searches.iter().map(|search| open(&**search)).collect();
        let (mut all, own) =
            (searches.into_iter().zip(accounts.clone()).collect::<Vec<_>>(), common.clone());
        let coroutine = Coroutine::new(move |yielder, _| {
            let mut runner = Offers { yielder, common: own, parent_len: 0 };
            loop {
                if let Err(error) = runner.take_step(&mut all) {
                    return error;
                }
            }
        });
        Self {
            common,
            accounts,
            coroutine: ManuallyDrop::new(coroutine),
            offer: None,
            is_offering: false,
            is_resting: false,
            outcome: Outcome::CutShort,
            offered_at: None,
        }
    }

    pub fn see_entry(&mut self, input: &[u8], path: Option<PathBuf>, finds: &Finds) {
        let common = &mut *self.common.borrow_mut();
        common.scheduler.note_find(finds.worth());
        if let Some(account) = common.account.filter(|_| self.offered_at.is_some()) {
            common.scheduler.credit(account, finds.worth());
        }
        if let Some(finds) = finds.for_searches() {
            common.arrivals.push((common.parents.len(), finds));
            common.parents.push(Parent { input: input.to_vec(), path });
        }
    }

    /// How many offers AFL++ is to ask for in this turn.
    pub fn offers_due(&mut self, now: u64) -> u32 {
        let common = &mut *self.common.borrow_mut();
        common.scheduler.advance_to(now);
        self.is_resting = false;
        let left: u64 = self.accounts.iter().map(|&it| common.scheduler.left(it)).sum();
        let is_in_step = common.account.is_some();
        (if is_in_step { MOST_PER_TURN } else { (left / LEAST_RUN_COST).min(MOST_PER_TURN) }) as u32
    }

    /// Empty if there is none, which makes AFL++ pass it over.
    pub fn next_offer(&mut self, max_len: usize, now: u64) -> Result<&[u8]> {
        self.pay(now);
        self.offer = None;
        if !self.is_resting {
            self.common.borrow_mut().max_len = max_len;
            // A run that left no report has crashed or timed out, and only AFL++ knows which.
            match self.coroutine.resume(std::mem::replace(&mut self.outcome, Outcome::Crashed)) {
                CoroutineResult::Yield(offer) => self.offer = offer,
                CoroutineResult::Return(error) => return Err(error),
            }
        }
        self.is_resting = self.offer.is_none();
        self.is_offering = self.offer.as_ref().is_some_and(|offer| !offer.input.is_empty());
        self.offered_at = self.is_offering.then_some(now);
        Ok(self.offer.as_ref().map_or(&[], |offer| &offer.input))
    }

    /// Call before each new input's first run. Returns the offer, if that is what runs.
    pub fn begin_run(&mut self, now: u64) -> Option<&Offer> {
        if std::mem::take(&mut self.is_offering) {
            return self.offer.as_ref();
        }
        self.pay(now);
        None
    }

    pub fn finish_run(&mut self, outcome: Outcome, has_first_edge: bool) {
        self.outcome = outcome;
        self.common.borrow_mut().had_first_edge = has_first_edge;
    }

    fn pay(&mut self, now: u64) {
        let common = &mut *self.common.borrow_mut();
        if let (Some(started), Some(account)) = (self.offered_at.take(), common.account) {
            common.scheduler.advance_to(now);
            common.scheduler.charge(account, now - started);
        }
    }
}

struct Offers<'a> {
    yielder: &'a Yielder<Outcome, Option<Offer>>,
    common: Rc<RefCell<Common>>,
    parent_len: usize,
}

impl Offers<'_> {
    /// Gives each search that has time one step, or else rests until AFL++'s next turn.
    fn take_step(&mut self, searches: &mut [(Box<dyn Search>, Account)]) -> Result<()> {
        let arrivals = std::mem::take(&mut self.common.borrow_mut().arrivals);
        for (entry, finds) in arrivals {
            let input = self.common.borrow().parents[entry].input.clone();
            searches.iter_mut().for_each(|(search, _)| search.see_entry(entry, &input, &finds));
        }
        let mut has_worked = false;
        for (search, account) in searches {
            if self.common.borrow().scheduler.allows(*account) {
                self.common.borrow_mut().account = Some(*account);
                match search.step(self)? {
                    true => has_worked = true,
                    false => self.common.borrow_mut().scheduler.forfeit(*account),
                }
                self.common.borrow_mut().scheduler.revise(*account, search.terms());
            }
        }
        if !has_worked {
            self.common.borrow_mut().account = None;
            self.yielder.suspend(None);
        }
        Ok(())
    }

    fn offer(&self, input: &[u8], flags: u32, is_hidden: bool) -> Outcome {
        self.yielder.suspend(Some(Offer { input: input.to_vec(), flags, is_hidden }))
    }
}

impl Runner for Offers<'_> {
    fn set_parent(&mut self, entry: usize) -> Option<Vec<u8>> {
        let Parent { input, path } = &self.common.borrow().parents[entry];
        let input =
            path.as_ref().and_then(|it| std::fs::read(it).ok()).unwrap_or_else(|| input.clone());
        self.parent_len = input.len();
        Some(input)
    }

    /// AFL++ sets the time limit.
    fn inspect(&mut self, input: &[u8], flags: u32, _patience: u64) -> Result<Outcome> {
        if input.is_empty() {
            return Ok(Outcome::CutShort);
        }
        let is_hidden = is_pumped(input, self.parent_len);
        let outcome = self.offer(input, flags, is_hidden);
        if is_hidden
            && matches!(outcome, Outcome::Finished(_))
            && self.common.borrow().had_first_edge
        {
            self.offer(input, 0, false);
        }
        Ok(outcome)
    }

    fn screen(&mut self, inputs: &[Vec<u8>]) -> Result<()> {
        inputs.iter().for_each(|input| _ = self.offer(input, 0, false));
        Ok(())
    }

    fn check_bounds(&mut self, input: &[u8]) -> Result<()> {
        self.offer(input, deep::FLAGS, true);
        Ok(())
    }

    /// AFL++ lets no plugin add to its dictionary.
    fn add_word(&mut self, _word: &[u8]) {
        let common = &mut *self.common.borrow_mut();
        common.account.into_iter().for_each(|account| common.scheduler.credit_hit(account));
    }

    fn finds(&self) -> f64 {
        self.common.borrow().scheduler.finds()
    }

    fn now(&self) -> u64 {
        self.common.borrow().scheduler.now()
    }

    fn max_len(&self) -> usize {
        self.common.borrow().max_len
    }
}
