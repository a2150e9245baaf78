//! The calls that tell the runtime what a function decides, and which of its variables are fresh.
//! A run with the check `uninit` compares the first under two fillings of the second.

use crate::comparisons;
use crate::copies::Placement;
use crate::emit::{Built, Emitter};
use crate::operands::is_counter;
use inkwell::values::{FunctionValue, IntValue};
use memrezz_abi::comparison::shape::*;
use memrezz_abi::deep::Decision;
use memrezz_abi::symbols;
use memrezz_static_filter::ir::{self, Opcode, Value};
use memrezz_static_filter::{Plan, Size};
use rustc_hash::{FxHashMap, FxHashSet};

/// Their first argument is output, and the runtime has no stand-in that would see it.
const OUTPUTS: [&[u8]; 9] = [
    b"putchar",
    b"putc",
    b"fputc",
    b"putchar_unlocked",
    b"putc_unlocked",
    b"fputc_unlocked",
    b"exit",
    b"_exit",
    b"_Exit",
];

/// What a function has that concerns the check. It is found before anything is added.
#[derive(Default)]
pub struct Decisions<'ctx> {
    /// Each value with the instruction that it decides.
    uses: Vec<(Value<'ctx>, Value<'ctx>, Decision)>,
    /// Each slot that is not set at once, with the instruction before which its life begins.
    fresh: Vec<(Value<'ctx>, Value<'ctx>)>,
    /// Variables in registers that some path leaves unset.
    unset: Vec<Value<'ctx>>,
}

impl<'ctx> Decisions<'ctx> {
    pub fn of(emitter: &Emitter<'ctx>, function: FunctionValue<'ctx>, plan: &Plan<'ctx>) -> Self {
        let is_main = function.get_name() == c"main";
        let use_of = |user: Value<'ctx>| {
            let (value, decision) = match user.opcode()? {
                Opcode::LLVMBr if user.operands().len() > 1 => (user.operand(0), Decision::Branch),
                Opcode::LLVMSwitch => (user.operand(0), Decision::Branch),
                Opcode::LLVMRet if is_main => (user.operands().next()?, Decision::Output),
                _ if OUTPUTS.contains(&user.callee_name()) => {
                    (user.arguments().next()?, Decision::Output)
                }
                _ => (user.callee().filter(|_| user.assembly().is_none())?, Decision::Branch),
            };
            let decision = if is_frozen(value, 0) { Decision::Speculation } else { decision };
            (!value.is_constant() && fits_register(value)).then_some((value, user, decision))
        };
        let is_unset = |phi: &Value| {
            phi.opcode() == Some(Opcode::LLVMPHI)
                && fits_register(*phi)
                && phi.operands().any(Value::is_undefined)
        };
        Self {
            uses: ir::instructions(function).filter_map(use_of).collect(),
            fresh: fresh_slots(emitter, function, plan),
            unset: ir::instructions(function).filter(is_unset).collect(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.uses.is_empty() && self.fresh.is_empty()
    }

    /// `to_log` are the comparisons that the fuzzer can use. One call serves both where it can, and
    /// takes its comparison out.
    pub fn add_calls(&self, placement: Placement<'_, 'ctx>, to_log: &mut FxHashSet<Value<'ctx>>) {
        let emitter = placement.emitter;
        for &(value, user, decision) in self.uses.iter().rev() {
            let is_plain = decision == Decision::Branch;
            if is_plain && user.opcode() == Some(Opcode::LLVMSwitch) && to_log.remove(&user) {
                placement.add(user, || comparisons::log(emitter, user, DECIDES));
            } else if is_plain && value.predicate().is_some() && fits_register(value.operand(0)) {
                let is_logged = value.block() == user.block() && to_log.remove(&value);
                let flags = DECIDES | if is_logged { IS_LOGGED } else { 0 };
                placement.add(user, || {
                    compare_unbiased(emitter, value);
                    comparisons::pass_operands(emitter, value, flags);
                });
            } else {
                placement.add(user, || {
                    if is_plain && value.opcode() == Some(Opcode::LLVMFCmp) {
                        let bits = value.operands().filter(|it| !it.is_constant());
                        let bits = bits.filter_map(|it| comparisons::float_bits(emitter, it));
                        bits.for_each(|bits| decide(emitter, bits, Decision::Comparison));
                    }
                    decide(emitter, emitter.as_word(value), decision);
                });
            }
        }
        for &(slot, place) in self.fresh.iter().rev() {
            placement.add(place, || {
                let element = slot.allocated_type().map_or(0, |ty| ty.size(&emitter.layout));
                let count = emitter.widen(slot.operand(0).integer());
                let size = emitter.builder.build_int_mul(count, emitter.int(element), "").built();
                let name = emitter.c_string(slot.variable_name());
                emitter.call(symbols::FRESH, &[slot.basic(), size.into(), name.into()]);
            });
        }
    }

    /// For a copy. Gives each unset variable a value of the runtime's choice.
    pub fn set_variables(&self, emitter: &Emitter<'ctx>, copy: FunctionValue<'ctx>) {
        for &phi in &self.unset {
            emitter.before(emitter.entry(copy));
            let name = emitter.c_string(phi.variable_name());
            let word = emitter.call_for(emitter.i64, symbols::FRESH_WORD, &[name.into()]).integer();
            let value = match phi.ty().bits() {
                Some(_) => {
                    let ty = phi.integer().get_type();
                    Value::of(emitter.builder.build_int_cast(word, ty, "").built())
                }
                None => Value::of(emitter.at(word)),
            };
            for (index, _) in (0..).zip(phi.operands()).filter(|(_, it)| it.is_undefined()) {
                phi.instruction().expect("a phi").set_operand(index, value.basic());
            }
        }
    }
}

fn decide<'ctx>(emitter: &Emitter<'ctx>, value: IntValue<'ctx>, decision: Decision) {
    emitter.call(symbols::DECIDE, &[value.into(), emitter.int32(decision as u32).into()]);
}

