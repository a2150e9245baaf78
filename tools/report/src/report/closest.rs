//! The sites that came closest to overflowing, over all instances.

use memrezz_output::closest_sites::ClosestSite;
use memrezz_output::{Instance, Subfolder};
use std::collections::HashSet;

const MAX_SHOWN: usize = 25;

/// Best first, each with its input's path within the campaign's folder.
pub fn sites(instances: &[Instance]) -> Vec<ClosestSite> {
    let mut sites = Vec::new();
    for instance in instances {
        let queue = format!("{}/{}", instance.name(), Subfolder::Queue.name());
        let with_path =
            |it: ClosestSite| ClosestSite { input: format!("{queue}/{}", it.input), ..it };
        sites.extend(instance.closest_sites().into_iter().map(with_path));
    }
    sites.sort_by_key(|site| site.gap.rank());
    let mut seen = HashSet::new();
    sites.retain(|site| seen.insert((site.file.clone(), site.line, site.gap.is_store)));
    sites.truncate(MAX_SHOWN);
    sites
}
