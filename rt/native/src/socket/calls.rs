//! What the C library's functions do in a server. They take the place of the originals behind the
//! checks, and leave every descriptor but a [`Fake`] to the library.

use super::address::{Address, LOOPBACK, LOOPBACK_6};
use super::client::client;
use super::fake::{self, Fake, Role};
use super::waits::{FOR_EVER, is_sleep_a_wait, wait};
use crate::linkage;
use crate::sys::{self, call, peek, poke, view};
use core::ffi::c_int;
use core::mem::offset_of;
use libc::*;

type Arguments = [usize; 6];
/// With an error negated. `None` leaves the call to the library.
type Answer = Option<isize>;

/// `$original` is the library's function, which takes arguments as registers.
macro_rules! stand_ins {
    ($original:ident; $($($name:ident)|+: $arguments:pat => $answer:expr;)*) => {
        pub fn redirect() {$($({
            static ORIGINAL: crate::sync::Setting<usize> = crate::sync::Setting::new(0);
            extern "C" fn stand_in(a: usize, b: usize, c: usize, d: usize, e: usize, f: usize) -> isize {
                let ($original, $arguments) = (Library(*ORIGINAL), [a, b, c, d, e, f]);
                #[allow(clippy::redundant_closure_call, reason = "a row may return early")]
                match (|| -> Answer { $answer })() {
                    None => $original.call([a, b, c, d, e, f]),
                    Some(error @ ..0) => { sys::set_errno(-error as c_int); -1 }
                    Some(result) => result,
                }
            }
            ORIGINAL.set(linkage::replace_original(stringify!($name), stand_in as *const () as usize));
        })+)*}
    };
}

#[derive(Clone, Copy)]
struct Library(usize);

impl Library {
    fn call(self, [a, b, c, d, e, f]: Arguments) -> isize {
        type Function = extern "C" fn(usize, usize, usize, usize, usize, usize) -> isize;
        // SAFETY: the calling convention passes these in registers, and ignores those not needed.
        unsafe { core::mem::transmute::<usize, Function>(self.0)(a, b, c, d, e, f) }
    }

    /// For a function that returns an `int`.
    fn answer(self, arguments: Arguments) -> isize {
        match self.call(arguments) as c_int {
            ..0 => error(sys::errno()),
            result => result as isize,
        }
    }
}

fn error(number: c_int) -> isize {
    -number as isize
}

stand_ins! { library;
    socket: [family, kind, ..] => make(family as c_int, kind as c_int);
    bind: [fd, address, size, ..] => bind_to(fd, address, size as socklen_t);
    listen: [fd, ..] => { Fake::of(fd)?.open_as_door(fd); Some(0) };
    connect: [fd, ..] => Some(if Fake::of(fd)?.is_stream { error(ECONNREFUSED) } else { 0 });
    shutdown: [fd, ..] => (Fake::of(fd)?.role != Role::Connection).then_some(0);
    accept: [fd, to, size, ..] => admit(fd, to, size, 0);
    accept4: [fd, to, size, flags, ..] => admit(fd, to, size, flags as c_int);
    getsockname: [fd, to, size, ..] => { Fake::of(fd)?.address.give(to, size); Some(0) };
    getpeername: [fd, to, size, ..] => { Fake::of(fd)?.address.of_client().give(to, size); Some(0) };
    setsockopt: [fd, level, name, ..] => set_option(fd, level as c_int, name as c_int);
    getsockopt: [fd, level, name, to, size, _] => option(fd, level as c_int, name as c_int, to, size);
    // A Unix socket has no file.
    chmod | chown: [path, ..] => (path != 0 && fake::is_bound_to(sys::c_string(path as _).to_bytes())).then_some(0);

    read | __read_chk: [fd, to, n, ..] => receive_into(fd, to, n, 0, 0, 0);
    recv: [fd, to, n, flags, ..] => receive_into(fd, to, n, flags, 0, 0);
    __recv_chk: [fd, to, n, _, flags, _] => receive_into(fd, to, n, flags, 0, 0);
    recvfrom: [fd, to, n, flags, from, size] => receive_into(fd, to, n, flags, from, size);
    readv: [fd, list, n, ..] => receive(fd, &Fake::of(fd)?, &mut message_of(list, n as c_int as usize), 0);
    recvmsg: [fd, message, flags, ..] => receive_message(fd, message, flags);
    recvmmsg: [fd, list, _, flags, ..] => receive_messages(fd, list, flags);

    write | send | sendto: [fd, _, n, ..] => drop_sent(fd, || n as isize);
    writev: [fd, list, n, ..] => drop_sent(fd, || total(list, n as c_int as usize));
    sendmsg: [fd, message, ..] => drop_sent(fd, || size_of_message(message));
    sendmmsg: [fd, list, n, ..] => drop_sent(fd, || drop_messages(list, n as c_uint as usize));
    sendfile | sendfile64 | vdprintf | __vdprintf_chk: [fd, b, c, d, ..] => to_nowhere(fd, |fd| library.answer([fd, b, c, d, 0, 0]));
    dup2 | dup3: [fd, new, flags, ..] => as_standard_stream(fd, new, |fd| library.answer([fd, new, flags, 0, 0, 0]));
    fdopen: [fd, mode, ..] => Fake::of(fd).map(|_| open_stream(fd, mode));

    sleep | usleep | nanosleep: _ => is_sleep_a_wait().then_some(0);
    poll | __poll_chk: [list, n, time, room, ..] => wait_on(n, milliseconds(time), || library.answer([list, n, 0, room, 0, 0]));
    ppoll | __ppoll_chk: [list, n, time, mask, room, _] => wait_on(n, duration(time, 1), || library.answer([list, n, no_time(), mask, room, 0]));
    select: [n, a, b, c, time, _] => wait_on_sets(n, [a, b, c], duration(time, 1000), || library.answer([n, a, b, c, [0u64; 2].as_mut_ptr() as usize, 0]));
    pselect: [n, a, b, c, time, mask] => wait_on_sets(n, [a, b, c], duration(time, 1), || library.answer([n, a, b, c, no_time(), mask]));
    epoll_wait | epoll_pwait: [fd, list, n, time, mask, _] => wait_on(1, milliseconds(time), || library.answer([fd, list, n, 0, mask, 0]));
}

