//! `-fsanitize=pointer-compare` and `pointer-subtract`. The calls go in before optimisation, which
//! makes up comparisons of its own between any two pointers.

use crate::emit::Built;
use crate::settings::Settings;
use inkwell::module::Module;
use inkwell::{AddressSpace, IntPredicate};
use memrezz_abi::symbols::CHECK_POINTER_PAIR;
use memrezz_static_filter::ir::{self, Opcode, Value};

pub fn check(module: &Module, settings: Settings) {
    if !settings.checks_pointer_comparisons && !settings.checks_pointer_subtractions {
        return;
    }
    let checked =
        module.get_functions().filter(|&it| Value::of(it).has_attribute("sanitize_address"));
    let instructions = checked.flat_map(ir::instructions);
    let pairs: Vec<_> = instructions.filter_map(|it| Some((it, pair_of(it, settings)?))).collect();
    let context = module.get_context();
    let pointer = context.ptr_type(AddressSpace::default()).into();
    let ty = context.void_type().fn_type(&[pointer, pointer], false);
    let (builder, check) =
        (context.create_builder(), module.add_function(CHECK_POINTER_PAIR, ty, None));
    for (instruction, pair) in pairs {
        builder.position_before(&instruction.instruction().expect("an instruction"));
        builder.build_call(check, &pair.map(|it| it.basic().into()), "").built();
    }
}

fn pair_of(instruction: Value, settings: Settings) -> Option<[Value; 2]> {
    let operands = || [0, 1].map(|index| instruction.operand(index));
    let pair = match instruction.opcode()? {
        Opcode::LLVMICmp if settings.checks_pointer_comparisons => {
            let is_ordered =
                !matches!(instruction.predicate()?, IntPredicate::EQ | IntPredicate::NE);
            is_ordered.then(operands)?
        }
        Opcode::LLVMSub if settings.checks_pointer_subtractions => {
            let are_addresses =
                operands().iter().all(|it| it.opcode() == Some(Opcode::LLVMPtrToInt));
            are_addresses.then(|| operands().map(|it| it.operand(0)))?
        }
        _ => return None,
    };
    pair.iter().all(|it| it.ty().is_plain_pointer()).then_some(pair)
}
