//! Building programs for each guest.

use crate::support::{Workspace, finish, source};

#[derive(Clone, Copy)]
pub struct Guest(pub &'static str);

pub const X86_64: Guest = Guest("x86_64");
pub const AARCH64: Guest = Guest("aarch64");

impl Guest {
    /// A workspace with `file`, which is relative to the repository, built as `./target`.
    #[track_caller]
    pub fn with(self, file: &str, flags: &str) -> Workspace {
        let work = Workspace::empty();
        self.build(&work, file, &format!("{flags} -o target"));
        work
    }

    /// Stripped, unless `flags` has `-g`.
    #[track_caller]
    pub fn build(self, work: &Workspace, file: &str, flags: &str) {
        let driver = if file.ends_with(".c") { "gcc" } else { "g++" };
        let strip = if flags.split(' ').any(|flag| flag == "-g") { "" } else { "-s" };
        let compiler = format!("{}-linux-gnu-{driver}", self.0);
        let mut compiler = work.command(compiler, &format!("-w -pthread {strip}"));
        finish(compiler.arg(source(file)).args(flags.split_whitespace())).expect(0, "");
    }
}

/// Makes each function, which takes a [`Guest`], a test for each.
macro_rules! on_both {
    ($($test:ident)*) => {$(
        mod $test {
            #[test]
            fn x86_64() {
                super::$test(crate::guest::X86_64);
            }

            #[test]
            fn aarch64() {
                super::$test(crate::guest::AARCH64);
            }
        }
    )*};
}
pub(crate) use on_both;
