//! Notices when a target has written over the channel, so that nothing read from it is believed.

use memrezz_abi::channel::{Channel, Hello, MAX_EDGES, Setup};

/// The fields that no run may change. They lie between the edge counters and the features.
pub struct IntegrityCheck {
    fixed: ([u32; 3], [u32; 3], [u32; 4]),
    /// A run that loads a library adds to them.
    least_edges: u32,
}

impl IntegrityCheck {
    /// Of a target that has just greeted.
    pub fn of(channel: &Channel) -> Self {
        let Setup { version, executor, delivery, .. } = channel.setup;
        let Hello { can_persist, can_mutate, can_cross_over, checks_leaks, .. } = channel.hello;
        let (setup, hello) = ([version, executor, delivery], &channel.hello);
        let build = [hello.version, hello.sanitizer, hello.feedback];
        let abilities = [can_persist, can_mutate, can_cross_over, checks_leaks];
        Self { fixed: (setup, build, abilities), least_edges: hello.edges }
    }

    pub fn passes(&self, channel: &Channel) -> bool {
        let now = Self::of(channel);
        now.fixed == self.fixed && (self.least_edges..=MAX_EDGES as u32).contains(&now.least_edges)
    }
}
