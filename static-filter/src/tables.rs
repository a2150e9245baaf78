//! Finds the loads that step an automaton.
//!
//! A generated lexer, parser or interpreter keeps its control flow in constant tables, where edges
//! see nothing. What sets those apart from other tables is that a loaded value becomes a later index.

use crate::address::Address;
use crate::ir::{self, Opcode, Value};
use inkwell::targets::TargetData;
use inkwell::values::FunctionValue;
use rustc_hash::{FxHashMap, FxHashSet};

const FEWEST_ELEMENTS: u64 = 8;
const MOST_ELEMENTS: u64 = 1 << 14;
const MOST_VALUES: u64 = 1 << 12;
/// A search that meets more values than this gives up.
const LONGEST_SEARCH: usize = 256;

pub struct TableLoad<'ctx> {
    pub load: Value<'ctx>,
    pub table: Value<'ctx>,
    /// What tells this load's element from others, modulo `elements`. In a table of transitions it
    /// is the loaded value, since thousands of elements lead to the same few states.
    pub element: Value<'ctx>,
    /// A power of two.
    pub elements: u64,
}

/// A load of an integer from a constant table.
struct Lookup<'ctx> {
    address: Address<'ctx>,
    len: u64,
}

impl<'ctx> Lookup<'ctx> {
    fn of(load: Value<'ctx>, layout: &TargetData) -> Option<Self> {
        (load.opcode()? == Opcode::LLVMLoad && load.ty().bits()? <= 64).then_some(())?;
        let address = Address::of(load.operand(0), layout);
        let stride = address.base.indexes.iter().map(|&(_, stride)| stride).min()?;
        let table = Some(address.base.root).filter(|root| root.is_constant_variable())?;
        let len = table.object_size(layout)?.checked_div(stride)?;
        let classifies_bytes = address.base.indexes.len() == 1 && matches!(len, 256 | 257);
        (len >= FEWEST_ELEMENTS && !classifies_bytes).then_some(Self { address, len })
    }
}

/// In the order of the function's instructions.
pub fn find<'ctx>(function: FunctionValue<'ctx>, layout: &TargetData) -> Vec<TableLoad<'ctx>> {
    let lookups: Vec<_> =
        ir::instructions(function).filter_map(|it| Some((it, Lookup::of(it, layout)?))).collect();
    if lookups.is_empty() {
        return Vec::new();
    }
    let flow = ValueFlow::new(function, &lookups, layout);
    let mut transitions = FxHashSet::default();
    let steps: Vec<_> = lookups
        .iter()
        .filter(|(load, lookup)| flow.reaches_index(*load, lookup, &mut transitions))
        .collect();
    let describe = |(load, Lookup { address, len }): &(Value<'ctx>, Lookup<'ctx>)| {
        let (load, table) = (*load, address.base.root);
        let (element, elements) = match address.base.indexes[..] {
            [(index, _)] if !transitions.contains(&table) => (index, MOST_ELEMENTS),
            _ => (load, MOST_VALUES.min(1 << load.ty().bits().unwrap_or(0).min(16))),
        };
        TableLoad { load, table, element, elements: elements.min(len.next_power_of_two()) }
    };
    steps.into_iter().map(describe).collect()
}

/// A variable, or a field of any structure.
type Place<'ctx> = (Option<Value<'ctx>>, i64);

/// Where a function's integers go, through arithmetic and through memory.
struct ValueFlow<'a, 'ctx> {
    layout: &'a TargetData,
    /// The tables that each value is an index into.
    indexed: FxHashMap<Value<'ctx>, Vec<Value<'ctx>>>,
    loads: FxHashMap<Place<'ctx>, Vec<Value<'ctx>>>,
}

impl<'a, 'ctx> ValueFlow<'a, 'ctx> {
    fn new(
        function: FunctionValue<'ctx>,
        lookups: &[(Value<'ctx>, Lookup<'ctx>)],
        layout: &'a TargetData,
    ) -> Self {
        let mut flow = Self { layout, indexed: FxHashMap::default(), loads: FxHashMap::default() };
        for (_, Lookup { address, .. }) in lookups {
            for (index, _) in &address.base.indexes {
                flow.indexed.entry(*index).or_default().push(address.base.root);
            }
        }
        for load in ir::instructions(function).filter(|it| it.opcode() == Some(Opcode::LLVMLoad)) {
            if let (Some(place), Some(_)) = (flow.place(load.operand(0)), load.ty().bits()) {
                flow.loads.entry(place).or_default().push(load);
            }
        }
        flow
    }

    fn place(&self, pointer: Value<'ctx>) -> Option<Place<'ctx>> {
        let Address { base, offset } = Address::of(pointer, self.layout);
        let is_variable = base.root.object_size(self.layout).is_some();
        base.indexes.is_empty().then_some((is_variable.then_some(base.root), offset))
    }

    /// Adds to `transitions` the tables whose index is the sum of this value and another.
    fn reaches_index(
        &self,
        load: Value<'ctx>,
        lookup: &Lookup<'ctx>,
        transitions: &mut FxHashSet<Value<'ctx>>,
    ) -> bool {
        let (mut pending, mut met, mut reaches) =
            (vec![(load, false)], FxHashSet::default(), false);
        while let Some((value, is_sum)) = pending.pop().filter(|_| met.len() < LONGEST_SEARCH) {
            if !met.insert((value, is_sum)) {
                continue;
            }
            if let Some(tables) = self.indexed.get(&value) {
                reaches = true;
                transitions.extend(tables.iter().filter(|_| is_sum));
            }
            for user in value.users() {
                use Opcode::*;
                let has_constant = || user.operands().any(Value::is_constant);
                // Checksums and ciphers also feed their tables, but through masks and `xor`.
                match user.opcode() {
                    Some(LLVMZExt | LLVMSExt | LLVMTrunc | LLVMFreeze | LLVMPHI | LLVMSelect) => {
                        pending.push((user, is_sum));
                    }
                    Some(LLVMMul | LLVMShl) if has_constant() => pending.push((user, is_sum)),
                    Some(LLVMAdd | LLVMSub) => pending.push((user, is_sum || !has_constant())),
                    Some(LLVMOr) if user.is_disjoint() => {
                        pending.push((user, is_sum || !has_constant()));
                    }
                    Some(LLVMStore) => {
                        let loads = self.place(user.operand(1)).and_then(|it| self.loads.get(&it));
                        pending.extend(loads.into_iter().flatten().map(|&load| (load, is_sum)));
                    }
                    // A function for one step gets its result back as its next argument.
                    Some(LLVMRet) => reaches |= lookup.address.base.indexes.len() > 1,
                    _ => {}
                }
            }
        }
        reaches
    }
}
