//! Turns addresses into functions and lines, by asking `llvm-symbolizer`.

use super::trace::{Location, Modules, Trace};
use crate::options::OPTIONS;
use crate::output::{Output, Text, lossy, lossy_bytes, program_path, say, text};
use crate::sys::{self, call};
use arrayvec::ArrayVec;
use core::cell::Cell;
use core::ffi::c_int;
use core::fmt::{self, Display, Write};
use core::marker::PhantomData;
use memrezz_abi::deep::is_system_header;
use memrezz_abi::symbols::source_name;

/// The one that came with the LLVM that MemRezz was built for, then any on the path.
const PROGRAMS: [&str; 2] = [
    match option_env!("MEMREZZ_SYMBOLIZER") {
        Some(path) => path,
        None => "",
    },
    "llvm-symbolizer",
];

/// For one address. Reading the debugging information of a large program takes seconds.
const PATIENCE_NANOSECONDS: u64 = 10_000_000_000;
/// More lines than any address has inlined frames for.
const MOST_LINES: usize = 2048;

impl Location {
    pub fn path(&self) -> Text {
        if self.name.is_empty() {
            program_path()
        } else {
            text(format_args!("{}", lossy(self.name)))
        }
    }
}

/// Without all up to the end of `strip_path_prefix`.
fn stripped(path: &str) -> &str {
    path.split_once(OPTIONS.strip_path_prefix).map_or(path, |(_, rest)| rest)
}

fn module_and_offset<M: Modules>(address: usize) -> impl Display {
    fmt::from_fn(move |out| match M::locate(address) {
        Some(location) => write!(out, "({}+{:#x})", location.path(), location.offset),
        None => write!(out, "(<unknown module>)"),
    })
}

struct Helper {
    id: isize,
    socket: c_int,
    /// For its present answer, on the monotonic clock. 0 once it has been given up.
    deadline: Cell<u64>,
}

impl Helper {
    fn start() -> Option<Self> {
        let (mut sockets, kind) = ([0 as c_int; 2], libc::SOCK_STREAM | libc::SOCK_CLOEXEC);
        (call!(SYS_socketpair, libc::AF_UNIX, kind, 0, sockets.as_mut_ptr()) == 0).then_some(())?;
        let id = call!(SYS_fork);
        if id == 0 {
            // A copy above the standard descriptors survives whichever of them were closed.
            let socket = call!(SYS_fcntl, sockets[1], libc::F_DUPFD_CLOEXEC, 3);
            call!(SYS_dup2, socket, libc::STDIN_FILENO);
            call!(SYS_dup2, socket, libc::STDOUT_FILENO);
            let nowhere = sys::open(c"/dev/null", libc::O_WRONLY).unwrap_or(-1);
            call!(SYS_dup2, nowhere, libc::STDERR_FILENO);
            // The symbolizer needs libraries such as libxml2, and cannot use the target's builds.
            for name in [c"LD_LIBRARY_PATH", c"LD_PRELOAD"] {
                // SAFETY: the name is terminated, and this process has one thread.
                unsafe { libc::unsetenv(name.as_ptr()) };
            }
            for program in [OPTIONS.external_symbolizer_path].into_iter().chain(PROGRAMS) {
                let program = text(format_args!("{program}\0"));
                let arguments =
                    [c"llvm-symbolizer".as_ptr(), c"--no-debuginfod".as_ptr(), core::ptr::null()];
                // SAFETY: the name and the list are terminated.
                unsafe { libc::execvp(program.as_ptr().cast(), arguments.as_ptr()) };
            }
            sys::exit(127);
        }
        sys::close(sockets[1]);
        Some(Self { id, socket: sockets[0], deadline: Cell::new(u64::MAX) })
    }

    /// Returns whether the question was sent.
    fn ask(&self, location: &Location) -> bool {
        let line = text(format_args!("CODE \"{}\" {:#x}\n", location.path(), location.offset));
        line.ends_with('\n')
            && self.deadline.get() != 0
            && call!(SYS_sendto, self.socket, line.as_ptr(), line.len(), libc::MSG_NOSIGNAL) > 0
    }

    /// The function and the source of each frame, up to the empty line after the last. A name may
    /// itself hold line breaks, as the message of a trap does, so only the source ends a frame.
    fn answer(&self) -> impl Iterator<Item = (Text, Text)> {
        self.deadline.set(sys::monotonic_nanoseconds() + PATIENCE_NANOSECONDS);
        let mut lines = core::iter::from_fn(|| self.line()).take(MOST_LINES);
        core::iter::from_fn(move || {
            let function = lines.next().filter(|line| !line.is_empty())?;
            let source = lines.find(|line| is_source(line));
            if source.is_none() {
                self.deadline.set(0);
            }
            Some((function, source?))
        })
    }

    /// `None` once the process has died, or has run out of time.
    fn line(&self) -> Option<Text> {
        let (mut line, mut byte) = (ArrayVec::<u8, 1000>::new(), [0]);
        while self.can_read() && sys::read(self.socket, &mut byte) == 1 {
            if byte == *b"\n" {
                return Some(text(format_args!("{}", lossy_bytes(&line))));
            }
            // Of a long path, the numbers at the end must stay.
            if line.is_full() {
                line.remove(line.len() / 2);
            }
            line.push(byte[0]);
        }
        self.deadline.set(0);
        None
    }

