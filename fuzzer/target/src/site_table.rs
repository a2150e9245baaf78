//! Finds a site's place in the source, from the tables of [`memrezz_abi::sites`].

use crate::executor::{ChannelExecutor, Executor};
use crate::loaded;
use memrezz_abi::sites::{FILE, FUNCTION, MODULE, ModuleRange, SECTION, SITE};
use std::collections::HashMap;
use std::rc::Rc;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Place {
    pub file: Rc<str>,
    pub function: Rc<str>,
    /// 0 if unknown.
    pub line: u32,
}

#[derive(Default)]
pub struct SiteTable {
    /// In order of their first site.
    ranges: Vec<ModuleRange>,
    /// By a module's identity.
    places: HashMap<u64, Vec<Place>>,
}

impl SiteTable {
    /// Reads at once, since the target may be rebuilt while its campaign runs.
    pub fn read(executor: &ChannelExecutor) -> Self {
        let sections =
            executor.loaded_files().into_iter().filter_map(|f| loaded::section(&f, SECTION));
        let places = sections.flat_map(|section| parse(&section)).collect();
        Self { ranges: executor.hello().modules.as_slice().to_vec(), places }
    }

    pub fn place(&self, site: usize) -> Option<&Place> {
        let after = self.ranges.partition_point(|range| range.first_site as usize <= site);
        let range = self.ranges[..after].last()?;
        let places = self.places.get(&range.identity)?;
        let index = site.checked_sub(range.first_site as usize)?;
        places.get(index).filter(|_| places.len() == range.sites as usize)
    }
}

fn parse(section: &[u8]) -> Vec<(u64, Vec<Place>)> {
    let (mut modules, mut place) = (Vec::<(u64, Vec<Place>)>::new(), Place::default());
    for (&tag, text) in section.split(|&byte| byte == 0).filter_map(<[u8]>::split_first) {
        let text = String::from_utf8_lossy(text);
        match (tag, modules.last_mut()) {
            (MODULE, _) => {
                modules.push((text.parse().unwrap_or(0), Vec::new()));
                place = Place::default();
            }
            (FILE, _) => place.file = text.into(),
            (FUNCTION, _) => place.function = text.into(),
            (SITE, Some((_, places))) => {
                places.push(Place { line: text.parse().unwrap_or(0), ..place.clone() })
            }
            _ => {}
        }
    }
    modules
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_site_is_found_in_its_module_whatever_the_order_of_the_tables() {
        let section = b"m7\0pb.c\0fg\0l30\0m5\0pa.c\0ff\0l10\0fh\0l20\0";
        let ranges = [(5, 0, 2), (6, 2, 0), (7, 2, 1)].map(|(identity, first_site, sites)| {
            ModuleRange { identity, first_site, sites, first_edge: 0 }
        });
        let table =
            SiteTable { ranges: ranges.into(), places: parse(section).into_iter().collect() };
        let place =
            |site| table.place(site).map(|p| format!("{} {}:{}", p.function, p.file, p.line));
        let expected = [Some("f a.c:10"), Some("h a.c:20"), Some("g b.c:30"), None];
        assert_eq!([0, 1, 2, 3].map(place), expected.map(|text| text.map(String::from)));
    }
}
