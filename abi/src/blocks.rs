//! A module's basic blocks: which edges show that one has run, where it leads, and its lines.
//!
//! The tables are made and joined as those of [`crate::sites`] are, and share their tags for a module,
//! a file and a function. A table lists the module's functions with their blocks, which it numbers
//! from 0, then its variables, and then its files' lines. Numbers are in decimal, with spaces between
//! them. A *symbol* is a hash of the name of a function or a variable.

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

/// The number is the format's version.
pub const SECTION: &str = ".memrezz.blocks.1";

/// The file of the definitions and branches that follow.
pub const SOURCE: u8 = b'd';
/// A function, whose blocks follow. The text has its symbol and its line, or 0.
pub const DEFINITION: u8 = b'o';

/// The next block has a counter. The text is its number in the module.
pub const COUNTED: u8 = b'c';
/// The next block has none. The text has the blocks of which one runs whenever it does.
pub const IMPLIED: u8 = b'i';
/// The blocks that the last one leads to, unless by an exception.
pub const SUCCESSORS: u8 = b's';
/// The symbols that the last block calls or takes the address of.
pub const REFERENCES: u8 = b'r';
/// The last block ends in a choice. The text has its line, or 0, and then the
/// [sites](crate::comparison::Comparison::site) of the comparisons that make it.
pub const BRANCH: u8 = b'b';
/// A string that the last branch compares with, in hexadecimal.
pub const WORD: u8 = b'w';

/// The symbol of a variable or an alias, and then those that it points to.
pub const VARIABLE: u8 = b'v';
/// The text is a line, and then the blocks with code from it.
pub const LINE: u8 = b'l';

/// One that is local to a source file differs from that of its namesakes in others.
pub fn symbol(name: &[u8], local_to: Option<&[u8]>) -> u32 {
    xxh3_64_with_seed(name, local_to.map_or(0, xxh3_64)) as u32
}
