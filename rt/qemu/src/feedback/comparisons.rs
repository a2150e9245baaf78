//! Lists what the guest compares, for input-to-state mutation.
//!
//! A plugin cannot read registers. But a comparison's constant is in the code, and what it is
//! compared with has usually just been loaded. A wrong guess costs the fuzzer only a few runs.

use crate::decode::{Kind, Meaning, Reach};
use crate::modules;
use crate::qemu::{Cpu, Shape};
use memrezz_abi::channel::flags::LOG_COMPARISONS;
use memrezz_rt_core::heap::{first_bad_byte, space};
use memrezz_rt_core::log::{Logger, prefix_length, wanting};
use memrezz_rt_core::sync::Lock;
use memrezz_rt_core::sys::view;
use rustc_hash::{FxBuildHasher, FxHashMap};

static STATE: Lock<State> =
    Lock::new(State { blocks: FxHashMap::with_hasher(FxBuildHasher), loads: [Load::NONE; 2] });

struct State {
    /// By a block's id, what each of its comparisons has for a constant.
    blocks: FxHashMap<u32, Vec<Option<u64>>>,
    /// The latest first.
    loads: [Load; 2],
}

#[derive(Clone, Copy)]
struct Load {
    value: u64,
    size: usize,
}

impl Load {
    const NONE: Self = Self { value: 0, size: 0 };

    /// The constant at this load's size, if a value of that size can be extended to it.
    fn fit(&self, constant: u64) -> Option<u64> {
        let dropped = 64 - 8 * self.size as u32;
        let narrow = constant.checked_shl(dropped)?;
        let fits = narrow >> dropped == constant || (narrow as i64 >> dropped) as u64 == constant;
        fits.then_some(narrow >> dropped)
    }
}

/// Remembers a block's comparisons. Returns whether it has any that are worth listing.
pub fn study<'a>(block: u32, code: impl Iterator<Item = &'a Meaning>) -> bool {
    let constants = constants(code);
    let has_any = !constants.is_empty();
    if has_any {
        STATE.lock().blocks.insert(block, constants);
    }
    has_any
}

fn constants<'a>(code: impl Iterator<Item = &'a Meaning>) -> Vec<Option<u64>> {
    let (mut constants, mut in_register, mut has_loaded) = (Vec::new(), None, false);
    for meaning in code {
        has_loaded |= meaning.reach != Reach::Nothing;
        match meaning.kind {
            Kind::Loads(constant) => in_register = Some(constant),
            Kind::Inserts { bits, shift } => {
                in_register =
                    in_register.map(|constant| constant & !(0xFFFF << shift) | bits << shift)
            }
            Kind::Compares(own) => match own.or_else(|| in_register.take()) {
                // Mutation finds these by itself.
                Some(0 | 1 | u64::MAX) => {}
                None if !has_loaded => {}
                constant => constants.push(constant),
            },
            _ => {}
        }
    }
    constants
}

pub fn begin_run() {
    if wanting(LOG_COMPARISONS).is_some() {
        STATE.lock().loads = [Load::NONE; 2];
    }
}

/// For an access that is neither checked nor logged.
pub extern "C" fn on_variable(_: Cpu, shape: Shape, address: usize, _: usize) {
    note_access(shape, address);
}

#[inline(always)]
pub fn note_access(shape: Shape, address: usize) {
    #[inline(never)]
    fn note_load(address: usize, size: usize) {
        let value =
            view::<u8>(address, size).iter().rfold(0, |value, &byte| value << 8 | u64::from(byte));
        let mut state = STATE.lock();
        state.loads = [Load { value, size }, state.loads[0]];
    }
    if wanting(LOG_COMPARISONS).is_some() && !shape.is_store() && shape.size() <= size_of::<u64>() {
        note_load(address, shape.size());
    }
}

#[inline(never)]
pub fn after_block(block: u32) {
    let (Some(logger), state) = (wanting(LOG_COMPARISONS), STATE.lock()) else { return };
    let (Some(constants), site) = (state.blocks.get(&block), block as usize) else { return };
    let [latest, earlier] = state.loads;
    let pairs = constants.iter().flat_map(|&constant| match constant {
        Some(constant) => [latest, earlier].map(|load| Some((load, load.fit(constant)?))),
        None => [(latest.size == earlier.size).then_some((latest, earlier.value)), None],
    });
    let mut unequal = pairs.flatten().filter(|(load, other)| load.value != *other).peekable();
    if unequal.peek().is_some() && logger.admits(site) {
        unequal.for_each(|(load, other)| {
            logger.list_numbers(site, load.value, other, 8 * load.size.min(8) as u32)
        });
    }
}

/// Each side is an address and a size.
#[inline(always)]
pub fn bytes(caller: usize, sides: [(usize, usize); 2]) {
    if let Some(logger) = wanting(LOG_COMPARISONS) {
        list_bytes(logger, caller, sides);
    }
}

#[inline(always)]
pub fn strings(caller: usize, sides: [usize; 2], limit: usize) {
    if let Some(logger) = wanting(LOG_COMPARISONS) {
        let is_bad = |byte| first_bad_byte(byte, 1).is_some();
        list_bytes(logger, caller, sides.map(|side| (side, prefix_length(side, limit, is_bad))));
    }
}

/// One caller may go through a table of words, so the constant operand stands in for the site.
#[inline(never)]
fn list_bytes(logger: &Logger, caller: usize, sides @ [left, right]: [(usize, usize); 2]) {
    let is_variable = |address| space::contains(address) || modules::at(address).is_none();
    let site = if is_variable(right.0) { left.0 } else { right.0 };
    if modules::is_target(caller) && logger.admits(site) {
        logger.list_bytes(site, sides.map(|(address, size)| view(address, size)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_constant_is_gathered_from_its_pieces() {
        let kinds = [
            Kind::Loads(0x4952),
            Kind::Inserts { bits: 0x4646, shift: 16 },
            Kind::Compares(None),
            Kind::Compares(Some(0)),
        ];
        let code = kinds.map(|kind| Meaning { kind, ..Meaning::default() });
        assert_eq!(constants(code.iter()), [Some(0x4646_4952)]);
    }

    #[test]
    fn a_constant_fits_a_load_that_can_be_extended_to_it() {
        let fitted = [0xFE, -2i64 as u64, 0x100].map(|it| Load { value: 0, size: 1 }.fit(it));
        assert_eq!(fitted, [Some(0xFE), Some(0xFE), None]);
        assert_eq!(Load::NONE.fit(0), None);
    }
}
