//! What the compiler has said of a target's basic blocks.

mod graph;
pub(crate) mod table;

pub use graph::Graph;
pub use table::{Block, Branch, Function};

use crate::executor::ChannelExecutor;
use crate::loaded;
use memrezz_abi::blocks::SECTION;

/// Those of the program and its libraries, for [`table::parse`].
pub(crate) fn sections(executor: &ChannelExecutor) -> Vec<Vec<u8>> {
    executor.loaded_files().iter().filter_map(|file| loaded::section(file, SECTION)).collect()
}
