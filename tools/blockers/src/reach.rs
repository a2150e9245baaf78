//! What lies behind each branch that was never taken, and what lies behind none.

use anyhow::Result;
use memrezz_abi::blocks::symbol;
use memrezz_target::blocks::{Function, Graph};
use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap, HashSet};
use std::slice;

/// What runs without being called, or outside a run.
const ROOTS: [&str; 7] = [
    "main",
    "LLVMFuzzerTestOneInput",
    "LLVMFuzzerInitialize",
    "LLVMFuzzerCustomMutator",
    "LLVMFuzzerCustomCrossOver",
    "llvm.global_ctors",
    "llvm.global_dtors",
];

pub struct Reach<'a> {
    graph: &'a Graph,
    /// By symbol. Of several copies, the one that has run.
    functions: HashMap<u32, &'a Function>,
    has_run: Vec<bool>,
    /// The blocks that have run, or that count for a branch which has been ranked.
    is_claimed: Vec<bool>,
    /// A table of functions that is in use lies behind no one branch.
    used_variables: HashSet<u32>,
    /// For each branch that has gone only some ways: its block, and the others.
    open: Vec<(u32, Vec<u32>)>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Node {
    Block(u32),
    /// A function or a variable.
    Symbol(u32),
}

/// For unreached code: the fewest further branches between it and any that was never taken.
type Depths = HashMap<Node, u32>;

pub struct Blocked<'a> {
    pub block: u32,
    pub blocks: usize,
    /// The largest first.
    pub functions: Vec<&'a Function>,
}

impl<'a> Reach<'a> {
    pub fn new(graph: &'a Graph, is_taken: impl Fn(u32) -> bool) -> Self {
        let numbers = 0..graph.blocks.len() as u32;
        let has_run: Vec<_> =
            numbers.clone().map(|it| graph.edges_of(it).into_iter().any(&is_taken)).collect();
        let mut functions = HashMap::new();
        for function in &graph.functions {
            if has_run[function.blocks.start as usize] || !functions.contains_key(&function.symbol)
            {
                functions.insert(function.symbol, function);
            }
        }
        let reached =
            numbers.filter(|&it| has_run[it as usize]).map(|it| (it, &graph.blocks[it as usize]));
        let references = reached.clone().flat_map(|(_, block)| block.references.iter().copied());
        let branches = reached.filter(|(_, it)| {
            it.branch.is_some() && it.successors.iter().any(|&it| has_run[it as usize])
        });
        let open =
            branches.map(|(number, _)| (number, Vec::from_iter(graph.untaken(number, &is_taken))));
        Self {
            graph,
            functions,
            used_variables: references.filter(|it| graph.variables.contains_key(it)).collect(),
            open: open.filter(|(_, untaken)| !untaken.is_empty()).collect(),
            is_claimed: has_run.clone(),
            has_run,
        }
    }

