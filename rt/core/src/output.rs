//! Text, and where reports and complaints go.

use crate::evidence;
use crate::options::OPTIONS;
use crate::sync::Setting;
use crate::sys::{self, call};
use arrayvec::{ArrayString, ArrayVec};
use core::ffi::{CStr, c_int};
use core::fmt::{self, Arguments, Display, Write};
use memrezz_abi::channel::List;
use memrezz_abi::evidence::{Evidence, finding};

/// Where the program has asked for reports to go, in place of `log_path`.
pub static LOG_DESCRIPTOR: Setting<Option<c_int>> = Setting::new(None);

/// A copy of a report, for the program itself.
pub type Transcript = List<u8, { 1 << 16 }>;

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

/// This process's file under `log_path`, with a zero after it.
pub fn log_file() -> Option<Text> {
    let (prefix, suffix, id) = (OPTIONS.log_path, OPTIONS.log_suffix, call!(SYS_getpid));
    let program = program_path();
    let name = program.rsplit('/').next().filter(|_| OPTIONS.log_exe_name);
    let (dot, name) = name.map_or(("", ""), |name| (".", name));
    (!["stdout", "stderr"].contains(&prefix))
        .then(|| text(format_args!("{prefix}{dot}{name}.{id}{suffix}\0")))
}

pub fn program_path() -> Text {
    let mut path = [0u8; 1024];
    let length = call!(SYS_readlink, c"/proc/self/exe".as_ptr(), path.as_mut_ptr(), path.len());
    text(format_args!("{}", lossy_bytes(&path[..length.max(0) as usize])))
}

/// A file that the user has written for the runtime. `None` if it cannot be read.
pub fn read_text(path: &str) -> Option<&'static str> {
    let name = text(format_args!("{path}\0"));
    let bytes = sys::read_file(CStr::from_bytes_with_nul(name.as_bytes()).ok()?)?;
    let content = str::from_utf8(bytes.leak()).ok().filter(|it| !it.contains('\0'));
    content.or_else(|| fatal(format_args!("{path} is not UTF-8; save it as that")))
}

pub struct Output {
    descriptor: Option<c_int>,
    evidence: Option<&'static mut Evidence>,
    pub transcript: Option<&'static mut Transcript>,
    pending: ArrayVec<u8, 512>,
}

impl Output {
    fn to(descriptor: c_int) -> Self {
        let mut output = Self::nowhere();
        output.descriptor = Some(descriptor);
        output
    }

    pub fn nowhere() -> Self {
        Self { descriptor: None, evidence: None, transcript: None, pending: ArrayVec::new() }
    }

    /// Writes to the report in `evidence` as well.
    pub fn and(mut self, evidence: Option<&'static mut Evidence>) -> Self {
        self.evidence = evidence;
        self
    }

    /// Where reports go. A `log_path` that cannot be written must not lose one.
    pub fn log() -> Self {
        let open = |path: Text| {
            let path = CStr::from_bytes_with_nul(path.as_bytes()).ok();
            let flags = libc::O_WRONLY | libc::O_CREAT | libc::O_APPEND;
            let file = path.and_then(|path| sys::open(path, flags));
            if file.is_none() {
                let prefix = OPTIONS.log_path;
                warn(format_args!("cannot write to log_path {prefix}; the report follows here"));
            }
            file
        };
        let descriptor = match *LOG_DESCRIPTOR {
            Some(descriptor) => {
                Some(call!(SYS_fcntl, descriptor, libc::F_DUPFD_CLOEXEC, 3) as c_int)
            }
            None if OPTIONS.log_path == "stdout" => Some(libc::STDOUT_FILENO),
            None => log_file().and_then(open),
        };
        Self::to(descriptor.filter(|&it| it >= 0).unwrap_or(libc::STDERR_FILENO))
    }

    pub fn line(&mut self, content: Arguments) {
        _ = writeln!(self, "{content}");
        self.flush();
    }

    fn flush(&mut self) {
        if let Some(evidence) = &mut self.evidence {
            evidence.report.extend(&self.pending);
        }
        if let Some(transcript) = &mut self.transcript {
            transcript.extend(&self.pending);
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
