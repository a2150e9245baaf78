//! Notices when a target has written over the channel, so that nothing read from it is believed.

use memrezz_abi::channel::{Channel, MAX_EDGES};

/// The fields that no run may change. They lie between the edge counters and the features.
pub struct IntegrityCheck {
    fixed: [u64; 10],
    /// A run that loads a library adds to them.
    least_edges: u32,
}

impl IntegrityCheck {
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

    pub fn passes(&self, channel: &Channel) -> bool {
        let now = Self::of(channel);
        now.fixed == self.fixed && (self.least_edges..=MAX_EDGES as u32).contains(&now.least_edges)
    }
}