fn make(family: c_int, kind: c_int) -> Answer {
    let is_stream = match kind & !fake::FLAGS {
        SOCK_STREAM | SOCK_SEQPACKET => true,
        SOCK_DGRAM => false,
        _ => return None,
    };
    [AF_INET, AF_INET6, AF_UNIX].contains(&family).then(|| {
        let made = fake::make(Address::unbound(family), is_stream, Role::Unused, kind);
        made.map_or(error(EMFILE), |descriptor| descriptor as isize)
    })
}

fn bind_to(descriptor: usize, address: usize, size: socklen_t) -> Answer {
    let fake = Fake::of(descriptor)?;
    fake.update(|it| it.address.bind(address, size as usize));
    if !fake.is_stream {
        fake.open_as_door(descriptor);
    }
    Some(0)
}

fn timeout_of(descriptor: usize, flags: c_int) -> u64 {
    let blocks = flags & MSG_DONTWAIT == 0
        && call!(SYS_fcntl, descriptor, F_GETFL) as c_int & O_NONBLOCK == 0;
    if blocks { FOR_EVER } else { 0 }
}

fn admit(descriptor: usize, address: usize, size_at: usize, flags: c_int) -> Answer {
    let door = Fake::of(descriptor).filter(|it| it.role == Role::Door && it.is_stream)?;
    let connect = || client().connect(&door, flags);
    let Some(connection) = connect().or_else(|| wait(timeout_of(descriptor, 0), connect)) else {
        return Some(error(EAGAIN));
    };
    door.address.of_client().give(address, size_at);
    Some(connection as isize)
}

fn set_option(descriptor: usize, level: c_int, name: c_int) -> Answer {
    let fake = Fake::of(descriptor)?;
    if matches!((level, name), (IPPROTO_IP, IP_PKTINFO) | (IPPROTO_IPV6, IPV6_RECVPKTINFO)) {
        fake.update(|it| it.wants_destination = true);
    }
    Some(0)
}

fn option(descriptor: usize, level: c_int, name: c_int, to: usize, size_at: usize) -> Answer {
    let fake = Fake::of(descriptor)?;
    let value = match (level, name) {
        (SOL_SOCKET, SO_TYPE) => {
            if fake.is_stream {
                SOCK_STREAM
            } else {
                SOCK_DGRAM
            }
        }
        (SOL_SOCKET, SO_DOMAIN) => fake.address.family(),
        (SOL_SOCKET, SO_ACCEPTCONN) => (fake.role == Role::Door && fake.is_stream).into(),
        (SOL_SOCKET, _) => return None,
        // Servers turn away a client whose packets have options.
        (IPPROTO_IP, IP_OPTIONS) => {
            poke::<socklen_t>(size_at, 0);
            0
        }
        _ => 0,
    };
    let size = peek::<socklen_t>(size_at) as usize;
    sys::zero(to..to + size);
    sys::copy(to, &raw const value as usize, size.min(size_of_val(&value)));
    Some(0)
}

