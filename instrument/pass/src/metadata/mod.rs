//! The one seam between the pass and the structure that says which bytes are forbidden. Which
//! accesses are checked, how frames and globals are laid out and what is logged is the same for all.

mod shadow;
mod tokens;
mod tree;

use crate::emit::Emitter;
use crate::frame::{Frame, Object};
use inkwell::values::IntValue;
use memrezz_abi::module::Sanitizer;
use memrezz_static_filter::{Group, Plan};

/// Each method emits its code where the builder stands.
pub trait Metadata {
    /// How many tests a group of accesses takes.
    fn tests(&self, group: &Group) -> usize {
        group.probes.len()
    }

    /// One of those tests. If it holds, the runtime takes a closer look.
    fn test<'ctx>(
        &self,
        emitter: &Emitter<'_, 'ctx>,
        plan: &Plan<'ctx>,
        group: &Group<'ctx>,
        index: usize,
    ) -> IntValue<'ctx>;

    /// Sets up the redzones of a frame whose header has been written.
    fn enter(&self, frame: &Frame);

    fn change_scope(&self, frame: &Frame, object: &Object, is_end: bool);

    fn leave(&self, frame: &Frame);
}

pub fn of(sanitizer: Sanitizer) -> &'static dyn Metadata {
    match sanitizer {
        Sanitizer::MinShadow => &shadow::Shadow,
        Sanitizer::Tree => &tree::Tree,
        Sanitizer::Token | Sanitizer::TokenLite | Sanitizer::TokenPaper | Sanitizer::None => {
            &tokens::Tokens
        }
    }
}
