//! The runs that AFL++ spends on one queue entry. An entry's first turn begins with trimming.

use std::path::Path;
use std::rc::Rc;

pub struct Turn {
    pub path: Rc<Path>,
    /// In the ledger.
    pub entry: Option<usize>,
    pub is_first: bool,
    pub is_paid: bool,
    /// `None` before the first run, which never comes if AFL++ skips the entry.
    pub began: Option<f64>,
    /// The entry's input, while it may be being trimmed.
    pub untrimmed: Option<Vec<u8>>,
}

impl Turn {
    /// No hook says that AFL++ is trimming, but its attempts only ever leave bytes out.
    pub fn is_trimming_to(&self, input: &[u8]) -> bool {
        self.untrimmed.as_ref().is_some_and(|untrimmed| {
            let mut rest = untrimmed.iter();
            input.len() < untrimmed.len() && input.iter().all(|byte| rest.any(|own| own == byte))
        })
    }
}
