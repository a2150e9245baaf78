//! The table from a module's lines to its edges, in the format of [`memrezz_abi::lines`].

use crate::shim::{self, SourceFile};
use crate::table::Table;
use inkwell::basic_block::BasicBlock;
use inkwell::module::Module;
use memrezz_abi::lines::{COUNTED, IMPLIED, LINE, SECTION};
use memrezz_abi::sites::FILE;
use memrezz_static_filter::ir;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;

#[derive(Default)]
pub struct LineTable {
    table: Table,
    blocks: usize,
    /// The blocks of each line.
    lines: FxHashMap<SourceFile, BTreeMap<u32, Vec<usize>>>,
}

impl LineTable {
    pub fn blocks(&self) -> usize {
        self.blocks
    }

    pub fn add_counted(&mut self, block: BasicBlock, edge: u32) {
        self.table.add_numbers(COUNTED, [edge as usize]);
        self.add_lines(block);
    }

    pub fn add_implied(&mut self, block: BasicBlock, witnesses: impl Iterator<Item = usize>) {
        self.table.add_numbers(IMPLIED, witnesses);
        self.add_lines(block);
    }

    fn add_lines(&mut self, block: BasicBlock) {
        for (file, line) in ir::instructions_of(block).flat_map(shim::source_lines) {
            let blocks = self.lines.entry(file).or_default().entry(line).or_default();
            blocks.extend((blocks.last() != Some(&self.blocks)).then_some(self.blocks));
        }
        self.blocks += 1;
    }

    pub fn write(mut self, module: &Module, identity: u64) {
        // Sorted, so that a build can be repeated.
        let mut files: Vec<_> =
            self.lines.into_iter().map(|(file, it)| (file.path(), it)).collect();
        files.sort();
        for (path, lines) in &files {
            self.table.add(FILE, path);
            for (&line, blocks) in lines {
                self.table
                    .add_numbers(LINE, [line as usize].into_iter().chain(blocks.iter().copied()));
            }
        }
        if !files.is_empty() {
            self.table.write(module, SECTION, identity);
        }
    }
}
