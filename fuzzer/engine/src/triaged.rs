//! Which crashes in an output folder have had no verdict. A campaign labels its own; for those of
//! another fuzzer, `memrezz triage` keeps a list.

use crate::confirmer::Label;
use crate::tools::finder;
use memrezz_triage::files;
use std::collections::HashSet;
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use xxhash_rust::xxh3::xxh3_128;

/// A line for each input, with its hash.
const LIST: &str = ".triaged";

pub(crate) fn line_for(input: &[u8]) -> String {
    format!("{:032x}", xxh3_128(input))
}

pub(crate) fn add(output: &Path, lines: impl Iterator<Item = String>) -> io::Result<()> {
    let known = listed(output);
    let new: String = lines.filter(|line| !known.contains(line)).map(|line| line + "\n").collect();
    files::open_lines(&output.join(LIST))?.write_all(new.as_bytes())
}

fn listed(output: &Path) -> HashSet<String> {
    fs::read_to_string(output.join(LIST)).unwrap_or_default().lines().map(String::from).collect()
}

/// `instances` are the folders of the campaign's instances.
pub fn untriaged_crashes<'a>(
    output: &Path,
    instances: impl Iterator<Item = &'a Path>,
) -> Vec<PathBuf> {
    let known = listed(output);
    let mut crashes: Vec<_> = instances.flat_map(finder::crashes_of_instance).collect();
    crashes.retain(|crash| {
        Label::in_name(&crash.file_name().unwrap_or_default().to_string_lossy()).is_none()
            && fs::read(crash).is_ok_and(|input| !known.contains(&line_for(&input)))
    });
    crashes
}
