//! Gives `LLVMFuzzerMutate` the words and the compared values that other stages would use.

use crate::evaluator::Evaluator;
use crate::stage::Turn;
use anyhow::Result;
use libafl_bolts::rands::Rand;
use memrezz_abi::channel::{Hint, MAX_HINTS, flags};
use memrezz_abi::comparison::shape::IS_BYTES;

const WORDS: usize = MAX_HINTS / 4;
/// A run that logs its comparisons costs a good part of a turn.
const COMPARED_SHARE: f64 = 0.5;

pub fn offer(turn: &Turn, evaluator: &mut Evaluator) -> Result<()> {
    let has_comparisons = evaluator.state.rand.coinflip(COMPARED_SHARE)
        && turn.probe(&turn.parent, flags::LOG_COMPARISONS, "custom", evaluator)?;
    let Evaluator { state, meter, .. } = evaluator;
    let channel = &mut *meter.executor.batch_mut().channel;
    channel.hints.clear();
    for word in (0..WORDS).filter_map(|_| state.dictionary.pick(&mut state.rand)) {
        channel.hints.push(Hint::new(&[], word));
    }
    let comparisons = if has_comparisons { channel.comparisons.as_slice() } else { &[] };
    for _ in WORDS..MAX_HINTS {
        let Some(comparison) = state.rand.choose(comparisons) else { break };
        let side = usize::from(state.rand.coinflip(0.5));
        let [mut old, mut new] = [side, 1 - side].map(|side| comparison.operand(side));
        // A field may be narrower than the register that it is compared in.
        if !comparison.has(IS_BYTES) && state.rand.coinflip(0.5) {
            let width = |bytes: &[u8]| bytes.iter().rposition(|&it| it != 0).map_or(1, |at| at + 1);
            let width = width(old).max(width(new)).next_power_of_two();
            [old, new] = [old, new].map(|bytes| &bytes[..width.min(bytes.len())]);
        }
        channel.hints.push(Hint::new(old, new));
    }
    Ok(())
}
