//! Checks the guest's loads and stores, and the ranges that library functions touch.

use crate::decode::LongDouble;
use crate::qemu::{Cpu, Shape};
use crate::{registers, report, shadow, thread};
use memrezz_rt_core::heap::{self, first_bad_byte};
use memrezz_rt_core::report::Access;
use memrezz_rt_core::sys::{peek, round_down};

/// How much of a huge object one visit to the slow path allows.
const ALLOWED_AT_ONCE: usize = 32 << 10;

pub extern "C" fn on_access(_: Cpu, shape: Shape, address: usize, pc: usize) {
    check(shape, address, pc);
}

pub extern "C" fn on_store(_: Cpu, shape: Shape, address: usize, pc: usize) {
    if shape.is_store() {
        check(shape, address, pc);
    }
}

/// Before an instruction for which QEMU loads more than the `size` of its operand.
pub extern "C" fn on_short_operand(cpu: Cpu, size: usize) {
    thread::of(cpu).operand_left = size;
}

/// For each piece that QEMU then loads, from the lowest upwards.
pub extern "C" fn on_piece(cpu: Cpu, shape: Shape, address: usize, pc: usize) {
    let left = &mut thread::of(cpu).operand_left;
    let size = shape.size().min(*left);
    *left -= size;
    check_any_size(Access { function: None, address, size, is_store: false }, Some(pc));
}

/// `site` points to the instruction's address and its operand.
pub extern "C" fn on_long_double(_: Cpu, site: usize) {
    let (pc, operand) = peek::<(usize, LongDouble)>(site);
    let value = |register: Option<u8>| register.map_or(Some(0), registers::read);
    let (Some(base), Some(index)) = (value(operand.base), value(operand.index)) else { return };
    let offset = index.wrapping_mul(operand.scale.into());
    let address = base.wrapping_add(offset).wrapping_add_signed(operand.displacement as isize);
    let access = Access { function: None, address, size: 10, is_store: operand.is_store };
    check_any_size(access, Some(pc));
}

#[inline(always)]
pub fn check(shape: Shape, address: usize, pc: usize) {
    if shadow::suspects(address, shape.size_log2()) {
        investigate(shape, address, pc);
    }
}

#[cold]
#[inline(never)]
extern "C" fn investigate(shape: Shape, address: usize, pc: usize) {
    let (size, is_store) = (shape.size(), shape.is_store());
    if let Some(bad) = first_bad_byte(address, size) {
        report::bad_access(Access { function: None, address, size, is_store }, bad, Some(pc));
    }
    if let Some(object) = heap::object_at(address) {
        let start = round_down(address, ALLOWED_AT_ONCE);
        shadow::allow(start.max(object.start)..object.end.min(start + 2 * ALLOWED_AT_ONCE));
    }
}

/// For what a library function or a system call reads or writes.
#[inline(always)]
pub fn range(access: Access) {
    check_any_size(access, None);
}

#[inline(always)]
fn check_any_size(access: Access, pc: Option<usize>) {
    if !shadow::clears(access.address, access.size)
        && let Some(bad) = first_bad_byte(access.address, access.size)
    {
        report::bad_access(access, bad, pc);
    }
}
