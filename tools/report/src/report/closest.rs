//! The sites that came closest to overflowing, over all instances.

use crate::campaign::Instance;
use memrezz_fuzzer::approaches::{Approach, Closest, FILE_NAME, VERSION};
use std::collections::HashSet;
use std::fs;

const MAX_SHOWN: usize = 25;

/// Best first, each with its input's path within the campaign's folder.
pub fn sites(instances: &[Instance]) -> Vec<Approach> {
    let mut sites: Vec<_> = instances.iter().filter_map(read).flatten().collect();
    sites.sort_by_key(|site| site.gap.rank());
    let mut seen = HashSet::new();
    sites.retain(|site| seen.insert((site.file.clone(), site.line, site.gap.is_store)));
    sites.truncate(MAX_SHOWN);
    sites
}

fn read(instance: &Instance) -> Option<impl Iterator<Item = Approach>> {
    let bytes = fs::read(instance.folder.join(FILE_NAME)).ok()?;
    let closest: Closest = serde_json::from_slice(&bytes).ok()?;
    let with_path = |site: Approach| Approach {
        input: format!("{}/queue/{}", instance.name, site.input),
        ..site
    };
    (closest.version == VERSION).then(|| closest.sites.into_iter().map(with_path))
}
