//! Text, and where reports and complaints go.

use crate::evidence;
use crate::sys::{self, call};
use arrayvec::{ArrayString, ArrayVec};
use core::ffi::{CStr, c_int};
use core::fmt::{self, Arguments, Display, Write};
use memrezz_abi::evidence::{Evidence, finding};

/// Short text on the stack: a report must not depend on the heap.
pub type Text = ArrayString<1024>;

/// Writes one line.
#[macro_export]
macro_rules! say {
    ($out:expr, $($format:tt)*) => { $out.line(format_args!($($format)*)) };
}
pub use say;

/// What does not fit is left out.
pub fn text(content: Arguments) -> Text {
    let mut text = Text::new();
    _ = text.write_fmt(content);
    text
}

pub fn lossy(string: &CStr) -> impl Display {
    lossy_bytes(string.to_bytes())
}

/// Names and paths may hold anything, and must not break a line or drive the terminal.
pub fn lossy_bytes(bytes: &[u8]) -> impl Display {
    fmt::from_fn(move |out| {
        bytes.utf8_chunks().try_for_each(|chunk| {
            let invalid = chunk.invalid().iter().map(|_| '?');
            let mut characters =
                chunk.valid().chars().map(|c| if c.is_control() { '?' } else { c }).chain(invalid);
            characters.try_for_each(|character| out.write_char(character))
        })
    })
}

pub fn warn(message: Arguments) {
    say!(Output::to(libc::STDERR_FILENO), "=={}==MemRezz: {message}", call!(SYS_getpid));
}

/// For a problem with the set-up, as opposed to a bug in the program.
#[cold]
pub fn fatal(message: Arguments) -> ! {
    Output::nowhere().and(evidence::claim(finding::REFUSAL)).line(message);
    warn(message);
    sys::exit(2)
}

pub struct Output {
    descriptor: Option<c_int>,
    evidence: Option<&'static mut Evidence>,
    pending: ArrayVec<u8, 512>,
}

impl Output {
    fn to(descriptor: c_int) -> Self {
        Self { descriptor: Some(descriptor), evidence: None, pending: ArrayVec::new() }
    }

    pub fn nowhere() -> Self {
        Self { descriptor: None, evidence: None, pending: ArrayVec::new() }
    }

    /// Writes to the report in `evidence` as well.
    pub fn and(mut self, evidence: Option<&'static mut Evidence>) -> Self {
        self.evidence = evidence;
        self
    }

    /// A `log_path` that cannot be written must not lose the report.
    pub fn open(log_path: &str) -> Self {
        let descriptor = match log_path {
            "stderr" => None,
            "stdout" => Some(libc::STDOUT_FILENO),
            prefix => {
                let path = text(format_args!("{prefix}.{}\0", call!(SYS_getpid)));
                let flags = libc::O_WRONLY | libc::O_CREAT | libc::O_APPEND;
                let file = CStr::from_bytes_with_nul(path.as_bytes())
                    .ok()
                    .and_then(|path| sys::open(path, flags));
                if file.is_none() {
                    warn(format_args!(
                        "cannot write to log_path {prefix}; the report follows here"
                    ));
                }
                file
            }
        };
        Self::to(descriptor.unwrap_or(libc::STDERR_FILENO))
    }

    pub fn line(&mut self, content: Arguments) {
        _ = writeln!(self, "{content}");
        self.flush();
    }

    fn flush(&mut self) {
        if let Some(evidence) = &mut self.evidence {
            evidence.report.extend(&self.pending);
        }
        if let Some(descriptor) = self.descriptor {
            sys::write_all(descriptor, &self.pending);
        }
        self.pending.clear();
    }
}

impl Write for Output {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        for byte in text.bytes() {
            if self.pending.is_full() {
                self.flush();
            }
            self.pending.push(byte);
        }
        Ok(())
    }
}

impl Drop for Output {
    fn drop(&mut self) {
        if let Some(descriptor @ 3..) = self.descriptor {
            sys::close(descriptor);
        }
    }
}
