//! What the filter decides about one access.

use crate::access::Access;
use crate::ir::Value;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Log<'ctx> {
    /// A constant offset from a global or a stack slot is the same in every run.
    ConstantOffset,
    /// An earlier access of the block is logged at a constant distance.
    Repeated,
    /// Logged, with the object and its size if the compiler knows them.
    Needed(Option<(Value<'ctx>, u64)>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Check {
    /// Inside a global, or a stack slot that is in scope.
    InBounds,
    /// These bytes were checked on every path here, and nothing since could free them.
    Repeated,
    /// A member of a [`Group`].
    Inline,
    /// Too long or too variable for an inline check.
    Call,
}

#[derive(Clone, Copy)]
pub struct Verdict<'ctx> {
    pub access: Access<'ctx>,
    pub check: Check,
    pub log: Log<'ctx>,
}
