//! Which bytes an access touches, given its pointer.

use crate::ir::Value;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Size<'ctx> {
    Fixed(u64),
    Variable(Value<'ctx>),
    Masked(Lanes<'ctx>),
}

/// Each of the first `count` lanes touches `bytes`, if the top bit of its part of `mask` is set.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Lanes<'ctx> {
    pub mask: Value<'ctx>,
    pub count: u32,
    pub bytes: u64,
    pub places: Places<'ctx>,
}

/// Where the lanes lie, given the access's pointer.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Places<'ctx> {
    InOrder,
    /// In order, with no gap for a lane that is off.
    Packed,
    /// The pointer is a vector, with one for each lane.
    Own,
    Indexed {
        indexes: Value<'ctx>,
        scale: u64,
    },
}
