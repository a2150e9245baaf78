//! Functions without checks. Pools use them to reach the memory that they have poisoned, and tokens
//! have taken the place of its bytes.

use crate::emit::Emitter;
use inkwell::IntPredicate::NE;
use inkwell::values::BasicValueEnum;
use memrezz_abi::symbols;
use memrezz_static_filter::{Check, Plan, Size, Transfer, Verdict};

/// Once the program has poisoned anything, the runtime puts its bytes back around each access.
pub fn see_through_poison<'ctx>(emitter: &Emitter<'ctx>, plan: &Plan<'ctx>) {
    for verdicts in plan.by_instruction().rev() {
        let instruction = verdicts[0].access.instruction;
        // The runtime holds a lock during the access, which must therefore run no other code.
        let is_plain = !instruction.is_call() || Transfer::of(instruction).is_some();
        let Some(next) = instruction.next().filter(|_| is_plain) else { continue };
        if verdicts.iter().all(|verdict| verdict.check == Check::InBounds) {
            continue;
        }
        emitter.before(instruction);
        let flag = emitter.load_variable(symbols::POISONING, emitter.i8);
        let is_poisoning = emitter.compare(NE, flag, 0);
        emitter.rarely(next, 1, |_| is_poisoning, || _ = emitter.call(symbols::CONCEAL, &[]));
        let reveal = || {
            let ranges = [0, 1].map(|index| range_of(emitter, verdicts.get(index)));
            emitter.call(symbols::REVEAL, ranges.as_flattened());
        };
        emitter.rarely(instruction, 1, |_| is_poisoning, reveal);
    }
}

fn range_of<'ctx>(
    emitter: &Emitter<'ctx>,
    verdict: Option<&Verdict<'ctx>>,
) -> [BasicValueEnum<'ctx>; 2] {
    match verdict.map(|verdict| (verdict.access.pointer.basic(), verdict.access.size)) {
        Some((pointer, Size::Fixed(size))) => [pointer, emitter.int(size).into()],
        Some((pointer, Size::Variable(size))) => [pointer, emitter.widen(size.integer()).into()],
        _ => [emitter.pointer.const_null().into(), emitter.int(0).into()],
    }
}
