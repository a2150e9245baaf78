//! The client: it knocks at each of the server's doors until one opens, sends the input, and hangs up.

use super::fake::{self, Fake, Role};
use crate::environment::path_in;
use crate::sync::{Lock, Setting};
use crate::sys::{self, call};
use crate::{fuzzer, server};
use alloc::vec::Vec;
use core::ffi::c_int;
use core::sync::atomic::{AtomicBool, AtomicI32, AtomicU32, AtomicUsize, Ordering::*};
use libc::{MSG_DONTWAIT, MSG_NOSIGNAL, STDIN_FILENO};
use memrezz_abi::channel::AT_INPUT;
use memrezz_abi::evidence::INPUT_VARIABLE;
use memrezz_rt_core::input::set_aside;

/// The most that UDP carries.
const LONGEST_DATAGRAM: usize = 65_507;

pub struct Client {
    has_begun: AtomicBool,
    /// The process that the run began in, once it has forked.
    root: AtomicI32,
    /// How many doors it has knocked at. The last still shows the knock.
    knocks: AtomicUsize,
    is_admitted: AtomicBool,
    sent: AtomicUsize,
    has_hung_up: AtomicBool,
    /// Waits that have returned at once, since the server last took or sent a byte.
    pub futile_calls: AtomicU32,
    /// Calls that have found something.
    pub fruitful_calls: AtomicU32,
    /// One thread at a time decides whether the server waits.
    pub has_watcher: AtomicBool,
}

pub enum Step {
    Taken,
    /// The server waits at none of its doors.
    Ignored,
    Done,
}

static OWN: Client = Client {
    has_begun: AtomicBool::new(false),
    root: AtomicI32::new(0),
    knocks: AtomicUsize::new(0),
    is_admitted: AtomicBool::new(false),
    sent: AtomicUsize::new(0),
    has_hung_up: AtomicBool::new(false),
    futile_calls: AtomicU32::new(0),
    fruitful_calls: AtomicU32::new(0),
    has_watcher: AtomicBool::new(false),
};
static CLIENT: Setting<&Client> = Setting::new(&OWN);
static SOURCE: Setting<Option<c_int>> = Setting::new(None);
static INPUT: Lock<Option<&'static [u8]>> = Lock::new(None);

pub fn client() -> &'static Client {
    *CLIENT
}

/// The server itself gets an empty one. Only AFL++'s file is read later, since many servers close
/// all that they inherit.
pub fn take_standard_input() {
    if !fuzzer::is_present() {
        // MemRezz's commands tell by the access time whether the server has taken its input.
        let flags = call!(SYS_fcntl, STDIN_FILENO, libc::F_GETFL);
        call!(SYS_fcntl, STDIN_FILENO, libc::F_SETFL, flags as c_int | libc::O_NOATIME);
        *INPUT.lock() = Some(Vec::leak(sys::read_to_end(STDIN_FILENO)));
        call!(SYS_fcntl, STDIN_FILENO, libc::F_SETFL, flags);
    }
    SOURCE.set(set_aside(STDIN_FILENO));
    if let Some(nothing) = sys::open(c"/dev/null", libc::O_RDWR).filter(|&it| it != STDIN_FILENO) {
        call!(SYS_dup2, nothing, STDIN_FILENO);
        sys::close(nothing);
    }
}

fn input() -> &'static [u8] {
    let read = || {
        let Some(source) = *SOURCE else { return &[][..] };
        call!(SYS_lseek, source, 0, libc::SEEK_SET);
        Vec::leak(sys::read_to_end(source))
    };
    server::runs()
        .and_then(|runs| runs.input())
        .unwrap_or_else(|| *INPUT.lock().get_or_insert_with(read))
}

/// Before the server forks.
pub fn share_with_children() {
    if SOURCE.is_some() && core::ptr::eq(client(), &OWN) {
        let shared = fuzzer::shared_memory::<Client>();
        sys::copy(shared as usize, &raw const OWN as usize, size_of::<Client>());
        // SAFETY: it now holds a client, and stays mapped.
        CLIENT.set(unsafe { &*shared });
        client().root.store(call!(SYS_getpid) as c_int, Relaxed);
    }
}