    fn can_read(&self) -> bool {
        let mut socket = libc::pollfd { fd: self.socket, events: libc::POLLIN, revents: 0 };
        let wait = || match self.deadline.get().checked_sub(sys::monotonic_nanoseconds()) {
            Some(left) => call!(SYS_poll, &raw mut socket, 1, left / 1_000_000),
            None => 0,
        };
        sys::retry(wait) == 1
    }
}

/// Whether `line` ends as `file:line:column` does.
fn is_source(line: &str) -> bool {
    line.rsplitn(3, ':').take(2).filter(|number| number.parse::<u32>().is_ok()).count() == 2
}

impl Drop for Helper {
    fn drop(&mut self) {
        sys::close(self.socket);
        if sys::kill(self.id as c_int, libc::SIGKILL) {
            sys::retry(|| call!(SYS_wait4, self.id, 0, 0, 0));
        }
    }
}

pub struct Symbolizer<M>(Option<Helper>, PhantomData<M>);

impl<M: Modules> Symbolizer<M> {
    pub fn start() -> Self {
        Self(OPTIONS.symbolize.then(Helper::start).flatten(), PhantomData)
    }

    /// For names that a verdict depends on.
    pub fn insist() -> Self {
        Self(Helper::start(), PhantomData)
    }

    /// Leaves frames as a module and an offset.
    pub fn none() -> Self {
        Self(None, PhantomData)
    }

    /// Visits the function and source of each frame at `address`, inlined ones first. Visits at
    /// least once, with what is known.
    pub fn for_each_frame(
        &self,
        address: usize,
        mut visit: impl FnMut(Option<&str>, Option<&str>),
    ) {
        let mut has_visited = false;
        if let (Some(process), Some(location)) = (&self.0, M::locate(address))
            && process.ask(&location)
        {
            let shows_source =
                M::SHOWS_C_LIBRARY_SOURCE || M::locate_outside_c_library(address).is_some();
            for (function, source) in process.answer() {
                let known = |answer: &&str| {
                    !answer.is_empty() && !answer.starts_with("??") && !answer.starts_with(':')
                };
                let source = source.trim_end_matches(":0");
                visit(
                    Some(source_name(&function)).filter(known),
                    shows_source.then_some(source).filter(known),
                );
                has_visited = true;
            }
        }
        if !has_visited {
            visit(None, None);
        }
    }

    pub fn print(&mut self, out: &mut Output, trace: &Trace) {
        let (mut number, mut token) = (0, Text::new());
        if let Some(function) = trace.function {
            let (address, function) = (M::stand_in(), lossy(function));
            say!(out, "    #0 {address:#x} in {function} {}", module_and_offset::<M>(address));
            number += 1;
        }
        for &address in &trace.frames {
            let module = module_and_offset::<M>(address);
            self.for_each_frame(address, |function, source| {
                if number < OPTIONS.dedup_token_length {
                    let dashes = if token.is_empty() { "" } else { "--" };
                    _ = write!(token, "{dashes}{}", function.unwrap_or_default());
                }
                let frame = format_args!("    #{number} {address:#x}");
                match (function, source.map(stripped)) {
                    (Some(function), Some(source)) => say!(out, "{frame} in {function} {source}"),
                    (Some(function), None) => say!(out, "{frame} in {function} {module}"),
                    (None, _) => say!(out, "{frame}  {module}"),
                }
                number += 1;
            });
        }
        say!(out, "");
        if !token.is_empty() {
            say!(out, "DEDUP_TOKEN: {token}");
        }
    }

    /// The innermost function outside the C library and the system's headers.
    pub fn own_function(&self, trace: &Trace) -> Option<Text> {
        trace.frames.iter().filter(|&&it| M::locate_outside_c_library(it).is_some()).find_map(
            |&address| {
                let mut own = None;
                self.for_each_frame(address, |function, source| {
                    if !source.is_some_and(is_system_header) {
                        own.get_or_insert(function.map(|name| text(format_args!("{name}"))));
                    }
                });
                own
            },
        )?
    }

    /// The innermost frame that has a source line, or else the innermost.
    pub fn summary(&self, trace: &Trace) -> Text {
        let (mut with_source, mut innermost) = (None, None);
        let is_own = |address: &&usize| M::locate_outside_c_library(**address).is_some();
        for &address in trace.frames.iter().filter(is_own).take(8) {
            let module = module_and_offset::<M>(address);
            self.for_each_frame(address, |function, source| {
                _ = match (function, source.map(stripped)) {
                    (Some(function), Some(source)) => {
                        with_source.get_or_insert(text(format_args!("{source} in {function}")))
                    }
                    (Some(function), None) => {
                        innermost.get_or_insert(text(format_args!("{module} in {function}")))
                    }
                    (None, _) => innermost.get_or_insert(text(format_args!("{module}"))),
                }
            });
            if with_source.is_some() {
                break;
            }
        }
        with_source
            .or(innermost)
            .unwrap_or_else(|| text(format_args!("{}", module_and_offset::<M>(trace.top()))))
    }
}
