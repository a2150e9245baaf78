//! What the thread that syncs knows of this host's campaign.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::Sender;

pub struct LocalCampaign {
    pub notes: Sender<String>,
    pub is_ending: Arc<AtomicBool>,
}

impl LocalCampaign {
    pub fn note(&self, text: String) {
        // The receiver outlives this thread, unless the campaign has failed.
        let _ = self.notes.send(text);
    }

    pub fn is_ending(&self) -> bool {
        self.is_ending.load(Relaxed)
    }
}
