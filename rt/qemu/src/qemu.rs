//! The part of QEMU's plugin interface that is the same from version 7.2 on.

use memrezz_rt_core::sync::Setting;
use memrezz_rt_core::sys::view;
use std::ffi::{c_int, c_uint, c_void};
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};

/// QEMU's number for one of the guest's threads.
pub type Cpu = c_uint;
pub type OnExecution = extern "C" fn(Cpu, data: usize);
/// Called after the access, and not if it faults.
pub type OnAccess = extern "C" fn(Cpu, Shape, address: usize, data: usize);
/// The call's number and its first four arguments; QEMU passes more.
pub type BeforeSystemCall = extern "C" fn(Plugin, Cpu, i64, usize, usize, usize, usize);
pub type AfterSystemCall = extern "C" fn(Plugin, Cpu, number: i64, result: isize);

const NO_REGISTERS: c_int = 0;
const READS_REGISTERS: c_int = 1;
/// QEMU 7.2 mixes up the other two choices.
const LOADS_AND_STORES: c_int = 3;

// Handles come only from QEMU, and are used only within the callback that got them.
unsafe extern "C" {
    safe fn qemu_plugin_register_vcpu_tb_trans_cb(_: Plugin, _: extern "C" fn(Plugin, Block));
    safe fn qemu_plugin_register_vcpu_syscall_cb(_: Plugin, _: BeforeSystemCall);
    safe fn qemu_plugin_register_vcpu_syscall_ret_cb(_: Plugin, _: AfterSystemCall);
    safe fn qemu_plugin_register_vcpu_tb_exec_cb(_: Block, _: OnExecution, _: c_int, _: usize);
    safe fn qemu_plugin_register_vcpu_insn_exec_cb(
        _: Instruction,
        _: OnExecution,
        _: c_int,
        _: usize,
    );
    safe fn qemu_plugin_register_vcpu_mem_cb(
        _: Instruction,
        _: OnAccess,
        _: c_int,
        _: c_int,
        _: usize,
    );
    safe fn qemu_plugin_tb_vaddr(_: Block) -> usize;
    safe fn qemu_plugin_tb_n_insns(_: Block) -> usize;
    safe fn qemu_plugin_tb_get_insn(_: Block, index: usize) -> Instruction;
    safe fn qemu_plugin_insn_vaddr(_: Instruction) -> usize;
    safe fn qemu_plugin_insn_haddr(_: Instruction) -> usize;
    safe fn qemu_plugin_insn_size(_: Instruction) -> usize;
    safe fn qemu_plugin_mem_size_shift(_: Shape) -> c_uint;
    safe fn qemu_plugin_mem_is_store(_: Shape) -> bool;
}

#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Plugin(u64);

impl Plugin {
    pub fn on_translation(self, callback: extern "C" fn(Plugin, Block)) {
        qemu_plugin_register_vcpu_tb_trans_cb(self, callback);
    }

    pub fn on_system_calls(self, before: BeforeSystemCall, after: AfterSystemCall) {
        qemu_plugin_register_vcpu_syscall_cb(self, before);
        qemu_plugin_register_vcpu_syscall_ret_cb(self, after);
    }
}

/// Instructions that QEMU is translating, of which only the last may branch.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Block(*mut c_void);

impl Block {
    pub fn address(self) -> usize {
        qemu_plugin_tb_vaddr(self)
    }

    pub fn instructions(self) -> impl Iterator<Item = Instruction> {
        (0..qemu_plugin_tb_n_insns(self)).map(move |index| qemu_plugin_tb_get_insn(self, index))
    }

    pub fn on_execution(self, callback: OnExecution, data: usize) {
        qemu_plugin_register_vcpu_tb_exec_cb(self, callback, NO_REGISTERS, data);
    }
}

#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Instruction(*mut c_void);

impl Instruction {
    pub fn address(self) -> usize {
        qemu_plugin_insn_vaddr(self)
    }

    /// Whether QEMU keeps it at the address that the guest sees.
    pub fn is_in_place(self) -> bool {
        [0, self.address()].contains(&qemu_plugin_insn_haddr(self))
    }

    pub fn bytes(self) -> &'static [u8] {
        view(self.address(), qemu_plugin_insn_size(self))
    }

    pub fn on_execution(self, callback: OnExecution, data: usize) {
        qemu_plugin_register_vcpu_insn_exec_cb(self, callback, NO_REGISTERS, data);
    }

    pub fn on_execution_with_registers(self, callback: OnExecution, data: usize) {
        qemu_plugin_register_vcpu_insn_exec_cb(self, callback, READS_REGISTERS, data);
    }

    pub fn on_access(self, callback: OnAccess, data: usize) {
        qemu_plugin_register_vcpu_mem_cb(self, callback, NO_REGISTERS, LOADS_AND_STORES, data);
    }
}

/// The size and direction of an access. Asking QEMU would double the cost of a check, so this reads
/// the bits itself, once [`Shape::learn`] has compared its answers with QEMU's.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Shape(u32);

/// Differs between versions of QEMU.
static SIZE_AT: Setting<u32> = Setting::new(0);

impl Shape {
    const STORE: u32 = 2 << 16;

    #[inline(always)]
    pub fn size_log2(self) -> usize {
        (self.0.wrapping_shr(*SIZE_AT) & 7) as usize
    }

    #[inline(always)]
    pub fn size(self) -> usize {
        1 << self.size_log2()
    }

    #[inline(always)]
    pub fn is_store(self) -> bool {
        self.0 & Self::STORE != 0
    }

    /// Returns false if the bits cannot be read.
    pub fn learn() -> bool {
        let mut bits = (0..u32::BITS).map(|bit| Self(1 << bit));
        let lowest = bits.clone().position(|shape| qemu_plugin_mem_size_shift(shape) == 1);
        SIZE_AT.set(lowest.unwrap_or(0) as u32);
        bits.all(|shape| {
            qemu_plugin_mem_size_shift(shape) as usize == shape.size_log2()
                && qemu_plugin_mem_is_store(shape) == shape.is_store()
        })
    }
}

#[unsafe(export_name = "qemu_plugin_version")]
static VERSION: AtomicI32 = AtomicI32::new(1);

/// QEMU 7.2 takes versions up to 1, and QEMU 10.0 those from 2 to 4. They differ in nothing that
/// this module uses.
#[used]
#[unsafe(link_section = ".init_array")]
static CHOOSE_VERSION: extern "C" fn() = {
    extern "C" fn choose() {
        // SAFETY: the name is a C string.
        let newer = unsafe { libc::dlsym(libc::RTLD_DEFAULT, c"qemu_plugin_u64_get".as_ptr()) };
        VERSION.store(if newer.is_null() { 1 } else { 2 }, Relaxed);
    }
    choose
};