    /// Those to which nothing leads from the program's entry points, the largest first.
    pub fn unreachable_functions(&self) -> Vec<&'a Function> {
        let running = self.functions.values().filter(|it| self.has_run[it.blocks.start as usize]);
        let mut pending: Vec<_> = running
            .map(|it| it.symbol)
            .chain(ROOTS.map(|name| symbol(name.as_bytes(), None)))
            .collect();
        let mut seen = HashSet::new();
        while let Some(symbol) = pending.pop() {
            if seen.insert(symbol) {
                let blocks =
                    self.functions.get(&symbol).into_iter().flat_map(|it| it.blocks.clone());
                pending.extend(blocks.flat_map(|it| &self.graph.blocks[it as usize].references));
                pending.extend(self.graph.variables.get(&symbol).into_iter().flatten());
            }
        }
        let (reachable, others): (Vec<_>, Vec<_>) =
            self.functions.values().copied().partition(|it| seen.contains(&it.symbol));
        // A function that every caller has inlined may still have a body of its own.
        let places = |function: &Function| {
            let branches = function
                .blocks
                .clone()
                .filter_map(|it| self.graph.blocks[it as usize].branch.as_ref());
            Vec::from_iter(branches.map(|it| &it.place).filter(|it| it.line > 0))
        };
        let reachable: HashSet<_> = reachable.into_iter().flat_map(places).collect();
        let is_inlined = |function: &Function| {
            let own = places(function)
                .into_iter()
                .filter(|it| function.place.function.contains(&*it.function));
            own.into_iter().any(|it| reachable.contains(it))
        };
        largest_first(others.into_iter().filter(|it| !is_inlined(it)).collect())
    }

    /// Code that several branches lead to counts for the first alone. Each line comes once.
    ///
    /// A fuzzer goes on from a branch that inputs affect. A setting leaves the next settings as they are,
    /// so it counts only for code to which no other branch is nearer.
    pub fn rank(
        &mut self,
        count: usize,
        mut is_setting: impl FnMut(u32) -> Result<bool>,
    ) -> Result<Vec<Blocked<'a>>> {
        let depths = self.depths();
        let sizes = self
            .open
            .iter()
            .enumerate()
            .map(|(index, (_, starts))| (self.behind(starts, None).0.len(), Reverse(index)));
        let (mut queue, mut ranked) = (BinaryHeap::from_iter(sizes), Vec::<Blocked>::new());
        let place =
            |block: u32| self.graph.blocks[block as usize].branch.as_ref().map(|it| &it.place);
        while ranked.len() < count
            && let Some((earlier_size @ 1.., Reverse(index))) = queue.pop()
        {
            let (block, ref starts) = self.open[index];
            let (mut blocks, mut functions) = self.behind(starts, None);
            // Asking takes runs, so it waits until the branch is about to be ranked.
            if blocks.len() >= earlier_size && is_setting(block)? {
                (blocks, functions) = self.behind(starts, Some(&depths));
            }
            if blocks.len() < earlier_size {
                queue.push((blocks.len(), Reverse(index)));
                continue;
            }
            blocks.iter().for_each(|&it| self.is_claimed[it as usize] = true);
            let has_line = place(block).is_some_and(|it| it.line > 0);
            match ranked.iter_mut().find(|it| has_line && place(it.block) == place(block)) {
                Some(copy) => copy.blocks += blocks.len(),
                None => ranked.push(Blocked {
                    block,
                    blocks: blocks.len(),
                    functions: largest_first(functions),
                }),
            }
        }
        ranked.sort_by_key(|it| Reverse(it.blocks));
        Ok(ranked)
    }

    /// The unclaimed blocks and functions that these blocks lead to, within these depths.
    fn behind(&self, starts: &[u32], within: Option<&Depths>) -> (Vec<u32>, Vec<&'a Function>) {
        let mut pending = Vec::from_iter(starts.iter().map(|&it| (Node::Block(it), 0)));
        let (mut seen, mut blocks, mut functions) = (HashSet::new(), Vec::new(), Vec::new());
        while let Some((node, depth)) = pending.pop() {
            if self.is_spent(node)
                || within.is_some_and(|it| it[&node] < depth)
                || !seen.insert(node)
            {
                continue;
            }
            match node {
                Node::Block(number) => blocks.push(number),
                Node::Symbol(symbol) => functions.extend(self.functions.get(&symbol)),
            }
            pending.extend(self.steps_from(node, depth));
        }
        (blocks, functions)
    }

    fn depths(&self) -> Depths {
        let starts = self.open.iter().flat_map(|(_, untaken)| untaken);
        let mut nearest = BinaryHeap::from_iter(starts.map(|&it| (Reverse(0), Node::Block(it))));
        let mut depths = Depths::new();
        while let Some((Reverse(depth), node)) = nearest.pop() {
            if !self.is_spent(node) && !depths.contains_key(&node) {
                depths.insert(node, depth);
                nearest
                    .extend(self.steps_from(node, depth).map(|(it, depth)| (Reverse(depth), it)));
            }
        }
        depths
    }

    fn is_spent(&self, node: Node) -> bool {
        let is_claimed = |block: u32| self.is_claimed[block as usize];
        match node {
            Node::Block(number) => is_claimed(number),
            Node::Symbol(symbol) => {
                self.used_variables.contains(&symbol)
                    || self.functions.get(&symbol).is_some_and(|it| is_claimed(it.blocks.start))
            }
        }
    }

    /// What `node` leads to, each with its depth by that way.
    fn steps_from(&self, node: Node, depth: u32) -> impl Iterator<Item = (Node, u32)> {
        let (blocks, symbols, is_branch): (&[u32], &[u32], _) = match node {
            Node::Block(number) => {
                let block = &self.graph.blocks[number as usize];
                (&block.successors, &block.references, block.branch.is_some())
            }
            Node::Symbol(symbol) => (
                self.functions.get(&symbol).map_or(&[], |it| slice::from_ref(&it.blocks.start)),
                self.graph.variables.get(&symbol).map_or(&[], Vec::as_slice),
                false,
            ),
        };
        let blocks = blocks.iter().map(move |&it| (Node::Block(it), depth + u32::from(is_branch)));
        blocks.chain(symbols.iter().map(move |&it| (Node::Symbol(it), depth)))
    }
}

fn largest_first(mut functions: Vec<&Function>) -> Vec<&Function> {
    functions.sort_by_key(|it| (Reverse(it.blocks.len()), it.blocks.start));
    functions
}
