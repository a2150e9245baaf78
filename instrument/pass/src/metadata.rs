//! What differs between the structures that say which bytes are forbidden. Which accesses are
//! checked, how frames and globals are laid out and what is logged is the same for all.

use crate::emit::Emitter;
use crate::frame::{Frame, Object};
use inkwell::values::IntValue;
use memrezz_static_filter::Group;

/// Each function emits its code where the builder stands.
pub struct Metadata {
    /// How many tests a group of accesses takes.
    pub tests: fn(&Group) -> usize,
    /// One of those tests. If it holds, the runtime takes a closer look.
    pub test: for<'ctx> fn(&Emitter<'ctx>, &Group<'ctx>, usize) -> IntValue<'ctx>,
    /// Sets up the redzones of a frame whose header has been written.
    pub enter: fn(&Frame),
    pub change_scope: fn(&Frame, &Object, is_end: bool),
    pub leave: fn(&Frame),
    /// Whether checks may be merged, dropped as repeats and hoisted.
    pub merges_checks: bool,
    /// Whether the redzones that a file holds for its globals serve as they are.
    pub knows_static_tokens: bool,
}
