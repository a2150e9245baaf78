//! What the compiler has said of a target's basic blocks.

mod graph;
pub(crate) mod table;

pub use graph::Graph;
pub use table::{Block, Branch, Function};

use crate::executor::ChannelExecutor;
use crate::loaded;
use crate::site_table::Place;
use memrezz_abi::blocks::SECTION;
use std::path::Path;

/// Those that one file defines. It need not run.
pub fn functions_in(file: &Path) -> Vec<Place> {
    let section = loaded::section(file, SECTION).unwrap_or_default();
    table::parse(&section).into_iter().flat_map(|it| it.functions).map(|it| it.place).collect()
}

/// Those of the program and its libraries, for [`table::parse`].
pub(crate) fn sections(executor: &ChannelExecutor) -> Vec<Vec<u8>> {
    executor.loaded_files().iter().filter_map(|file| loaded::section(file, SECTION)).collect()
}
