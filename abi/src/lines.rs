//! Which edges show that a line of source has run.
//!
//! The tables are made and joined as those of [`crate::sites`] are, and share their tags for a module
//! and a file. A table lists the module's blocks, which it numbers from 0, and then its files' lines.
//! Numbers are in decimal, with spaces between them.

/// The number is the format's version.
pub const SECTION: &str = ".memrezz.lines.1";

/// The next block has a counter. The text is its number in the module.
pub const COUNTED: u8 = b'c';
/// The next block has none. The text has the blocks of which one runs whenever it does.
pub const IMPLIED: u8 = b'i';
/// The text is a line, and then the blocks with code from it.
pub const LINE: u8 = b'l';
