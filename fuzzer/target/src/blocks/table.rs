//! Reads the tables of [`memrezz_abi::blocks`].

use crate::site_table::Place;
use memrezz_abi::blocks::*;
use memrezz_abi::sites::{FILE, FUNCTION, MODULE};
use std::collections::{BTreeMap, HashSet};
use std::ffi::OsStr;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// A change to lines without code, such as a declaration, is taken to be to code this near.
const NEAR: u32 = 5;

/// The lists of lines stay text, since few are ever needed.
type Numbers<'a> = &'a [u8];

/// Of one module.
#[derive(Default)]
pub struct BlockTable<'a> {
    pub identity: u64,
    pub blocks: Vec<Block>,
    pub functions: Vec<Function>,
    /// The symbol of each, and then those that it points to.
    pub variables: Vec<Vec<u32>>,
    pub files: Vec<FileLines<'a>>,
}

#[derive(Default)]
pub struct Block {
    pub edge: Option<u32>,
    /// Without an edge: the blocks of which one runs whenever it does.
    pub witnesses: Box<[u32]>,
    pub successors: Box<[u32]>,
    /// Symbols.
    pub references: Box<[u32]>,
    pub branch: Option<Box<Branch>>,
}

pub struct Branch {
    pub place: Place,
    /// Of the comparisons that decide it.
    pub sites: Vec<u32>,
    /// The string that it compares with, if the compiler knows one.
    pub word: Option<Vec<u8>>,
}

pub struct Function {
    pub symbol: u32,
    pub place: Place,
    pub blocks: Range<u32>,
}

pub struct FileLines<'a> {
    pub path: &'a Path,
    lines: Vec<Numbers<'a>>,
}

pub fn parse(section: &[u8]) -> Vec<BlockTable<'_>> {
    let (mut tables, mut place) = (Vec::<BlockTable>::new(), Place::default());
    for (&tag, text) in section.split(|&byte| byte == 0).filter_map(<[u8]>::split_first) {
        match (tag, tables.last_mut()) {
            (MODULE, _) => {
                let identity = numbers(text).next().unwrap_or(0);
                tables.push(BlockTable { identity, ..BlockTable::default() });
            }
            (SOURCE, _) => place.file = String::from_utf8_lossy(text).into(),
            (FUNCTION, _) => place.function = String::from_utf8_lossy(text).into(),
            (_, Some(table)) => _ = table.add(tag, text, &place),
            _ => {}
        }
    }
    tables
}

/// The edges of which one is taken whenever one of the blocks in `pending` runs.
pub fn witnessing_edges(blocks: &[Block], mut pending: Vec<u32>) -> Vec<u32> {
    let (mut seen, mut edges) = (HashSet::new(), Vec::new());
    while let Some(number) = pending.pop() {
        if let Some(block) = blocks.get(number as usize).filter(|_| seen.insert(number)) {
            edges.extend(block.edge);
            pending.extend(&block.witnesses);
        }
    }
    edges.sort_unstable();
    edges
}

fn numbers<T: std::str::FromStr>(text: Numbers<'_>) -> impl Iterator<Item = T> {
    str::from_utf8(text).unwrap_or_default().split(' ').filter_map(|word| word.parse().ok())
}

impl<'a> BlockTable<'a> {
    /// `None` for an entry that is out of place.
    fn add(&mut self, tag: u8, text: &'a [u8], place: &Place) -> Option<()> {
        let (mut list, end) = (numbers::<u32>(text), self.blocks.len() as u32);
        let at = |line| Place { line, ..place.clone() };
        match tag {
            DEFINITION => {
                let (symbol, place) = (list.next()?, at(list.next()?));
                self.functions.push(Function { symbol, place, blocks: end..end });
            }
            COUNTED | IMPLIED => {
                let edge = if tag == COUNTED { list.next() } else { None };
                self.blocks.push(Block { edge, witnesses: list.collect(), ..Block::default() });
                self.functions.last_mut()?.blocks.end += 1;
            }
            SUCCESSORS => self.blocks.last_mut()?.successors = list.collect(),
            REFERENCES => self.blocks.last_mut()?.references = list.collect(),
            BRANCH => {
                let branch = Branch { place: at(list.next()?), sites: list.collect(), word: None };
                self.blocks.last_mut()?.branch = Some(Box::new(branch));
            }
            WORD => self.blocks.last_mut()?.branch.as_mut()?.word = hex::decode(text).ok(),
            VARIABLE => self.variables.push(list.collect()),
            FILE => self
                .files
                .push(FileLines { path: OsStr::from_bytes(text).as_ref(), lines: Vec::new() }),
            LINE => self.files.last_mut()?.lines.push(text),
            _ => {}
        }
        Some(())
    }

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
            let blocks = own.into_iter().flat_map(|(_, text)| numbers(text).skip(1));
            witnessing_edges(&self.blocks, blocks.collect())
        };
        hunks.iter().map(edges).collect()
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
