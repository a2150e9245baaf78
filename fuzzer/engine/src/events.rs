//! What instances tell the display. They never wait for it.

use memrezz_output::bugs::Bug;
use memrezz_output::stats::Stats;
use std::sync::mpsc::Sender;

pub enum Event {
    Note(String),
    Stats(Box<Stats>),
    /// The seeds have been run.
    Loaded(Box<Stats>),
    /// A mutant has been kept for its edges. The counts include it.
    Entry {
        input: Vec<u8>,
        operation: &'static str,
        runs: u64,
        edges: usize,
    },
    /// Or a hang, with the inputs that it takes. It is final if it ends the campaign.
    Bug {
        bug: Box<Bug>,
        inputs: Vec<Vec<u8>>,
        is_final: bool,
    },
}

/// Whatever shows them.
pub trait Audience {
    fn show(&mut self, instance: usize, event: Event);
}

/// One instance's sender.
#[derive(Clone)]
pub struct Events {
    pub instance: usize,
    pub sender: Sender<(usize, Event)>,
}

impl Events {
    pub fn send(&self, event: Event) {
        // The display outlives every instance, unless it has panicked.
        let _ = self.sender.send((self.instance, event));
    }

    pub fn note(&self, text: impl Into<String>) {
        self.send(Event::Note(text.into()));
    }

    /// For what every instance would say alike.
    pub fn note_once(&self, text: impl Into<String>) {
        if self.instance == 0 {
            self.note(text);
        }
    }
}
