//! The table of a module's blocks, in the format of [`memrezz_abi::blocks`].

use crate::shim::{self, SourceFile};
use crate::table::Table;
use crate::{comparison_sites, comparisons};
use inkwell::basic_block::BasicBlock;
use inkwell::module::Module;
use inkwell::values::FunctionValue;
use memrezz_abi::blocks::*;
use memrezz_abi::sites::{FILE, FUNCTION};
use memrezz_static_filter::flow::Flow;
use memrezz_static_filter::ir::{self, Opcode, Value};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::{BTreeMap, BTreeSet};

pub struct BlockTable {
    table: Table,
    /// That of the variables, which follows it.
    variables: Table,
    module_name: Vec<u8>,
    blocks: usize,
    first_of_function: usize,
    source: Vec<u8>,
    function: Vec<u8>,
    /// The blocks of each line.
    lines: FxHashMap<SourceFile, BTreeMap<u32, Vec<usize>>>,
}

impl BlockTable {
    /// Before the pass has added variables of its own.
    pub fn new(module: &Module) -> Self {
        let (table, variables, source, function, lines) = Default::default();
        let module_name = module.get_source_file_name().to_bytes().to_vec();
        let mut own = Self {
            table,
            variables,
            module_name,
            blocks: 0,
            first_of_function: 0,
            source,
            function,
            lines,
        };
        for variable in module.get_globals().map(Value::of).chain(shim::aliases(module)) {
            let (symbol, targets) = (own.symbol(variable), own.references(variable.operands()));
            if !targets.is_empty() {
                own.variables.add_numbers(VARIABLE, [symbol].into_iter().chain(targets));
            }
        }
        own
    }

    pub fn begin_function(&mut self, function: FunctionValue) {
        let place = ir::instructions(function).find_map(|it| shim::source_lines(it).last());
        let (file, line) =
            place.map_or((self.module_name.clone(), 0), |(file, line)| (file.path(), line));
        self.move_to(file, shim::demangle(function.get_name().to_bytes()));
        self.table.add_numbers(DEFINITION, [self.symbol(Value::of(function)), line as usize]);
        self.first_of_function = self.blocks;
    }

    pub fn add_counted(&mut self, block: BasicBlock, edge: u32, flow: &Flow) {
        self.table.add_numbers(COUNTED, [edge as usize]);
        self.describe(block, flow);
    }

    /// The witnesses have their numbers in the function.
    pub fn add_implied(&mut self, block: BasicBlock, witnesses: &[usize], flow: &Flow) {
        self.table.add_numbers(IMPLIED, witnesses.iter().map(|it| self.first_of_function + it));
        self.describe(block, flow);
    }

    fn describe(&mut self, block: BasicBlock, flow: &Flow) {
        let end = Value::of(block.get_terminator().expect("a block has an end"));
        let most = if end.opcode() == Some(Opcode::LLVMInvoke) { 1 } else { usize::MAX };
        let successors = ir::successors_of(block).take(most).filter_map(|next| flow.number(next));
        let successors: BTreeSet<_> = successors.map(|it| self.first_of_function + it).collect();
        let is_branch = successors.len() > 1;
        let references = self.references(ir::instructions_of(block).flat_map(Value::operands));
        for (tag, numbers) in [(SUCCESSORS, successors), (REFERENCES, references)] {
            if !numbers.is_empty() {
                self.table.add_numbers(tag, numbers);
            }
        }
        if is_branch {
            self.describe_branch(end);
        }
        for (file, line) in ir::instructions_of(block).flat_map(shim::source_lines) {
            let blocks = self.lines.entry(file).or_default().entry(line).or_default();
            blocks.extend((blocks.last() != Some(&self.blocks)).then_some(self.blocks));
        }
        self.blocks += 1;
    }

    fn describe_branch(&mut self, end: Value) {
        let deciding = comparison_sites::deciding(end);
        let located = deciding.iter().copied().find(|it| it.line() > 0).unwrap_or(end);
        let location = shim::source_location(located);
        self.move_to(location.file, shim::demangle(&location.function));
        let sites = deciding.iter().map(|&it| comparison_sites::of(it) as usize);
        self.table.add_numbers(BRANCH, [location.line as usize].into_iter().chain(sites));
        if let Some(word) = deciding.into_iter().find_map(comparisons::word) {
            self.table.add(WORD, hex::encode(word).as_bytes());
        }
    }

    fn move_to(&mut self, source: Vec<u8>, function: Vec<u8>) {
        for (tag, last, next) in
            [(SOURCE, &mut self.source, source), (FUNCTION, &mut self.function, function)]
        {
            if *last != next {
                self.table.add(tag, &next);
                *last = next;
            }
        }
    }

    fn symbol(&self, global: Value) -> usize {
        symbol(global.name(), global.is_local().then_some(&self.module_name)) as usize
    }

    /// The globals among these values and in their constants, if they may lead to code.
    fn references<'ctx>(&self, values: impl Iterator<Item = Value<'ctx>>) -> BTreeSet<usize> {
        let mut pending: Vec<_> = values.filter(|it| it.is_constant()).collect();
        let (mut seen, mut symbols) = (FxHashSet::default(), BTreeSet::new());
        while let Some(constant) = pending.pop() {
            if !constant.is_global() {
                pending
                    .extend(constant.operands().filter(|&it| it.is_constant() && seen.insert(it)));
            } else if constant.initial_bytes().is_none() && !constant.name().starts_with(b"llvm.") {
                symbols.insert(self.symbol(constant));
            }
        }
        symbols
    }

    pub fn write(mut self, module: &Module, identity: u64) {
        self.table.append(self.variables);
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
        self.table.write(module, SECTION, identity);
    }
}