fn message_of(vectors: usize, count: usize) -> msghdr {
    msghdr { msg_iov: vectors as _, msg_iovlen: count, ..sys::zeroed() }
}

fn receive(descriptor: usize, fake: &Fake, message: &mut msghdr, flags: usize) -> Answer {
    if fake.role == Role::Door && !fake.is_stream {
        client().send_datagram(fake);
    } else if fake.role != Role::Connection {
        return Some(error(if fake.is_stream { ENOTCONN } else { ECONNREFUSED }));
    }
    let flags = flags as c_int;
    let wants_all = fake.is_stream && flags & MSG_WAITALL != 0;
    let mut attempt = || {
        if wants_all && !has_all(descriptor, total(message.msg_iov as usize, message.msg_iovlen)) {
            return None;
        }
        Some(call!(SYS_recvmsg, descriptor, &raw mut *message, flags | MSG_DONTWAIT))
            .filter(|&it| it != error(EAGAIN))
    };
    attempt()
        .or_else(|| wait(timeout_of(descriptor, flags), attempt))
        .inspect(note_progress)
        .or(Some(error(EAGAIN)))
}

/// Or all that there will be.
fn has_all(descriptor: usize, wanted: isize) -> bool {
    let (mut unread, mut end) =
        (0 as c_int, pollfd { fd: descriptor as c_int, events: POLLRDHUP, revents: 0 });
    call!(SYS_ioctl, descriptor, FIONREAD, &raw mut unread);
    unread as isize >= wanted || call!(SYS_poll, &raw mut end, 1, 0) == 1
}

fn receive_into(
    descriptor: usize,
    to: usize,
    size: usize,
    flags: usize,
    from: usize,
    size_at: usize,
) -> Answer {
    let (fake, vector) = (Fake::of(descriptor)?, iovec { iov_base: to as _, iov_len: size });
    let result = receive(descriptor, &fake, &mut message_of(&raw const vector as usize, 1), flags)?;
    if result >= 0 {
        fake.address.of_client().give(from, size_at);
    }
    Some(result)
}

fn receive_message(descriptor: usize, at: usize, flags: usize) -> Answer {
    let (fake, given) = (Fake::of(descriptor)?, peek::<msghdr>(at));
    let mut bare = message_of(given.msg_iov as usize, given.msg_iovlen);
    let result = receive(descriptor, &fake, &mut bare, flags)?;
    if result >= 0 {
        poke(
            at,
            msghdr {
                msg_flags: bare.msg_flags,
                msg_controllen: tell_destination(&fake, &given),
                ..given
            },
        );
        fake.address
            .of_client()
            .give(given.msg_name as usize, at + offset_of!(msghdr, msg_namelen));
    }
    Some(result)
}

/// Returns the size of the control message.
fn tell_destination(fake: &Fake, message: &msghdr) -> usize {
    let interface = 1u32.to_ne_bytes();
    let (cmsg_level, cmsg_type, parts): (_, _, [&[u8]; 3]) = match fake.address.family() {
        AF_INET => (IPPROTO_IP, IP_PKTINFO, [&interface, &LOOPBACK, &LOOPBACK]),
        _ => (IPPROTO_IPV6, IPV6_PKTINFO, [&LOOPBACK_6, &interface, &[]]),
    };
    let (start, bytes) = (message.msg_control as usize, parts.into_iter().flatten());
    let cmsg_len = size_of::<cmsghdr>() + bytes.clone().count();
    if !fake.wants_destination || message.msg_controllen < cmsg_len {
        return 0;
    }
    poke(start, cmsghdr { cmsg_len, cmsg_level, cmsg_type });
    bytes.zip(start + size_of::<cmsghdr>()..).for_each(|(&byte, at)| poke(at, byte));
    cmsg_len
}

fn receive_messages(descriptor: usize, list: usize, flags: usize) -> Answer {
    let size = receive_message(descriptor, list, flags & !MSG_WAITFORONE as usize)?;
    if size >= 0 {
        poke(list + offset_of!(mmsghdr, msg_len), size as c_uint);
    }
    Some(if size < 0 { size } else { 1 })
}

fn drop_sent(descriptor: usize, count: impl FnOnce() -> isize) -> Answer {
    Fake::of(descriptor).map(|_| count()).inspect(note_progress)
}

fn note_progress(&count: &isize) {
    if count > 0 {
        client().note_progress();
    }
}