fn send(peer: c_int, bytes: &[u8]) -> usize {
    call!(SYS_sendto, peer, bytes.as_ptr(), bytes.len(), MSG_DONTWAIT | MSG_NOSIGNAL, 0, 0).max(0)
        as usize
}

/// Takes a knock or a datagram away.
fn clear(door: &Fake) {
    let mut knock = 0u8;
    call!(SYS_recvfrom, door.copy, &raw mut knock, 1, MSG_DONTWAIT, 0, 0);
}

impl Client {
    /// For the first wait of a server that has a door. Returns false until then.
    pub fn begin(&self) -> bool {
        if !self.has_begun.load(Relaxed) && fake::door(0).is_some() {
            server::late::start_before(AT_INPUT);
            // Runs share the doors from start-up, and one may have ended in the middle of a knock.
            (0..).map_while(fake::door).for_each(|door| clear(&door));
            self.has_begun.store(true, Relaxed);
        }
        self.has_begun.load(Relaxed)
    }

    pub fn root(&self) -> Option<c_int> {
        Some(self.root.load(Relaxed)).filter(|&root| root != 0)
    }

    fn is_admitted(&self) -> bool {
        self.is_admitted.load(Relaxed)
    }

    pub fn note_progress(&self) {
        self.futile_calls.store(0, Relaxed);
    }

    /// Whether the server has yet to close the connection.
    pub fn is_connected(&self) -> bool {
        let mut peer =
            libc::pollfd { fd: fake::peer_of_connection().unwrap_or(-1), events: 0, revents: 0 };
        peer.fd >= 0 && call!(SYS_poll, &raw mut peer, 1, 0) == 0
    }

    /// Takes back the last knock.
    fn withdraw(&self) {
        let last = self.knocks.load(Relaxed).checked_sub(1);
        last.and_then(fake::door).inspect(clear);
    }

    /// For a server that accepts or receives. Returns false if it has had the input.
    fn enter(&self) -> bool {
        let is_first = self.begin() && !self.is_admitted.swap(true, Relaxed);
        if is_first {
            self.withdraw();
            _ = path_in(INPUT_VARIABLE).filter(|_| !fuzzer::is_present()).map(sys::read_file);
            self.note_progress();
        }
        is_first
    }

    /// Returns the server's end of the connection, if it is the first.
    pub fn connect(&self, door: &Fake, flags: c_int) -> Option<c_int> {
        self.enter().then_some(())?;
        let own = fake::make(door.address.reached(), true, Role::Connection, flags)?;
        self.send_more();
        Some(own)
    }

    pub fn send_datagram(&self, door: &Fake) {
        if self.enter() {
            self.send_at(door);
            self.has_hung_up.store(true, Relaxed);
        }
    }

    fn send_at(&self, door: &Fake) {
        let input = if door.is_stream { b"k" } else { input() };
        send(door.peer, &input[..input.len().min(LONGEST_DATAGRAM)]);
    }

    fn send_more(&self) -> bool {
        let rest = input().get(self.sent.load(Relaxed)..).filter(|rest| !rest.is_empty());
        let count = fake::peer_of_connection().zip(rest).map_or(0, |(peer, rest)| send(peer, rest));
        self.sent.fetch_add(count, Relaxed);
        count > 0
    }

    pub fn hang_up(&self) -> bool {
        let Some(peer) =
            fake::peer_of_connection().filter(|_| !self.has_hung_up.swap(true, Relaxed))
        else {
            return false;
        };
        call!(SYS_shutdown, peer, libc::SHUT_WR) == 0
    }

    /// Whether the server still holds a connection with bytes that it has not read.
    pub fn has_unread(&self) -> bool {
        let mut bytes: c_int = 0;
        fake::peer_of_connection()
            .inspect(|&peer| _ = call!(SYS_ioctl, peer, libc::TIOCOUTQ, &raw mut bytes));
        bytes > 0
    }

    /// For a server that would wait. The end of the input comes only now: many servers drop what
    /// they have read if that follows at once.
    pub fn step(&self) -> Step {
        if self.is_admitted() {
            return if self.send_more() || self.hang_up() { Step::Taken } else { Step::Done };
        }
        self.withdraw();
        let Some(door) = fake::door(self.knocks.fetch_add(1, Relaxed)) else {
            self.knocks.store(0, Relaxed);
            return Step::Ignored;
        };
        self.send_at(&door);
        Step::Taken
    }
}
