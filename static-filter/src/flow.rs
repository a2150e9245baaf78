//! A function's control-flow graph.

use crate::ir;
use inkwell::basic_block::BasicBlock;
use inkwell::values::FunctionValue;
use petgraph::Direction::{Incoming, Outgoing};
use petgraph::algo::dominators::{Dominators, simple_fast};
use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::{DfsPostOrder, Reversed, Walker};
use rustc_hash::{FxHashMap, FxHashSet};

/// Blocks are numbered in reverse post-order, so an edge to a number no higher closes a loop.
/// Blocks that cannot be reached are left out.
pub struct Flow<'ctx> {
    pub blocks: Vec<BasicBlock<'ctx>>,
    numbers: FxHashMap<BasicBlock<'ctx>, usize>,
    /// Has one more node, which follows every block that leaves the function.
    graph: DiGraph<(), ()>,
}

fn graph_of<'ctx>(
    blocks: &[BasicBlock<'ctx>],
) -> (DiGraph<(), ()>, FxHashMap<BasicBlock<'ctx>, usize>) {
    let numbers: FxHashMap<_, _> = blocks.iter().copied().zip(0..).collect();
    let edges = blocks.iter().zip(0..).flat_map(|(&block, from)| {
        let mut targets: Vec<_> =
            ir::successors_of(block).map(|next| numbers[&next] as u32).collect();
        if targets.is_empty() {
            targets.push(blocks.len() as u32);
        }
        targets.into_iter().map(move |to| (from, to))
    });
    let mut graph = DiGraph::from_edges(edges);
    if graph.node_count() == blocks.len() {
        graph.add_node(());
    }
    (graph, numbers)
}

impl<'ctx> Flow<'ctx> {
    pub fn new(function: FunctionValue<'ctx>) -> Self {
        let all = function.get_basic_blocks();
        let graph = graph_of(&all).0;
        let post_order = DfsPostOrder::new(&graph, NodeIndex::new(0)).iter(&graph);
        let mut blocks: Vec<_> =
            post_order.filter_map(|node| all.get(node.index()).copied()).collect();
        blocks.reverse();
        let (graph, numbers) = graph_of(&blocks);
        Self { blocks, numbers, graph }
    }

    pub fn number(&self, block: BasicBlock<'ctx>) -> Option<usize> {
        self.numbers.get(&block).copied()
    }

    pub fn predecessors(&self, block: usize) -> impl Iterator<Item = usize> {
        self.graph.neighbors_directed(NodeIndex::new(block), Incoming).map(NodeIndex::index)
    }

    pub fn successors(&self, block: usize) -> impl Iterator<Item = usize> {
        self.graph
            .neighbors_directed(NodeIndex::new(block), Outgoing)
            .map(NodeIndex::index)
            .filter(|&next| next < self.blocks.len())
    }

    /// The blocks of the loop that `header` heads, if there is one, it has no other way in, and all
    /// its blocks are `acceptable`.
    pub fn loop_of(
        &self,
        header: usize,
        acceptable: impl Fn(usize) -> bool,
    ) -> Option<FxHashSet<usize>> {
        let mut pending: Vec<_> =
            self.predecessors(header).filter(|&latch| latch >= header).collect();
        let mut body = FxHashSet::from_iter([header]);
        (!pending.is_empty() && acceptable(header)).then_some(())?;
        while let Some(block) = pending.pop() {
            if body.insert(block) {
                (block > header && acceptable(block)).then_some(())?;
                pending.extend(self.predecessors(block));
            }
        }
        Some(body)
    }

    /// For each block, `None` if it needs a counter. Any other either leads only to blocks that it
    /// dominates, or is the only way on from all the blocks before it; those tell whether it ran.
    pub fn witnesses(&self) -> Vec<Option<Vec<usize>>> {
        let before = simple_fast(&self.graph, NodeIndex::new(0));
        let after = simple_fast(Reversed(&self.graph), NodeIndex::new(self.blocks.len()));
        let is_parent = |tree: &Dominators<NodeIndex>, parent: usize, child: usize| {
            tree.immediate_dominator(NodeIndex::new(child)) == Some(NodeIndex::new(parent))
        };
        let witnesses = |block: usize| {
            let leads = self.successors(block).count() > 0
                && self.successors(block).all(|next| is_parent(&before, block, next));
            let joins = self.predecessors(block).count() > 1
                && self.predecessors(block).all(|last| is_parent(&after, block, last));
            let next = self.successors(block).filter(|_| leads);
            let last = self.predecessors(block).filter(|_| joins);
            (block > 0 && (leads || joins)).then(|| next.chain(last).collect())
        };
        (0..self.blocks.len()).map(witnesses).collect()
    }
}
