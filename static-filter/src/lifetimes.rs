//! Where each stack slot may be out of scope.

use crate::flow::Flow;
use crate::ir::{self, Opcode, Value};
use fixedbitset::FixedBitSet;
use rustc_hash::FxHashMap;

/// A call of `llvm.lifetime.start` or `llvm.lifetime.end`.
#[derive(Clone, Copy)]
pub struct Marker<'ctx> {
    pub call: Value<'ctx>,
    pub slot: Value<'ctx>,
    pub is_end: bool,
    /// For an end: the function returns from here before anything could use the slot.
    pub is_final: bool,
}

impl<'ctx> Marker<'ctx> {
    fn of(call: Value<'ctx>) -> Option<Self> {
        let kind = call.callee_name().strip_prefix(b"llvm.lifetime.")?;
        Some(Self {
            call,
            slot: call.arguments().next_back()?,
            is_end: kind.starts_with(b"end"),
            is_final: false,
        })
    }

    fn leads_to_return(&self) -> bool {
        const FARTHEST: usize = 256;
        let following = std::iter::successors(Some(self.call), |&instruction| {
            let block = instruction.block()?;
            instruction.next().or_else(|| {
                let next = ir::successors_of(block)
                    .next()
                    .filter(|_| ir::successors_of(block).count() == 1)?;
                ir::instructions_of(next).next()
            })
        });
        let is_idle = |instruction: &Value| match instruction.opcode() {
            _ if instruction.metadata("nosanitize").is_some() && !instruction.is_call() => true,
            // Unoptimised code loads its result from a slot.
            Some(Opcode::LLVMLoad) => {
                instruction.operand(0).is_static_slot() && instruction.operand(0) != self.slot
            }
            Some(Opcode::LLVMStore | Opcode::LLVMRet | Opcode::LLVMResume) => false,
            _ => {
                !instruction.synchronizes()
                    && (!instruction.is_call() || Marker::of(*instruction).is_some())
            }
        };
        following.take(FARTHEST).find(|it| !is_idle(it)).is_some_and(Value::leaves_function)
    }
}

#[derive(Default)]
pub struct Scopes<'ctx> {
    pub markers: Vec<Marker<'ctx>>,
    pub are_clear: bool,
    slots: FxHashMap<Value<'ctx>, usize>,
    /// For each instruction at which some slot may be closed, an index into `closed`.
    states: FxHashMap<Value<'ctx>, usize>,
    closed: Vec<FixedBitSet>,
}

impl<'ctx> Scopes<'ctx> {
    pub fn new(flow: &Flow<'ctx>) -> Self {
        let function = flow.blocks[0].get_parent().into_iter();
        let found = function.flat_map(ir::instructions).filter_map(Marker::of);
        let markers: Vec<_> = found
            .map(|marker| Marker { is_final: marker.is_end && marker.leads_to_return(), ..marker })
            .collect();
        // `longjmp` can come back into a scope that has ended.
        let mut reachable = flow.blocks.iter().flat_map(|&block| ir::instructions_of(block));
        let are_clear = markers.iter().all(|marker| marker.slot.allocated_type().is_some())
            && !reachable.any(|call| call.has_attribute("returns_twice"));
        let mut scopes = Self { markers, are_clear, ..Self::default() };
        if are_clear && !scopes.markers.is_empty() {
            scopes.find_closed(flow);
        }
        scopes
    }

    fn find_closed(&mut self, flow: &Flow<'ctx>) {
        let mut by_block = vec![Vec::new(); flow.blocks.len()];
        for marker in &self.markers {
            let count = self.slots.len();
            let slot = *self.slots.entry(marker.slot).or_insert(count);
            if let Some(block) = marker.call.block().and_then(|block| flow.number(block)) {
                by_block[block].push((slot, marker.is_end));
            }
        }
        let mut at_start = vec![FixedBitSet::with_capacity(self.slots.len()); flow.blocks.len()];
        let mut has_changed = true;
        while std::mem::take(&mut has_changed) {
            for (block, markers) in by_block.iter().enumerate() {
                let mut closed = at_start[block].clone();
                markers.iter().for_each(|&(slot, is_end)| closed.set(slot, is_end));
                for next in flow.successors(block) {
                    has_changed |= next <= block && !closed.is_subset(&at_start[next]);
                    at_start[next].union_with(&closed);
                }
            }
        }
        for (&block, closed) in flow.blocks.iter().zip(at_start) {
            self.closed.push(closed);
            for instruction in ir::instructions_of(block) {
                let last = self.closed.len() - 1;
                if let Some(marker) = Marker::of(instruction) {
                    self.closed.push(self.closed[last].clone());
                    self.closed[last + 1].set(self.slots[&marker.slot], marker.is_end);
                } else if !self.closed[last].is_clear() {
                    self.states.insert(instruction, last);
                }
            }
        }
    }

    /// Whether `object` is in scope on every path to `instruction`.
    pub fn is_open(&self, object: Value<'ctx>, instruction: Value<'ctx>) -> bool {
        self.slots
            .get(&object)
            .zip(self.states.get(&instruction))
            .is_none_or(|(&slot, &state)| !self.closed[state][slot])
    }
}
