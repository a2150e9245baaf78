//! Takes the finds of other instances and other fuzzers.

use super::Campaign;
use super::entry::Origin;
use crate::peers::rest_after_listing;
use crate::schedule::Purpose;
use crate::{inputs, stop};
use anyhow::Result;
use memrezz_abi::signal::Signals;
use std::time::Instant;

impl Campaign<'_> {
    pub(super) fn import_if_due(&mut self) -> Result<()> {
        let started = Instant::now();
        if started < self.next_import {
            return Ok(());
        }
        let offers = self.peers.offers();
        if self.peers.include_afl() {
            self.folder.fill_gaps_in_queue()?;
        }
        let interval = rest_after_listing(started.elapsed());
        for offer in offers {
            if self.is_over() {
                break;
            }
            self.executor.timeout = self.timeout_for(0);
            // A peer removes an input that has been replaced.
            if let Ok(input) = inputs::read(&offer.path, self.options.max_len) {
                let may_log = self.logging.flags_for(Purpose::Memory, self.now()) != 0;
                let memory = if may_log { Signals::LOAD | Signals::STORE } else { Signals::NONE };
                self.consider(&input, Origin::Imported(&offer), Signals::EDGE | memory)?;
            }
            // Its run may have been cut short, so a resume must try it again.
            if stop::is_requested() {
                break;
            }
            self.peers.note_tried(offer);
            self.report_if_due()?;
        }
        self.next_import = Instant::now() + interval;
        Ok(())
    }
}
