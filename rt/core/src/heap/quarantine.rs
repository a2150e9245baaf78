//! Freed slots, oldest first, that wait before they are used again.

use super::classes::HUGE_SPAN;
use super::slot::Slot;
use super::space;

/// Empty when zeroed. The slots are linked through their records.
#[derive(Clone, Copy)]
pub struct Quarantine {
    oldest: u32,
    /// Meaningful unless the quarantine is empty.
    newest: Slot,
    bytes: usize,
}

impl Quarantine {
    pub const EMPTY: Self = crate::sys::zeroed();

    #[inline(always)]
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    #[inline(always)]
    pub fn push(&mut self, slot: Slot) {
        slot.update(|record| record.link = 0);
        match self.oldest {
            0 => self.oldest = space::handle(slot),
            _ => self.newest.update(|record| record.link = space::handle(slot)),
        }
        (self.newest, self.bytes) = (slot, self.bytes + weight(slot));
    }

    /// The oldest slot and its handle, while more than `bytes` wait.
    #[inline(always)]
    pub fn pop_above(&mut self, bytes: usize) -> Option<(Slot, u32)> {
        let slot = (self.bytes > bytes).then(|| space::from_handle(self.oldest))??;
        self.bytes -= weight(slot);
        Some((slot, core::mem::replace(&mut self.oldest, slot.record().link)))
    }
}

/// A huge object holds no memory once freed, so it must not push everything else out.
#[inline(always)]
fn weight(slot: Slot) -> usize {
    slot.class().slot.min(HUGE_SPAN)
}
