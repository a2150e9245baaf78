//! What an instruction means to the plugin. QEMU has already found its length, and only a few
//! kinds matter, so this looks at little more than the opcode.

pub mod aarch64;
pub mod x86_64;

/// What memory an instruction may access, besides pushing and popping.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Reach {
    #[default]
    Nothing,
    /// A local, a global or a thread-local, whose address is fixed.
    Variable,
    /// A local if the function keeps a frame pointer, and otherwise anything.
    Frame,
    Anything,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Kind {
    #[default]
    Other,
    Call,
    Return,
    /// Stores aarch64's link register in a new frame.
    SavesLink,
    /// Compares with a constant, or else two variables.
    Compares(Option<u64>),
    /// Puts a constant, which may be too wide for a comparison's own bytes, in a register.
    Loads(u64),
    /// Replaces 16 bits of that constant.
    Inserts {
        bits: u64,
        shift: u32,
    },
    /// The guest library's hypercall.
    Doorbell,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Meaning {
    pub kind: Kind,
    pub reach: Reach,
    pub is_vector: bool,
    /// The size of its operand in memory, if QEMU loads more than that.
    pub short_operand: Option<usize>,
    pub long_double: Option<LongDouble>,
}

/// An operand of ten bytes, of which QEMU 10 tells a plugin nothing.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LongDouble {
    pub is_store: bool,
    /// Numbers of registers.
    pub base: Option<u8>,
    pub index: Option<u8>,
    pub scale: u8,
    pub displacement: i32,
}
