//! The blocks of a whole process, joined by their branches and references.

use super::table::{self, Block, BlockTable, Function};
use crate::executor::{ChannelExecutor, Executor};
use memrezz_abi::sites::ModuleRange;
use std::collections::HashMap;

/// Blocks and edges have their numbers in the process.
#[derive(Default)]
pub struct Graph {
    pub blocks: Vec<Block>,
    /// An inline function comes once for each module that uses it, though the linker keeps only one.
    pub functions: Vec<Function>,
    /// By its symbol, the symbols that a variable points to.
    pub variables: HashMap<u32, Vec<u32>>,
}

impl Graph {
    /// It is empty for a target that memrezz-cc has not built.
    pub fn read(executor: &ChannelExecutor) -> Self {
        Self::of(&super::sections(executor), executor.hello().modules.as_slice())
    }

    pub fn of(sections: &[Vec<u8>], modules: &[ModuleRange]) -> Self {
        let tables = sections.iter().flat_map(|section| table::parse(section));
        let mut tables: HashMap<_, _> = tables.map(|table| (table.identity, table)).collect();
        let mut graph = Self::default();
        for module in modules {
            tables
                .remove(&module.identity)
                .into_iter()
                .for_each(|it| graph.add(it, module.first_edge));
        }
        graph
    }

    fn add(&mut self, table: BlockTable, first_edge: u32) {
        let (first, count) = (self.blocks.len() as u32, table.blocks.len() as u32);
        let placed =
            |blocks: &[u32]| blocks.iter().filter(|&&it| it < count).map(|it| first + it).collect();
        self.blocks.extend(table.blocks.into_iter().map(|block| Block {
            edge: block.edge.map(|edge| first_edge.saturating_add(edge)),
            witnesses: placed(&block.witnesses),
            successors: placed(&block.successors),
            ..block
        }));
        let functions = table.functions.into_iter().filter(|it| !it.blocks.is_empty());
        self.functions.extend(
            functions.map(|it| Function {
                blocks: first + it.blocks.start..first + it.blocks.end,
                ..it
            }),
        );
        for (&symbol, targets) in table.variables.iter().filter_map(|it| it.split_first()) {
            self.variables.entry(symbol).or_default().extend(targets);
        }
    }

    /// The edges of which one is taken whenever `block` runs. There are none if it never can.
    pub fn edges_of(&self, block: u32) -> Vec<u32> {
        match self.blocks[block as usize].edge {
            Some(edge) => vec![edge],
            None => table::witnessing_edges(&self.blocks, vec![block]),
        }
    }

    /// The successors of `block` that could run, and have not.
    pub fn untaken(&self, block: u32, is_taken: impl Fn(u32) -> bool) -> impl Iterator<Item = u32> {
        self.blocks[block as usize].successors.iter().copied().filter(move |&next| {
            let edges = self.edges_of(next);
            !edges.is_empty() && !edges.into_iter().any(&is_taken)
        })
    }

    /// Each comparison's site, with the block whose branch it decides.
    pub fn sites(&self) -> impl Iterator<Item = (u32, u32)> {
        let branches = self
            .blocks
            .iter()
            .zip(0..)
            .filter_map(|(it, block)| Some((it.branch.as_ref()?, block)));
        branches.flat_map(|(branch, block)| branch.sites.iter().map(move |&site| (site, block)))
    }
}
