//! A table for the fuzzer to read from the program's file, as [`memrezz_abi::sites`] describes.

use crate::shim;
use inkwell::module::Module;
use memrezz_abi::sites::MODULE;
use std::fmt::Write;

/// Holds its entries as the assembler reads them.
#[derive(Default)]
pub struct Table(String);

impl Table {
    pub fn add(&mut self, tag: u8, text: &[u8]) {
        for &byte in [tag].iter().chain(text).chain(&[0]) {
            match byte {
                b' '..=b'~' if !b"\"\\".contains(&byte) => self.0.push(byte.into()),
                _ => write!(self.0, "\\{byte:03o}").expect("a string takes any text"),
            }
        }
    }

    pub fn add_numbers(&mut self, tag: u8, numbers: impl IntoIterator<Item = usize>) {
        let words: Vec<_> = numbers.into_iter().map(|it| it.to_string()).collect();
        self.add(tag, words.join(" ").as_bytes());
    }

    pub fn append(&mut self, other: Self) {
        self.0 += &other.0;
    }

    /// Only assembly can ask for a section that is not loaded.
    pub fn write(&self, module: &Module, section: &str, identity: u64) {
        let mut head = Self::default();
        head.add(MODULE, identity.to_string().as_bytes());
        let text = head.0 + &self.0;
        let assembly =
            format!(".pushsection {section},\"\",@progbits\n.ascii \"{text}\"\n.popsection\n");
        shim::append_assembly(module, &assembly);
    }
}
