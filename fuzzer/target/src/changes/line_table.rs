//! Finds a line's edges, from the tables of [`memrezz_abi::lines`].

use memrezz_abi::lines::{COUNTED, IMPLIED, LINE};
use memrezz_abi::sites::{FILE, MODULE};
use std::collections::{BTreeMap, HashSet};
use std::ffi::OsStr;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// A change to lines without code, such as a declaration, is taken to be to code this near.
const NEAR: u32 = 5;

/// The lists of numbers stay text, since few are ever needed.
type Numbers<'a> = &'a [u8];

/// Of one module.
#[derive(Default)]
pub struct LineTable<'a> {
    pub identity: u64,
    /// Each with its tag.
    blocks: Vec<(u8, Numbers<'a>)>,
    pub files: Vec<FileLines<'a>>,
}

pub struct FileLines<'a> {
    pub path: &'a Path,
    lines: Vec<Numbers<'a>>,
}

pub fn parse(section: &[u8]) -> Vec<LineTable<'_>> {
    let mut tables = Vec::<LineTable>::new();
    for (&tag, text) in section.split(|&byte| byte == 0).filter_map(<[u8]>::split_first) {
        match (tag, tables.last_mut()) {
            (MODULE, _) => {
                let identity = numbers(text).next().unwrap_or(0);
                tables.push(LineTable { identity, ..LineTable::default() });
            }
            (COUNTED | IMPLIED, Some(table)) => table.blocks.push((tag, text)),
            (FILE, Some(table)) => {
                let path = OsStr::from_bytes(text).as_ref();
                table.files.push(FileLines { path, lines: Vec::new() });
            }
            (LINE, Some(table)) => {
                table.files.last_mut().into_iter().for_each(|it| it.lines.push(text))
            }
            _ => {}
        }
    }
    tables
}

fn numbers<T: std::str::FromStr>(text: Numbers<'_>) -> impl Iterator<Item = T> {
    str::from_utf8(text).unwrap_or_default().split(' ').filter_map(|word| word.parse().ok())
}

impl LineTable<'_> {
    /// For each hunk, the module's edges of which one is taken whenever its code runs.
    pub fn edges(&self, file: &FileLines, hunks: &[Range<u32>]) -> Vec<Vec<u32>> {
        let lines: BTreeMap<u32, Numbers> =
            file.lines.iter().filter_map(|&text| Some((numbers(text).next()?, text))).collect();
        let edges = |hunk: &Range<u32>| {
            let mut own: Vec<_> = lines.range(hunk.clone()).collect();
            if own.is_empty() {
                own.extend(lines.range(hunk.start.saturating_sub(NEAR)..hunk.start).next_back());
                own.extend(lines.range(hunk.end..hunk.end.saturating_add(NEAR)).next());
            }
            self.witnesses(own.into_iter().flat_map(|(_, text)| numbers(text).skip(1)).collect())
        };
        hunks.iter().map(edges).collect()
    }

    fn witnesses(&self, mut blocks: Vec<usize>) -> Vec<u32> {
        let (mut seen, mut edges) = (HashSet::new(), Vec::new());
        while let Some(block) = blocks.pop() {
            match self.blocks.get(block).filter(|_| seen.insert(block)) {
                Some(&(COUNTED, edge)) => edges.extend(numbers::<u32>(edge)),
                Some(&(_, others)) => blocks.extend(numbers::<usize>(others)),
                None => {}
            }
        }
        edges.sort_unstable();
        edges
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hunk_has_the_edges_of_its_code_or_else_of_that_around_it() {
        let tables = parse(b"m7\0c0\0i2 3\0c1\0i4 1\0c2\0pa.c\0l10 0\0l12 1\0l13 2\0l30 4\0");
        let [table] = &tables[..] else { panic!() };
        let edges = table.edges(&table.files[0], &[10..11, 12..13, 11..12, 14..14, 20..22, 13..40]);
        assert_eq!(edges, [vec![0], vec![1, 2], vec![0, 1, 2], vec![1], vec![], vec![1, 2]]);
    }
}
