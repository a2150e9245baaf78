//! Notices when a target has written over the channel, so that nothing read from it is believed.

use memrezz_abi::channel::{Channel, MAX_EDGES};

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
            setup.memory_limit,
            hello.version.into(),
            hello.sanitizer.into(),
            hello.feedback.into(),
            hello.can_persist.into(),
            hello.can_mutate.into(),
            hello.can_cross_over.into(),
        ];
        Self { fixed, least_edges: hello.edges }
    }

    pub fn is_whole(&self, channel: &Channel) -> bool {
        let now = Self::of(channel);
        now.fixed == self.fixed && (self.least_edges..=MAX_EDGES as u32).contains(&now.least_edges)
    }
}
