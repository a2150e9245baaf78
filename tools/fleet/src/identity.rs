//! Tells another program from another build of the same one.

use memrezz_target::blocks;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::fmt;
use std::path::Path;
use xxhash_rust::xxh3::xxh3_64;

const ENTRIES: [&str; 2] = ["LLVMFuzzerTestOneInput", "main"];
const SAMPLE: usize = 256;
/// With fewer functions, renaming one or two changes most of them.
const MANY_FUNCTIONS: usize = 8;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Identity {
    /// Of the program's file.
    name: String,
    /// That of the source file with its entry point. `None` unless memrezz-cc has built it.
    entry: Option<String>,
    /// The least hashes of its functions' names, which are a sample that any two builds agree on.
    functions: BTreeSet<u32>,
}

impl Identity {
    pub fn of(program: &Path) -> Self {
        let places = blocks::functions_in(program);
        let name_of = |path: &Path| path.file_name().unwrap_or_default().display().to_string();
        let entry =
            ENTRIES.iter().find_map(|&entry| places.iter().find(|it| &*it.function == entry));
        let hashes: BTreeSet<_> =
            places.iter().map(|it| xxh3_64(it.function.as_bytes()) as u32).collect();
        Self {
            name: name_of(program),
            entry: entry.map(|it| name_of(Path::new(&*it.file))),
            functions: hashes.into_iter().take(SAMPLE).collect(),
        }
    }

    pub fn knows_functions(&self) -> bool {
        self.entry.is_some()
    }

    /// Two harnesses of one library share their functions, and only their entry points differ.
    pub fn is_same_program(&self, other: &Self) -> bool {
        let has_same_name = self.name == other.name;
        let Some((own, others)) = self.entry.as_ref().zip(other.entry.as_ref()) else {
            return has_same_name;
        };
        let sampled = [self, other].into_iter().filter(|it| it.functions.len() >= SAMPLE);
        let end = sampled.filter_map(|it| it.functions.last().copied()).min().unwrap_or(u32::MAX);
        // Of the smaller, since optimisation inlines many functions away.
        let fewest =
            self.functions.range(..=end).count().min(other.functions.range(..=end).count());
        let shared = self.functions.intersection(&other.functions).count();
        let is_alike = match fewest {
            MANY_FUNCTIONS.. => 3 * shared >= fewest,
            _ => has_same_name || 2 * shared > fewest,
        };
        Path::new(own).file_stem() == Path::new(others).file_stem() && is_alike
    }
}

impl fmt::Display for Identity {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "`{}`", self.name)?;
        self.entry.iter().try_for_each(|entry| write!(f, " from {entry}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_program_is_known_by_its_entry_point_and_its_functions() {
        let hashed = |names: std::ops::Range<u32>| {
            BTreeSet::from_iter(names.map(|it| xxh3_64(&it.to_le_bytes()) as u32))
        };
        let identity = |name: &str, entry: &str, functions: std::ops::Range<u32>| Identity {
            name: name.into(),
            entry: (!entry.is_empty()).then(|| entry.into()),
            functions: hashed(functions).into_iter().take(SAMPLE).collect(),
        };
        let own = identity("fuzz", "read.c", 0..1000);
        for (other, is_same) in [
            (identity("fuzz-v2", "read.c", 100..2000), true),
            (identity("fuzz", "read.c", 5..105), true),
            (identity("fuzz", "", 0..0), true),
            (identity("fuzz", "write.c", 0..1000), false),
            (identity("fuzz", "read.c", 900..2000), false),
            (identity("other", "", 0..0), false),
        ] {
            assert_eq!(
                [own.is_same_program(&other), other.is_same_program(&own)],
                [is_same; 2],
                "{other}"
            );
        }
    }
}
