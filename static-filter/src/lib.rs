//! Decides, for each memory access of a function, whether to check it and whether to log it.
//!
//! The two verdicts are separate. A constant offset into a global is too dull to log, yet may be
//! out of bounds; a byte that indexes a table of 256 needs no check, yet is worth logging.
//! Nothing here changes the IR.

mod access;
mod address;
mod bounds;
mod exposure;
mod facts;
pub mod flow;
mod groups;
pub mod ir;
mod lifetimes;
mod origins;
mod poison;
mod size;
pub mod tables;
mod vectors;
mod verdict;

pub use access::{Access, Transfer};
pub use address::{Address, Base};
pub use exposure::SafeUses;
pub use groups::{Group, Member};
pub use lifetimes::Marker;
pub use size::{Lanes, Places, Size};
pub use verdict::{Check, Log, Verdict};

use flow::Flow;
use inkwell::targets::TargetData;
use inkwell::values::FunctionValue;
use ir::Value;
use rustc_hash::FxHashSet;

#[derive(Clone, Copy)]
pub struct Options {
    /// Skip the accesses that MemFuzz's filter finds dull.
    pub filters_logs: bool,
    /// Log one of a block's accesses at constant offsets from the same pointer. That loses nothing
    /// when features are places within objects, but would lose raw addresses.
    pub merges_logs: bool,
    /// Drop repeated checks, merge neighbours and hoist out of loops. All three rely on redzones
    /// being long, which memory that a program poisons by itself need not be.
    pub merges_checks: bool,
    /// The code may meet memory that the program has poisoned, which can be any word of an object.
    pub meets_poison: bool,
}

pub struct Plan<'ctx> {
    /// In the order of the function's instructions.
    pub verdicts: Vec<Verdict<'ctx>>,
    /// The inline checks, in the order of their places within each block.
    pub groups: Vec<Group<'ctx>>,
    /// The stack slots and by-value arguments that some access may miss, and so need redzones.
    pub exposed: Vec<Value<'ctx>>,
    pub markers: Vec<Marker<'ctx>>,
    /// Whether each marker surely stands for the scope of one slot.
    pub has_clear_scopes: bool,
}

impl<'ctx> Plan<'ctx> {
    /// The verdicts of each instruction. A copy has two.
    pub fn by_instruction(&self) -> impl DoubleEndedIterator<Item = &[Verdict<'ctx>]> {
        self.verdicts.chunk_by(|a, b| a.access.instruction == b.access.instruction)
    }
}

pub fn plan<'ctx>(
    function: FunctionValue<'ctx>,
    layout: &TargetData,
    options: Options,
) -> Plan<'ctx> {
    let flow = Flow::new(function);
    let accesses = access::find(function, layout);
    let scopes = lifetimes::Scopes::new(&flow);
    let mut origins = origins::Origins::new(layout);
    let (mut logged, mut block) = (FxHashSet::default(), None);
    let mut verdicts: Vec<_> = accesses
        .into_iter()
        .map(|access| {
            let address = address::Address::of(access.pointer, layout);
            let is_in_bounds = bounds::contains(&access, &address, &mut origins, |slot| {
                scopes.is_open(slot, access.instruction)
                    && !(options.meets_poison && poison::may_reach(slot))
            });
            let check = match access.size {
                _ if is_in_bounds => Check::InBounds,
                // An inline check looks only at the ends of so short an access.
                Size::Fixed(17..) if options.meets_poison => Check::Call,
                Size::Fixed(..=groups::LONGEST_ACCESS) => Check::Inline,
                _ => Check::Call,
            };
            if block.replace(access.instruction.block()) != Some(access.instruction.block()) {
                logged.clear();
            }
            let may_skip = options.filters_logs && matches!(access.size, Size::Fixed(_));
            let log = if may_skip && origins.constant_places(access.pointer).is_some() {
                Log::ConstantOffset
            } else if may_skip
                && options.merges_logs
                && !logged.insert((address.base, access.is_store))
            {
                Log::Repeated
            } else {
                Log::Needed(origins.only_object(access.pointer))
            };
            Verdict { access, check, log }
        })
        .collect();
    let groups = groups::form(&flow, &mut verdicts, layout, options.merges_checks);
    let exposed = SafeUses::of(&verdicts).exposed_slots(function);
    Plan { verdicts, groups, exposed, has_clear_scopes: scopes.are_clear, markers: scopes.markers }
}

#[cfg(test)]
mod tests;
