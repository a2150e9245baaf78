//! Bounds how many inputs one site's sets, such as its offsets, can bring into the corpus.

use memrezz_abi::seen::{MUTED, Site};
use std::collections::HashMap;

/// The sites that have sets divide this many inputs between them, at each coarseness. So a
/// small target can tell every offset apart, and a large one does not drown in them.
const SHARED_INPUTS: usize = 4096;
const FEWEST_INPUTS: usize = 4;
const MOST_INPUTS: usize = 1024;

const COARSENESS_STEP: u32 = 2;
const COARSEST: u32 = 6;

#[derive(Default)]
pub struct SiteBudgets {
    /// The inputs kept for each site at its present coarseness.
    spent: HashMap<usize, usize>,
    pub coarsened: usize,
    pub muted: usize,
}

impl SiteBudgets {
    /// Counts one kept input against the site, which is coarsened or muted when it runs out.
    pub fn charge(&mut self, number: usize, site: &mut Site) {
        let budget = (SHARED_INPUTS / self.spent.len().max(1)).clamp(FEWEST_INPUTS, MOST_INPUTS);
        let spent = self.spent.entry(number).or_default();
        *spent += 1;
        if *spent < budget || site.coarseness >= MUTED {
            return;
        }
        *spent = 0;
        self.coarsened += usize::from(site.coarseness == 0);
        site.coarseness += COARSENESS_STEP;
        if site.coarseness > COARSEST {
            site.coarseness = MUTED;
            self.muted += 1;
        }
    }
}
