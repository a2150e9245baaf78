//! The table of feature domains. Code elsewhere asks a domain for its row, and never tells domains
//! apart to decide how a feature is stored, compared or scheduled.
//!
//! Edges are not listed: the target counts them inline, in [`crate::edges`], for the signal `e`.

use crate::signal::Signals;

/// Which of a domain's features are new.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Storage {
    /// One set for the whole target, in a bloom filter. Any new member counts, without limit.
    GlobalSet,
    /// A set of 32-bit values for each site, in a bloom filter. A site whose members fill the
    /// corpus is coarsened, and in the end muted.
    SiteSet,
    /// Each site's greatest [`crate::feature::closeness`]. A greater one replaces its holder.
    Record,
    /// A byte for each member, which the target marks inline, so it needs no logged run.
    Map,
}

/// Which letter of a strategy stands for a domain's features.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Group {
    /// `s` for the feature of a store, and `l` for that of a load.
    ByAccess,
    Always(Signals),
}

macro_rules! domains {
    ($($(#[$doc:meta])* $domain:ident: $storage:expr, $group:expr;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        #[repr(u8)]
        pub enum Domain { $($(#[$doc])* $domain,)* }

        impl Domain {
            pub const ALL: &[Self] = &[$(Self::$domain,)*];
            const ROWS: &[(Storage, Group)] = &[$(($storage, $group),)*];
        }
    };
}

// Add rows at the end: the plugin's state file and `memrezz-afl.h` know a domain by its place.
domains! {
    /// The raw address of an access, as in MemFuzz.
    Address: Storage::GlobalSet, Group::ByAccess;
    /// Where in its object an access lands.
    Offset: Storage::SiteSet, Group::ByAccess;
    /// How close an access comes to the end of its object.
    NearEnd: Storage::Record, Group::ByAccess;
    /// How close an access comes to the start of its object.
    NearStart: Storage::Record, Group::ByAccess;
    /// An element of a constant table that holds an automaton's states.
    Element: Storage::Map, Group::ByAccess;
}

impl Domain {
    /// How many records each site has.
    pub const RECORDS: usize = records_before(Self::ALL.len());

    /// Any number gives a domain, since it may come from memory that the target has spoilt.
    #[inline(always)]
    pub const fn from_number(number: u16) -> Self {
        Self::ALL[number as usize % Self::ALL.len()]
    }

    #[inline(always)]
    pub const fn storage(self) -> Storage {
        Self::ROWS[self as usize].0
    }

    #[inline(always)]
    pub const fn group(self) -> Group {
        Self::ROWS[self as usize].1
    }

    /// Its place among a site's records, or `None` for a set.
    #[inline(always)]
    pub fn record_index(self) -> Option<usize> {
        (self.storage() == Storage::Record).then(|| records_before(self as usize))
    }
}

#[inline(always)]
const fn records_before(mut row: usize) -> usize {
    let mut records = 0;
    while row > 0 {
        row -= 1;
        records += matches!(Domain::ROWS[row].0, Storage::Record) as usize;
    }
    records
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn published_domains_keep_their_numbers() {
        use Domain::*;
        let published = [Address, Offset, NearEnd, NearStart, Element];
        assert_eq!([0, 1, 2, 3, 4].map(Domain::from_number), published);
    }

    #[test]
    fn each_record_has_a_place_of_its_own() {
        let places = Domain::ALL.iter().filter_map(|domain| domain.record_index());
        assert!(places.eq(0..Domain::RECORDS));
    }
}