/// A test of a range becomes `x - low < length`. There the two fillings, 0 and -1, are neighbours
/// whose bits hardly differ, so `x < low` is told as well.
fn compare_unbiased<'ctx>(emitter: &Emitter<'ctx>, comparison: Value<'ctx>) {
    let sum = comparison.operand(0);
    if sum.opcode() == Some(Opcode::LLVMAdd)
        && comparison.operand(1).is_constant()
        && comparisons::order(comparison) & IS_ORDERED != 0
        && !is_counter(sum)
        && let (Some(bias), Some(bits)) = (sum.operand(1).signed(), sum.ty().bits())
    {
        let (value, low) =
            (emitter.as_word(sum.operand(0)), emitter.int(bias.wrapping_neg() as u64));
        let shape =
            emitter.int(symbols::sited(bits | DECIDES | IS_ORDERED | HAS_CONSTANT_RIGHT, 0));
        emitter.call(symbols::LOG_COMPARISON, &[value.into(), low.into(), shape.into()]);
    }
}

fn fits_register(value: Value) -> bool {
    value.ty().is_plain_pointer() || matches!(value.ty().bits(), Some(..=64))
}

/// The optimiser freezes a value before it makes a branch on it that the source did not have.
fn is_frozen(value: Value, depth: u32) -> bool {
    use Opcode::*;
    const DEEPEST: u32 = 5;
    match value.opcode() {
        Some(LLVMFreeze) => true,
        None | Some(LLVMLoad | LLVMCall | LLVMInvoke | LLVMPHI | LLVMAlloca) => false,
        _ => depth < DEEPEST && value.operands().any(|operand| is_frozen(operand, depth + 1)),
    }
}

/// A slot's life begins at its marker, or else with its `alloca`.
fn fresh_slots<'ctx>(
    emitter: &Emitter<'ctx>,
    function: FunctionValue<'ctx>,
    plan: &Plan<'ctx>,
) -> Vec<(Value<'ctx>, Value<'ctx>)> {
    let starts = plan.markers.iter().filter(|marker| !marker.is_end && plan.has_clear_scopes);
    let starts: FxHashMap<_, _> = starts.map(|marker| (marker.call, marker.slot)).collect();
    let marked: FxHashSet<_> = starts.values().copied().collect();
    let stores = plan.verdicts.iter().map(|verdict| verdict.access).filter(|access| {
        access.is_store
            && access.pointer.object_size(&emitter.layout).map(Size::Fixed) == Some(access.size)
    });
    let set_whole: FxHashSet<_> =
        stores.map(|access| (access.instruction, access.pointer)).collect();
    let (entry, mut fresh) = (emitter.entry(function), Vec::new());
    for block in function.get_basic_block_iter() {
        // Those that nothing has used yet, and their places in `fresh`.
        let mut untouched = FxHashMap::default();
        for instruction in ir::instructions_of(block) {
            let is_slot = instruction.allocated_type().is_some() && !marked.contains(&instruction);
            if let Some(slot) = starts.get(&instruction).copied().or(is_slot.then_some(instruction))
            {
                let place =
                    if instruction.is_static_slot() { Some(entry) } else { instruction.next() };
                // The front end's own, which it sets before it reads.
                if ["cleanup.", "exn.", "ehselector."]
                    .iter()
                    .any(|it| slot.name().starts_with(it.as_bytes()))
                {
                    continue;
                }
                untouched.insert(slot, fresh.len());
                fresh.push(place.map(|place| (slot, place)));
            } else if !untouched.is_empty() {
                for operand in instruction.operands() {
                    if let Some(index) = untouched.remove(&operand)
                        && set_whole.contains(&(instruction, operand))
                    {
                        fresh[index] = None;
                    }
                }
            }
        }
    }
    fresh.into_iter().flatten().collect()
}
