//! The table from a module's sites to their source, in the format of [`memrezz_abi::sites`].

use crate::copies::original_name;
use crate::shim::{self, SourceLocation};
use inkwell::module::Module;
use memrezz_abi::sites::{FILE, FUNCTION, MODULE, SECTION, SITE};
use memrezz_static_filter::ir::Value;
use std::fmt::Write;

#[derive(Default)]
pub struct SiteTable {
    entries: Vec<u8>,
    last: SourceLocation,
    pub count: u32,
}

impl SiteTable {
    /// Returns the site's number.
    pub fn add(&mut self, access: Value) -> u32 {
        let location = shim::source_location(access);
        if location.file != self.last.file {
            self.entries.extend(entry(FILE, &location.file));
        }
        if location.function != self.last.function {
            self.entries
                .extend(entry(FUNCTION, &shim::demangle(original_name(&location.function))));
        }
        self.entries.extend(entry(SITE, location.line.to_string().as_bytes()));
        self.last = location;
        self.count += 1;
        self.count - 1
    }

    /// Only assembly can ask for a section that is not loaded.
    pub fn write(&self, module: &Module, identity: u64) {
        if self.count == 0 {
            return;
        }
        let mut text = String::new();
        for &byte in entry(MODULE, identity.to_string().as_bytes()).iter().chain(&self.entries) {
            match byte {
                b' '..=b'~' if !b"\"\\".contains(&byte) => text.push(byte.into()),
                _ => write!(text, "\\{byte:03o}").expect("a string takes any text"),
            }
        }
        let assembly =
            format!(".pushsection {SECTION},\"\",@progbits\n.ascii \"{text}\"\n.popsection\n");
        shim::append_assembly(module, &assembly);
    }
}

fn entry(tag: u8, text: &[u8]) -> Vec<u8> {
    [&[tag], text, &[0]].concat()
}
