//! Where each site is in the source.
//!
//! The pass writes a module's table into a section that is never loaded, and the linker joins the
//! tables. A table is a series of entries, each a tag byte, a text and a zero byte.

/// Sites beyond this many share their state.
pub const MAX_SITES: usize = 1 << 21;

/// The number is the format's version.
pub const SECTION: &str = ".memrezz.sites.1";

/// Starts a table. The text is the [`crate::module::Module::identity`], in decimal.
pub const MODULE: u8 = b'm';
/// The path of the sites that follow.
pub const FILE: u8 = b'p';
/// The function of the sites that follow.
pub const FUNCTION: u8 = b'f';
/// The module's next site. The text is its line, or 0 if that is unknown.
pub const SITE: u8 = b'l';

/// Where a module's sites and edges begin among those of the process.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct ModuleRange {
    pub identity: u64,
    pub first_site: u32,
    pub sites: u32,
    pub first_edge: u32,
}
