//! Attaches the callbacks to each block that QEMU translates.

use crate::decode::{Kind, Meaning, Reach, aarch64, x86_64};
use crate::feedback::{accesses, comparisons, edges};
use crate::modules::{self, Module, Role};
use crate::qemu::{Block, Instruction, OnAccess, Plugin};
use crate::settings::SETTINGS;
use crate::{checks, frame_pointers, heap, hypercalls, registers, server, thread};
use memrezz_abi::emulation::{Architecture, Depth};
use memrezz_rt_core::fuzzer;
use memrezz_rt_core::output::fatal;

pub extern "C" fn block(_: Plugin, block: Block) {
    if !block.instructions().next().is_none_or(Instruction::is_in_place) {
        fatal(format_args!(
            "QEMU has moved the program's memory; unset QEMU_GUEST_BASE and QEMU_RESERVED_VA"
        ));
    }
    heap::reserve();
    server::note_translation(block.address());
    let Some(module) = modules::of_code(block.address()) else { return };
    let code = meanings(block, module);
    let is_explored = fuzzer::is_present() && module.role == Role::Target;
    let is_logged = is_explored && SETTINGS.depth != Depth::Edges;
    let mut compares = false;
    if is_explored {
        let id = edges::block_id(module, block.address());
        block.on_execution(edges::on_block, id as usize);
        compares = is_logged && comparisons::study(id, code.iter().map(|(_, meaning)| meaning));
    }
    for (instruction, meaning) in code {
        let address = instruction.address();
        if thread::keeps_stacks() {
            follow_calls(instruction, meaning.kind);
        }
        check_long_double(instruction, module.role, meaning);
        let callback = match meaning.reach {
            _ if (meaning.kind, module.role) == (Kind::Doorbell, Role::GuestLibrary) => {
                Some(hypercalls::on_doorbell as OnAccess)
            }
            Reach::Anything if meaning.short_operand.is_some() => {
                check_short_operand(instruction, module.role, meaning)
            }
            Reach::Anything if is_logged => Some(accesses::on_access as OnAccess),
            Reach::Anything => check_for(module.role, meaning),
            Reach::Variable if compares => Some(comparisons::on_variable as OnAccess),
            _ => None,
        };
        if let Some(callback) = callback {
            instruction.on_access(callback, address);
        }
    }
}

/// None of them has [`Reach::Frame`].
fn meanings(block: Block, module: &Module) -> Vec<(Instruction, Meaning)> {
    let mut has_frame = None;
    let meaning = |instruction: Instruction| {
        let mut meaning = decode(instruction.bytes());
        if meaning.reach == Reach::Frame {
            let is_kept = || frame_pointers::is_kept(module, block.address());
            let is_local = *has_frame.get_or_insert_with(is_kept);
            meaning.reach = if is_local { Reach::Variable } else { Reach::Anything };
        }
        (instruction, meaning)
    };
    block.instructions().map(meaning).collect()
}

fn decode(bytes: &[u8]) -> Meaning {
    let known = match SETTINGS.architecture {
        Architecture::X86_64 => x86_64::decode(bytes),
        Architecture::Aarch64 => bytes.try_into().ok().map(u32::from_le_bytes).map(aarch64::decode),
    };
    known.unwrap_or(Meaning { reach: Reach::Anything, ..Meaning::default() })
}

fn check_for(role: Role, meaning: Meaning) -> Option<OnAccess> {
    match role {
        _ if SETTINGS.depth != Depth::Checks => None,
        Role::CLibrary if meaning.is_vector => Some(checks::on_store),
        Role::Target | Role::Support | Role::CLibrary => Some(checks::on_access),
        Role::GuestLibrary | Role::Ignored => None,
    }
}

/// A QEMU that has no registers to offer reports the access itself.
fn check_long_double(instruction: Instruction, role: Role, meaning: Meaning) {
    if let Some(operand) = meaning.long_double
        && meaning.reach == Reach::Anything
        && check_for(role, meaning).is_some()
        && registers::can_be_read()
    {
        let site = Box::into_raw(Box::new((instruction.address(), operand)));
        instruction.on_execution_with_registers(checks::on_long_double, site as usize);
    }
}

/// Such a load gives no feature.
fn check_short_operand(instruction: Instruction, role: Role, meaning: Meaning) -> Option<OnAccess> {
    check_for(role, meaning).filter(|_| role != Role::CLibrary)?;
    instruction.on_execution(checks::on_short_operand, meaning.short_operand?);
    Some(checks::on_piece)
}

fn follow_calls(instruction: Instruction, kind: Kind) {
    // Reports show an address within the call.
    let site = || instruction.address() + instruction.bytes().len() - 1;
    match (SETTINGS.architecture, kind) {
        (Architecture::X86_64, Kind::Call) => {
            instruction.on_access(thread::on_pushing_call, site())
        }
        (Architecture::X86_64, Kind::Return) => instruction.on_access(thread::on_popping_return, 0),
        (Architecture::Aarch64, Kind::Call) => {
            instruction.on_execution(thread::on_linking_call, site())
        }
        (Architecture::Aarch64, Kind::Return) => {
            instruction.on_execution(thread::on_linked_return, 0)
        }
        (_, Kind::SavesLink) => instruction.on_access(thread::on_saved_link, 0),
        _ => {}
    }
}
