//! Notices when a target has written over the channel, so that nothing read from it is believed.

use super::{Client, Failure, Shared};
use anyhow::Result;
use memrezz_abi::channel::{Channel, MAX_EDGES};
use std::ops::Range;

/// The fields that no run may change. They lie between the edge counters and the features.
pub struct Seal {
    fixed: [u64; 10],
    /// A run that loads a library adds to them.
    least_edges: u32,
}

impl Seal {
    /// Of a target that has just greeted.
    pub fn of(channel: &Channel) -> Self {
        let (setup, hello) = (&channel.setup, &channel.hello);
        let fixed = [
            setup.version.into(),
            setup.executor.into(),
            setup.delivery.into(),
            hello.version.into(),
            hello.sanitizer.into(),
            hello.feedback.into(),
            hello.can_persist.into(),
            hello.can_mutate.into(),
            hello.can_cross_over.into(),
            hello.checks_leaks.into(),
        ];
        Self { fixed, least_edges: hello.edges }
    }

    pub fn is_whole(&self, channel: &Channel) -> bool {
        let now = Self::of(channel);
        now.fixed == self.fixed && (self.least_edges..=MAX_EDGES as u32).contains(&now.least_edges)
    }
}

impl Client {
    /// The batch becomes empty inputs.
    pub(super) fn replace_channel(&mut self) -> Result<Option<Failure>> {
        self.was_scribbled_on = true;
        self.server.kill();
        self.channel = Shared::zeroed()?;
        self.replace_server(Failure::Lost)
    }

    /// For a target that has scribbled before, so that one run does not take its batch along.
    pub(super) fn screen_singly(
        &mut self,
        slots: Range<usize>,
        mut screen: impl FnMut(&mut Self, Range<usize>) -> Result<Option<(usize, Failure)>>,
    ) -> Result<Option<(usize, Failure)>> {
        let inputs = self.channel.inputs[..self.batch.last().map_or(0, |room| room.end)].to_vec();
        for slot in slots {
            let earlier = self.channel.slots;
            let Some((_, failure)) = screen(self, slot..slot + 1)? else { continue };
            if failure == Failure::Lost {
                self.channel.inputs[..inputs.len()].copy_from_slice(&inputs);
                self.channel.slots = earlier;
            }
            return Ok(Some((slot, failure)));
        }
        Ok(None)
    }
}