fn total(vectors: usize, count: usize) -> isize {
    let vectors = view::<iovec>(vectors, count.min(UIO_MAXIOV as usize));
    vectors.iter().fold(0, |sum: isize, it| sum.saturating_add_unsigned(it.iov_len))
}

fn size_of_message(at: usize) -> isize {
    let message: msghdr = peek(at);
    total(message.msg_iov as usize, message.msg_iovlen)
}

fn drop_messages(list: usize, count: usize) -> isize {
    for at in (list..).step_by(size_of::<mmsghdr>()).take(count) {
        poke(at + offset_of!(mmsghdr, msg_len), size_of_message(at) as c_uint);
    }
    count as isize
}

fn to_nowhere(descriptor: usize, write: impl FnOnce(usize) -> isize) -> Answer {
    let nowhere = Fake::of(descriptor).and_then(|_| sys::open(c"/dev/null", O_WRONLY))?;
    let result = write(nowhere as usize);
    sys::close(nowhere);
    Some(result).inspect(note_progress)
}

/// The library's own streams call no stand-in, so they must never have to wait.
fn as_standard_stream(
    descriptor: usize,
    number: usize,
    copy: impl FnOnce(usize) -> isize,
) -> Answer {
    if number as c_int == STDIN_FILENO && Fake::of(descriptor)?.role == Role::Connection {
        client().hang_up();
    }
    matches!(number as c_int, STDOUT_FILENO | STDERR_FILENO)
        .then(|| to_nowhere(descriptor, copy))?
}

/// A stream whose reads and writes come here.
fn open_stream(descriptor: usize, mode: usize) -> isize {
    /// Of `_fileno`, in glibc's `FILE`.
    const DESCRIPTOR_OFFSET: usize = 0x70;
    #[repr(C)]
    struct Functions {
        read: extern "C" fn(usize, usize, usize) -> isize,
        write: extern "C" fn(usize, usize, usize) -> usize,
        seek: usize,
        close: extern "C" fn(c_int) -> c_int,
    }
    extern "C" fn read(descriptor: usize, to: usize, size: usize) -> isize {
        let result = receive_into(descriptor, to, size, 0, 0, 0).unwrap_or(error(EBADF));
        if result < 0 {
            sys::set_errno(-result as c_int);
        }
        result.max(-1)
    }
    extern "C" fn write(_: usize, _: usize, size: usize) -> usize {
        size
    }
    extern "C" fn close(descriptor: c_int) -> c_int {
        real!(close as fn(c_int) -> c_int)(descriptor)
    }
    let open = real!(fopencookie as fn(usize, usize, Functions) -> usize);
    let stream = open(descriptor, mode, Functions { read, write, seek: 0, close });
    if stream != 0 {
        poke(stream + DESCRIPTOR_OFFSET, descriptor as c_int);
    }
    stream as isize
}

fn milliseconds(time: usize) -> u64 {
    u64::try_from(time as c_int).map_or(FOR_EVER, |time| time * 1_000_000)
}

/// Of a `timespec` or a `timeval`, whose second field counts in `unit` nanoseconds.
fn duration(at: usize, unit: u64) -> u64 {
    let Some([seconds, rest]) = (at != 0).then(|| peek::<[u64; 2]>(at)) else { return FOR_EVER };
    seconds.saturating_mul(1_000_000_000).saturating_add(rest.saturating_mul(unit))
}

fn no_time() -> usize {
    static ZERO: [u64; 2] = [0; 2];
    ZERO.as_ptr() as usize
}

/// A wait on no descriptor is a sleep.
fn wait_on(descriptors: usize, timeout: u64, mut ask: impl FnMut() -> isize) -> Answer {
    (descriptors as c_int > 0)
        .then(|| wait(timeout, || Some(ask()).filter(|&ready| ready != 0)).unwrap_or(0))
}

/// `select` clears its sets when nothing is ready.
fn wait_on_sets(count: usize, sets: [usize; 3], timeout: u64, ask: impl Fn() -> isize) -> Answer {
    let size = ((count as c_int).max(0) as usize).div_ceil(8).min(size_of::<fd_set>());
    let mut saved = [[0u8; size_of::<fd_set>()]; 3];
    let pairs =
        saved.iter_mut().map(|it| it.as_mut_ptr() as usize).zip(sets).filter(|&(_, set)| set != 0);
    let pairs: arrayvec::ArrayVec<_, 3> = pairs.collect();
    pairs.iter().for_each(|&(saved, set)| sys::copy(saved, set, size));
    wait_on(size * pairs.len(), timeout, || {
        pairs.iter().for_each(|&(saved, set)| sys::copy(set, saved, size));
        ask()
    })
}
