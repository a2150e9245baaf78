//! Which objects need redzones: those that some access may miss.

use crate::ir::{self, Opcode, Value};
use crate::verdict::{Check, Verdict};
use inkwell::values::FunctionValue;
use rustc_hash::FxHashSet;

/// The accesses that stay inside their objects, each as its instruction and its pointer.
#[derive(Default)]
pub struct SafeUses<'ctx>(FxHashSet<(Value<'ctx>, Value<'ctx>)>);

impl<'ctx> SafeUses<'ctx> {
    pub(crate) fn of(verdicts: &[Verdict<'ctx>]) -> Self {
        let mut uses = Self::default();
        uses.add(verdicts);
        uses
    }

    pub fn add<'a>(&mut self, verdicts: impl IntoIterator<Item = &'a Verdict<'ctx>>)
    where
        'ctx: 'a,
    {
        let in_bounds = verdicts.into_iter().filter(|verdict| verdict.check == Check::InBounds);
        self.0
            .extend(in_bounds.map(|verdict| (verdict.access.instruction, verdict.access.pointer)));
    }

    pub(crate) fn exposed_slots(&self, function: FunctionValue<'ctx>) -> Vec<Value<'ctx>> {
        let by_value =
            ir::parameters(function).filter(|parameter| parameter.by_value_type().is_some());
        let slots = ir::instructions(function).filter(|each| each.allocated_type().is_some());
        by_value.chain(slots).filter(|&slot| self.is_exposed(slot)).collect()
    }

    /// Whether the pointer has any other use that could lead to an access.
    pub fn is_exposed(&self, pointer: Value<'ctx>) -> bool {
        pointer.users().any(|user| match user.opcode() {
            Some(Opcode::LLVMGetElementPtr) => self.is_exposed(user),
            Some(Opcode::LLVMICmp) => false,
            Some(Opcode::LLVMCall) if user.calls("llvm.lifetime.") => false,
            // Storing the pointer itself lets it escape, even into its own object.
            _ => {
                !self.0.contains(&(user, pointer))
                    || user.operands().filter(|&operand| operand == pointer).count() > 1
            }
        })
    }
}
