//! Lays inputs out in the channel.

use super::shared::Shared;
use anyhow::{Result, ensure};
use memrezz_abi::channel::{Channel, MAX_BATCH, MAX_EDGES, MAX_INPUT_BYTES, Slot};
use memrezz_fuzzer_feedback::Run;
use std::ops::Range;

/// The longest input. A batch has one half of the channel's room and an inspected input has the
/// other, so an input can be inspected while the rest of its batch waits.
pub const MAX_INPUT_LEN: usize = MAX_INPUT_BYTES / 2;
pub const MAX_BATCH_LEN: usize = MAX_BATCH - 1;
pub(super) const INSPECTED_SLOT: usize = MAX_BATCH_LEN;

pub struct Batch {
    pub channel: Shared<Channel>,
    /// The room of each input. The slots say the same, but the target can spoil them.
    rooms: Vec<Range<usize>>,
}

impl Batch {
    pub fn new() -> Result<Self> {
        Ok(Self { channel: Shared::zeroed()?, rooms: Vec::new() })
    }

    pub fn clear(&mut self) {
        self.rooms.clear();
    }

    pub fn slots(&self) -> Range<usize> {
        0..self.rooms.len()
    }

    /// How many bytes of the channel's inputs it takes.
    pub(super) fn size(&self) -> usize {
        self.rooms.last().map_or(0, |room| room.end)
    }

    /// Adds `input` to the batch. Returns false if there is no room.
    pub fn push(&mut self, input: &[u8]) -> bool {
        self.push_to_mutate(input, &[], input.len(), 0)
    }

    /// Adds an input for the harness's own mutator, or two for its cross-over, whose result may
    /// be `capacity` bytes long. Returns false if there is no room.
    pub fn push_to_mutate(
        &mut self,
        first: &[u8],
        second: &[u8],
        capacity: usize,
        seed: u32,
    ) -> bool {
        let len = first.len() + second.len();
        let start = self.size();
        let end = start + capacity.max(len);
        if self.rooms.len() == MAX_BATCH_LEN || end > MAX_INPUT_LEN {
            return false;
        }
        self.channel.inputs[start..][..first.len()].copy_from_slice(first);
        self.channel.inputs[start + first.len()..][..second.len()].copy_from_slice(second);
        self.channel.slots[self.rooms.len()] = Slot {
            offset: start as u32,
            len: len as u32,
            capacity: capacity as u32,
            seed,
            split: first.len() as u32,
            ..Slot::default()
        };
        self.rooms.push(start..end);
        true
    }

    /// What the target said about a run of the batch.
    pub fn slot(&self, index: usize) -> Slot {
        self.channel.slots[index]
    }

    /// An input of the batch, or the inspected one, as it was run.
    pub fn input(&self, index: usize) -> &[u8] {
        &self.channel.inputs[self.input_range(index)]
    }

    pub(super) fn input_range(&self, index: usize) -> Range<usize> {
        let room = self.rooms.get(index).cloned().unwrap_or(MAX_INPUT_LEN..MAX_INPUT_BYTES);
        room.start..room.start + room.len().min(self.channel.slots[index].len as usize)
    }

    pub(super) fn place_for_inspection(&mut self, input: &[u8]) -> Result<()> {
        ensure!(input.len() <= MAX_INPUT_LEN, "an input may have {MAX_INPUT_LEN} bytes at most");
        self.channel.inputs[MAX_INPUT_LEN..][..input.len()].copy_from_slice(input);
        let (offset, len) = (MAX_INPUT_LEN as u32, input.len() as u32);
        self.channel.slots[INSPECTED_SLOT] = Slot { offset, len, capacity: len, ..Slot::default() };
        Ok(())
    }

    pub(super) fn drain_counters(&mut self, run: &mut Run) {
        let edges = MAX_EDGES.min(self.channel.hello.edges as usize);
        run.drain_counters(&mut self.channel.counters[..edges]);
    }
}
