//! The table from a module's sites to their source, in the format of [`memrezz_abi::sites`].

use crate::copies::original_name;
use crate::shim::{self, SourceLocation};
use crate::table::Table;
use inkwell::module::Module;
use memrezz_abi::sites::{FILE, FUNCTION, SECTION, SITE};
use memrezz_static_filter::ir::Value;

#[derive(Default)]
pub struct SiteTable {
    table: Table,
    last: SourceLocation,
    pub count: u32,
}

impl SiteTable {
    /// Returns the site's number.
    pub fn add(&mut self, access: Value) -> u32 {
        let location = shim::source_location(access);
        if location.file != self.last.file {
            self.table.add(FILE, &location.file);
        }
        if location.function != self.last.function {
            self.table.add(FUNCTION, &shim::demangle(original_name(&location.function)));
        }
        self.table.add_numbers(SITE, [location.line as usize]);
        self.last = location;
        self.count += 1;
        self.count - 1
    }

    pub fn write(&self, module: &Module, identity: u64) {
        if self.count > 0 {
            self.table.write(module, SECTION, identity);
        }
    }
}
