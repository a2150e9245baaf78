//! How a stage learns of the runs that other stages make.

use crate::corpus::{Arrival, EntryId};
use crate::state::State;
use memrezz_target::executor::Batch;
use std::cell::RefCell;
use std::ops::Range;
use std::rc::Rc;

/// Its stage keeps a second handle on it.
pub type SharedWatcher = Rc<RefCell<dyn Watcher>>;

/// Mutants that the target has just finished.
pub struct Screened<'a> {
    pub batch: &'a Batch,
    pub slots: Range<usize>,
    pub flags: u32,
    pub parent: EntryId,
    pub operation: &'static str,
}

pub trait Watcher {
    /// To add to those of the next batch.
    fn batch_flags(&self) -> u32 {
        0
    }

    fn see_mutants(&mut self, _mutants: &Screened, _state: &mut State) {}

    fn see_entry(&mut self, _id: EntryId, _arrival: &Arrival, _state: &mut State) {}
}
