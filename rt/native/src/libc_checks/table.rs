//! The checked functions, one line each. List only what every supported C library has: a function
//! that the runtime defines also satisfies a build's probe for it. The `__isoc23_` forms are the
//! exception, since only the headers of a library that has them use them.

use super::strings::{Char, UNLIMITED, Wide, exact, folded};
use super::unread_output::standard_output;
use super::variadic::variadic;
use super::{Call, count, padded};
use crate::linkage::Original;
use crate::sys::peek;
use crate::{check, log};
use libc::{itimerspec, itimerval, rusage, sigset_t, time_t, timespec, tm};
use memrezz_rt_core::created_files::Name;

/// `$call` names the [`Call`] in each row. Names before a `|` share the row.
macro_rules! table {
    ($call:ident; $($($name:ident)|+: $arguments:tt $(-> $result:ty)? => $rule:expr;)*) => {
        $(table!(@names $call, [$($name)+], $arguments, ($($result)?), $rule);)*
    };
    (@names $call:ident, [$($name:ident)+], $arguments:tt, $result:tt, $rule:expr) => {
        $(table!(@row $call, $name, $arguments, $result, $rule);)+
    };
    (@row $call:ident, $name:ident, $arguments:tt, (), $rule:expr) => {
        table!(@row $call, $name, $arguments, (usize), $rule);
    };
    (@row $call:ident, $name:ident, ($($argument:ident),*), ($result:ty), $rule:expr) => {
        export! {
            fn $name($($argument: usize),*) -> $result {
                #[unsafe(link_section = "memrezz_originals")]
                static ORIGINAL: Original = Original::new(concat!(stringify!($name), "\0"));
                let $call = Call { original: &ORIGINAL, arguments: padded([$($argument),*]) };
                $rule
            }
        }
    };
}

const W: usize = Wide::SIZE;

// A fortified form takes the object's size as one more argument. Where that comes last it shares
// the plain form's row, which passes on a register that the plain form ignores.
table! { c;
    memcpy | mempcpy | __memcpy_chk | __mempcpy_chk: (to, from, n, room) => c.copies(to, from, n).run();
    memmove | __memmove_chk: (to, from, n, room) => c.moves(to, from, n).run();
    memset: (to, byte, n) => c.sets(to, byte as u8, n);
    __memset_chk: (to, byte, n, room) => c.writes(to, n).run();
    bcopy: (from, to, n) => c.moves(to, from, n).run();
    bzero | explicit_bzero | __explicit_bzero_chk: (to, n, room) => c.writes(to, n).run();
    swab: (from, to, n) => c.moves(to, from, super::bytes(n) & !1).run();
    memccpy: (to, from, byte, n) => c.copies(to, from, (0..n).find(|i| peek::<u8>(from + i) == byte as u8).map_or(n, |i| i + 1)).run();
    memcmp | bcmp | __memcmpeq: (left, right, n) => c.compares_bytes(left, right, n);
    memchr: (at, byte, n) => c.searches(at, 1, || n);
    rawmemchr: (at, byte) => c.searches(at, 1, || 0);
    memrchr: (at, byte, n) => c.reads(at, n).run();
    memmem: (at, n, needle, size) => { log::bytes((at, n.min(size)), (needle, size)); c.tells(c.reads(at, n).reads(needle, size).run()) };
    qsort | qsort_r: (base, n, size, compare, context) => c.writes(base, n.saturating_mul(size)).run();

    strlen: (s) => c.measures::<u8>(s, UNLIMITED);
    strnlen: (s, n) => c.measures::<u8>(s, n);
    strcpy | stpcpy | __strcpy_chk | __stpcpy_chk: (to, from, room) => c.copies_string::<u8>(to, from).run();
    strncpy | stpncpy | __strncpy_chk | __stpncpy_chk: (to, from, n, room) => c.copies_padded::<u8>(to, from, n).run();
    strcat | __strcat_chk: (to, from, room) => c.appends::<u8>(to, from, UNLIMITED).run();
    strncat | __strncat_chk: (to, from, n, room) => c.appends::<u8>(to, from, n).run();
    strdup | __strdup: (s) => c.duplicates::<u8>(s, UNLIMITED);
    strndup | __strndup: (s, n) => c.duplicates::<u8>(s, n);
    strcmp: (left, right) => c.compares::<u8>(left, right, UNLIMITED, exact);
    strncmp: (left, right, n) => c.compares::<u8>(left, right, n, exact);
    strcasecmp: (left, right) => c.compares::<u8>(left, right, UNLIMITED, folded);
    strncasecmp: (left, right, n) => c.compares::<u8>(left, right, n, folded);
    strcoll | strverscmp: (left, right) => c.string::<u8>(left).string::<u8>(right).run();
    strxfrm: (to, from, n) => c.string::<u8>(from).produces::<u8>(to, n);
    strchr | index | strchrnul: (s, byte) => c.finds::<u8>(s);
    strrchr | rindex: (s, byte) => c.string::<u8>(s).run();
    strpbrk: (s, set) => c.string::<u8>(set).finds::<u8>(s);
    strspn | strcspn: (s, set) => c.spans::<u8>(s, set);
    strstr | strcasestr: (s, needle) => c.finds_string::<u8>(s, needle);
    strtok | strtok_r: (s, set, rest) => c.splits::<u8>(s, set).then(|s| if s == 0 { c } else { c.string::<u8>(s) });
    strsep: (rest, set) => c.stores::<usize>(rest).string::<u8>(set).then(|s| if s == 0 { c } else { c.string::<u8>(s) });
    atoi | atol | atoll: (s) => c.parses_decimal(s).run();
    atof: (s) -> f64 => c.parses_float(s);
    strtol | strtoul | strtoll | strtoull | strtoimax | strtoumax: (s, end, base) => c.parses::<u8, _>(s, end);
    __isoc23_strtol | __isoc23_strtoul | __isoc23_strtoll | __isoc23_strtoull: (s, end, base) => c.parses::<u8, _>(s, end);
    __isoc23_strtoimax | __isoc23_strtoumax: (s, end, base) => c.parses::<u8, _>(s, end);
    strtod | strtof: (s, end) -> f64 => c.parses::<u8, _>(s, end);
    strftime: (to, n, format, time) => c.string::<u8>(format).produces::<u8>(to, n);

    wmemcpy | wmempcpy | __wmemcpy_chk | __wmempcpy_chk: (to, from, n, room) => c.copies(to, from, Wide::bytes(n)).run();
    wmemmove | __wmemmove_chk: (to, from, n, room) => c.moves(to, from, Wide::bytes(n)).run();
    wmemset | __wmemset_chk: (to, value, n, room) => c.writes(to, Wide::bytes(n)).run();
    wmemcmp: (left, right, n) => c.compares_bytes(left, right, Wide::bytes(n));
    wmemchr: (at, value, n) => c.searches(at, W, || Wide::bytes(n));
    wcslen: (s) => c.measures::<Wide>(s, UNLIMITED);
    wcsnlen: (s, n) => c.measures::<Wide>(s, n);
    wcscpy | wcpcpy | __wcscpy_chk | __wcpcpy_chk: (to, from, room) => c.copies_string::<Wide>(to, from).run();
    wcsncpy | wcpncpy | __wcsncpy_chk | __wcpncpy_chk: (to, from, n, room) => c.copies_padded::<Wide>(to, from, n).run();
    wcscat | __wcscat_chk: (to, from, room) => c.appends::<Wide>(to, from, UNLIMITED).run();
    wcsncat | __wcsncat_chk: (to, from, n, room) => c.appends::<Wide>(to, from, n).run();
    wcsdup: (s) => c.duplicates::<Wide>(s, UNLIMITED);
    wcscmp: (left, right) => c.compares::<Wide>(left, right, UNLIMITED, exact);
    wcsncmp: (left, right, n) => c.compares::<Wide>(left, right, n, exact);
    wcscoll: (left, right) => c.string::<Wide>(left).string::<Wide>(right).run();
    wcschr: (s, value) => c.finds::<Wide>(s);
    wcsrchr: (s, value) => c.string::<Wide>(s).run();
    wcspbrk: (s, set) => c.string::<Wide>(set).finds::<Wide>(s);
    wcsspn | wcscspn: (s, set) => c.spans::<Wide>(s, set);
    wcsstr: (s, needle) => c.finds_string::<Wide>(s, needle);
    wcstok: (s, set, rest) => c.splits::<Wide>(s, set).run();
    wcstol | wcstoul | wcstoll | wcstoull: (s, end, base) => c.parses::<Wide, _>(s, end);
    __isoc23_wcstol | __isoc23_wcstoul | __isoc23_wcstoll | __isoc23_wcstoull: (s, end, base) => c.parses::<Wide, _>(s, end);
    wcstod | wcstof: (s, end) -> f64 => c.parses::<Wide, _>(s, end);
    mbstowcs | __mbstowcs_chk: (to, from, n, room) => c.reads(from, u8::extent(from, if to == 0 { UNLIMITED } else { n })).produces::<Wide>(to, n);
    wcstombs | __wcstombs_chk: (to, from, n, room) => c.reads(from, Wide::extent(from, if to == 0 { UNLIMITED } else { n / 6 })).produces::<u8>(to, n);

    vprintf: (format, list) => c.prints_to(standard_output(), format, list);
    __vprintf_chk: (flag, format, list) => c.prints_to(standard_output(), format, list);
    vfprintf: (file, format, list) => c.prints_to(file, format, list);
    __vfprintf_chk: (file, flag, format, list) => c.prints_to(file, format, list);
    vdprintf: (descriptor, format, list) => c.prints::<u8>(format, list).run();
    __vdprintf_chk: (descriptor, flag, format, list) => c.prints::<u8>(format, list).run();
    register_printf_specifier | register_printf_function: (letter, print, describe) => c.registers_conversion();
    vsprintf: (to, format, list) => c.formats_into(to, UNLIMITED, UNLIMITED, format, list);
    vsnprintf: (to, n, format, list) => c.formats_into(to, n, UNLIMITED, format, list);
    __vsprintf_chk: (to, flag, room, format, list) => c.formats_into(to, UNLIMITED, room, format, list);
    __vsnprintf_chk: (to, n, flag, room, format, list) => c.formats_into(to, n, room, format, list);
    vasprintf: (result, format, list) => c.stores::<usize>(result).formats::<u8>(format, list).run();
    __vasprintf_chk: (result, flag, format, list) => c.stores::<usize>(result).formats::<u8>(format, list).run();
    vwprintf: (format, list) => c.prints::<Wide>(format, list).run();
    vfwprintf | __vwprintf_chk: (first, format, list) => c.prints::<Wide>(format, list).run();
    __vfwprintf_chk: (file, flag, format, list) => c.prints::<Wide>(format, list).run();
    vswprintf: (to, n, format, list) => c.formats::<Wide>(format, list).formats_wide_into(to, n, |n| c.with([to, n, format, list]));
    __vswprintf_chk: (to, n, flag, room, format, list) => c.formats::<Wide>(format, list).formats_wide_into(to, n, |n| c.with([to, n, flag, room, format, list]));
    vscanf | __isoc99_vscanf | __isoc23_vscanf: (format, list) => c.scans::<u8>(format, list);
    vfscanf | __isoc99_vfscanf | __isoc23_vfscanf: (file, format, list) => c.scans::<u8>(format, list);
    vsscanf | __isoc99_vsscanf | __isoc23_vsscanf: (s, format, list) => c.string::<u8>(s).scans::<u8>(format, list);
    vfwscanf | __isoc99_vfwscanf | __isoc23_vfwscanf: (file, format, list) => c.scans::<Wide>(format, list);
    vswscanf | __isoc99_vswscanf | __isoc23_vswscanf: (s, format, list) => c.string::<Wide>(s).scans::<Wide>(format, list);

    read: (fd, to, n) => c.receives(to, n, |n| c.with([fd, to, n]));
    __read_chk: (fd, to, n, room) => c.fortified(to, n, room).receives(to, n, |n| c.with([fd, to, n, room]));
    pread | pread64: (fd, to, n, at) => c.receives(to, n, |n| c.with([fd, to, n, at]));
    __pread_chk | __pread64_chk: (fd, to, n, at, room) => c.fortified(to, n, room).receives(to, n, |n| c.with([fd, to, n, at, room]));
    recv: (fd, to, n, flags) => c.receives(to, n, |n| c.with([fd, to, n, flags]));
    recvfrom: (fd, to, n, flags, from, size) => c.gives_sized(from, size, || c.receives(to, n, |n| c.with([fd, to, n, flags, from, size])));
    __recv_chk: (fd, to, n, room, flags) => c.fortified(to, n, room).receives(to, n, |n| c.with([fd, to, n, room, flags]));
    readlink | __readlink_chk: (path, to, n, room) => c.receives(to, n, |n| c.with([path, to, n, room]));
    getrandom: (to, n, flags) => c.receives(to, n, |n| c.with([to, n, flags]));
    readv | preadv | preadv64 | preadv2 | preadv64v2: (fd, list, n, at, flags) => c.scatters(list, n);
    write | pwrite | pwrite64 | send: (fd, from, n, more) => c.sends(from);
    sendto: (fd, from, n, flags, to, size) => c.kernel_reads(to, count(size)).sends(from);
    writev | pwritev | pwritev64 | pwritev2 | pwritev64v2: (fd, list, n, at, flags) => c.gathers(list, n);
    fread | fread_unlocked: (to, size, n, file) => c.receives_items(to, size, n, |bytes| c.with([to, 1, bytes, file]));
    __fread_chk | __fread_unlocked_chk: (to, room, size, n, file) => c.fortified(to, size.saturating_mul(n), room).receives_items(to, size, n, |bytes| c.with([to, room, 1, bytes, file]));
    fwrite | fwrite_unlocked: (from, size, n, file) => c.outputs(from, size.saturating_mul(n)).run();
    fgets | fgets_unlocked: (to, n, file) => c.receives_string::<u8>(to, count(n), |n| c.with([to, n, file]));
    __fgets_chk | __fgets_unlocked_chk: (to, room, n, file) => c.receives_string::<u8>(to, count(n), |n| c.with([to, room, n, file]));
    fgetws: (to, n, file) => c.receives_string::<Wide>(to, count(n), |n| c.with([to, n, file]));
    __fgetws_chk: (to, room, n, file) => c.receives_string::<Wide>(to, count(n), |n| c.with([to, room, n, file]));
    getline | getdelim | __getdelim: (buffer, size, a, b) => c.refills(buffer, size);
    puts | fputs | fputs_unlocked: (s, file) => c.outputs(s, u8::extent(s, UNLIMITED)).run();
    fputws: (s, file) => c.outputs(s, Wide::extent(s, UNLIMITED)).run();
    getcwd | __getcwd_chk: (to, n, room) => if to == 0 { c.run() } else { c.receives_string::<u8>(to, n, |_| c.run()) };
    getenv | perror | opendir | unlink | remove | chdir | system: (path) => c.path(path).run();
    access: (path, mode) => c.path(path).run();
    popen: (command, mode) => c.path(command).path(mode).run();
    open | open64: (path, flags, mode) => c.opens(Name::new(path), flags);
    openat | openat64: (folder, path, flags, mode) => c.opens(Name::at(folder, path), flags);
    fopen | fopen64 | freopen | freopen64: (path, mode, file) => c.opens_stream(path, mode);
    creat | creat64 | mkdir | mkfifo: (path, mode) => c.makes(Name::new(path));
    mkdirat: (folder, path, mode) => c.makes(Name::at(folder, path));
    symlink: (text, path) => c.path(text).makes(Name::new(path));
    symlinkat: (text, folder, path) => c.path(text).makes(Name::at(folder, path));
    mkstemp | mkstemp64 | mkostemp | mkostemp64 | mkstemps | mkstemps64: (template, more) => c.makes_unique_file(template);
    mkdtemp: (template) => c.makes_unique_folder(template);
    rename | link: (from, to) => c.renames(Name::new(from), Name::new(to));
    renameat | renameat2 | linkat: (folder, from, other, to, flags) => c.renames(Name::at(folder, from), Name::at(other, to));
    stat | stat64 | lstat | lstat64: (path, to) => c.path(path).kernel_stores::<libc::stat>(to).run();
    fstat | fstat64: (fd, to) => c.kernel_stores::<libc::stat>(to).run();
    pipe | pipe2: (to, flags) => c.kernel_stores::<[i32; 2]>(to).run();
    realpath | __realpath_chk: (path, to, room) => c.path(path).resolves(path, to);
    readlinkat | __readlinkat_chk: (folder, path, to, n, room) => c.path(path).receives(to, n, |n| c.with([folder, path, to, n, room]));
    canonicalize_file_name | textdomain | if_nametoindex | getpwnam | getgrnam: (path) => c.path(path).run();
    fdopen | setlocale: (first, text) => c.path(text).run();
    open_memstream | open_wmemstream: (buffer, size) => c.stores::<usize>(buffer).stores::<usize>(size).run();
    statfs | statfs64: (path, to) => c.path(path).kernel_stores::<libc::statfs>(to).run();
    fstatfs | fstatfs64: (fd, to) => c.kernel_stores::<libc::statfs>(to).run();
    statvfs | statvfs64: (path, to) => c.path(path).stores::<libc::statvfs>(to).run();
    fstatvfs | fstatvfs64: (fd, to) => c.stores::<libc::statvfs>(to).run();
    getxattr | lgetxattr: (path, name, to, n) => c.path(path).path(name).may_fill(to, n);
    fgetxattr: (fd, name, to, n) => c.path(name).may_fill(to, n);
    listxattr | llistxattr: (path, to, n) => c.path(path).may_fill(to, n);
    flistxattr | ttyname_r | __ttyname_r_chk | ptsname_r | __ptsname_r_chk: (fd, to, n, room) => c.may_fill(to, n);
    readdir_r | readdir64_r: (folder, to, result) => c.stores::<usize>(result).may_fill(to, size_of::<libc::dirent>());
    scandir | scandir64: (path, list, filter, compare) => c.path(path).stores::<usize>(list).run();
    glob | glob64: (pattern, flags, on_error, to) => c.path(pattern).stores::<libc::glob_t>(to).run();
    wordexp: (words, to, flags) => c.path(words).stores::<[usize; 3]>(to).run();
    poll | __poll_chk: (list, n, time, room) => c.kernel_writes(list, n.saturating_mul(size_of::<libc::pollfd>())).run();
    ppoll | __ppoll_chk: (list, n, time, mask, room) => c.kernel_writes(list, n.saturating_mul(size_of::<libc::pollfd>())).loads::<timespec>(time).run();
    eventfd_read: (fd, to) => c.kernel_stores::<u64>(to).run();
    tcgetattr: (fd, to) => c.stores::<libc::termios>(to).run();
    getentropy: (to, n) => c.kernel_writes(to, n).run();
    mincore: (at, n, to) => c.may_fill(to, n.div_ceil(crate::sys::PAGE));
    msgsnd: (queue, from, n, flags) => c.kernel_reads(from, n.saturating_add(8)).run();
    msgrcv: (queue, to, n, kind, flags) => c.may_fill(to, n.saturating_add(8));

    mbsrtowcs | __mbsrtowcs_chk: (to, from, n, state, room) => c.stores::<u64>(state).recodes::<u8, Wide>(to, from, UNLIMITED, n);
    mbsnrtowcs | __mbsnrtowcs_chk: (to, from, most, n, state, room) => c.stores::<u64>(state).recodes::<u8, Wide>(to, from, most, n);
    wcsrtombs | __wcsrtombs_chk: (to, from, n, state, room) => c.stores::<u64>(state).recodes::<Wide, u8>(to, from, UNLIMITED, n);
    wcsnrtombs | __wcsnrtombs_chk: (to, from, most, n, state, room) => c.stores::<u64>(state).recodes::<Wide, u8>(to, from, most, n);
    wcrtomb | wctomb | __wcrtomb_chk | __wctomb_chk: (to, character, a, b) => c.fills(to, LONGEST_CHARACTER, |_| c.run(), count);
    strxfrm_l | __strxfrm_l: (to, from, n, locale) => c.string::<u8>(from).produces::<u8>(to, n);
    wcsxfrm | wcsxfrm_l | __wcsxfrm_l: (to, from, n, locale) => c.string::<Wide>(from).produces::<Wide>(to, n);
    iconv: (converter, from, left, to, room) => c.converts_text(from, left, to, room);
    strerror_r | __xpg_strerror_r | confstr | __confstr_chk: (number, to, n, room) => c.may_fill(to, n);

    // Other libraries define these too, with another `regex_t`.
    regcomp: (to, pattern, flags) => c.stores::<usize>(to).string::<u8>(pattern).run();
    regexec: (compiled, s, n, matches, flags) => c.loads::<usize>(compiled).matches(s, n, matches, flags);
    regerror: (error, compiled, to, n) => c.may_fill(to, n);
    regfree: (compiled) => c.loads::<usize>(compiled).run();

    inet_ntop: (family, from, to, n) => c.reads(from, address_size(family)).receives_string::<u8>(to, count(n), |_| c.run());
    inet_pton: (family, s, to) => c.string::<u8>(s).fills(to, address_size(family), |_| c.run(), |result| count(result) * address_size(family));
    inet_aton: (s, to) => c.string::<u8>(s).fills(to, 4, |_| c.run(), |result| 4 * count(result).min(1));
    ether_aton: (s) => c.string::<u8>(s).run();
    ether_aton_r: (s, to) => c.string::<u8>(s).may_fill(to, 6);
    if_indextoname: (index, to) => c.may_fill(to, libc::IF_NAMESIZE);
    accept | accept4 | getsockname | getpeername: (fd, to, size, flags) => c.gives_sized(to, size, || c.run());
    getsockopt: (fd, level, name, to, size) => c.gives_sized(to, size, || c.run());
    sendmsg: (fd, message, flags) => c.sends_message(message);
    recvmsg: (fd, message, flags) => c.receives_message(message);
    sendmmsg: (fd, list, n, flags) => c.passes_messages(list, n, false);
    recvmmsg: (fd, list, n, flags, time) => c.passes_messages(list, n, true);
    // These have no checks, but a server's stand-ins take the place of their originals.
    socket | bind | listen | connect | shutdown | setsockopt | sendfile | sendfile64 | dup2 | dup3: (a, b, d, e, f, g) => c.run();
    select | pselect | epoll_wait | epoll_pwait | sleep | usleep | nanosleep | chmod | chown: (a, b, d, e, f, g) => c.run();
    getaddrinfo: (host, service, hints, to) => c.path(host).path(service).loads::<libc::addrinfo>(hints).stores::<usize>(to).run();
    getifaddrs: (to) => c.stores::<usize>(to).run();
    gethostbyname | gethostbyname2 | getprotobyname | getnetbyname: (name, family) => c.path(name).run();
    gethostbyaddr: (address, n, family) => c.reads(address, count(n)).run();
    gethostbyname_r: (name, to, buffer, n, result, error) => c.path(name).stores::<libc::hostent>(to).stores::<usize>(result).stores::<i32>(error).may_fill(buffer, n);
    getprotobyname_r: (name, to, buffer, n, result) => c.path(name).stores::<libc::protoent>(to).stores::<usize>(result).may_fill(buffer, n);

    clock_gettime | clock_getres: (clock, to) => c.stores::<timespec>(to).run();
    clock_settime: (clock, from) => c.loads::<timespec>(from).run();
    gettimeofday: (to, zone) => c.stores::<libc::timeval>(to).run();
    time: (to) => c.stores::<time_t>(to).run();
    times: (to) => c.kernel_stores::<libc::tms>(to).run();
    localtime | gmtime | ctime: (time) => c.loads::<time_t>(time).run();
    localtime_r | gmtime_r: (time, to) => c.loads::<time_t>(time).stores::<tm>(to).run();
    ctime_r: (time, to) => c.loads::<time_t>(time).stores::<[u8; 26]>(to).run();
    asctime: (time) => c.loads::<tm>(time).run();
    asctime_r: (time, to) => c.loads::<tm>(time).stores::<[u8; 26]>(to).run();
    mktime | timegm: (time) => c.stores::<tm>(time).run();
    strptime: (s, format, to) => c.string::<u8>(format).stores::<tm>(to).then(|end| c.reads(s, end.saturating_sub(s)));
    getitimer: (timer, to) => c.kernel_stores::<itimerval>(to).run();
    setitimer: (timer, from, to) => c.kernel_loads::<itimerval>(from).kernel_stores::<itimerval>(to).run();
    timerfd_gettime: (fd, to) => c.kernel_stores::<itimerspec>(to).run();
    timerfd_settime: (fd, flags, from, to) => c.kernel_loads::<itimerspec>(from).kernel_stores::<itimerspec>(to).run();

    rand_r: (state) => c.stores::<u32>(state).run();
    random_r: (state, to) => c.stores::<i32>(to).run();
    drand48_r | lrand48_r: (state, to) => c.stores::<u64>(to).run();
    getloadavg: (to, n) => c.may_fill(to, 8 * count(n));
    getgroups | __getgroups_chk: (n, to, room) => c.may_fill(to, 4 * count(n));
    getresuid | getresgid: (a, b, d) => c.kernel_stores::<u32>(a).kernel_stores::<u32>(b).kernel_stores::<u32>(d).run();
    getpwnam_r: (name, to, buffer, n, result) => c.path(name).stores::<libc::passwd>(to).stores::<usize>(result).may_fill(buffer, n);
    getpwuid_r: (id, to, buffer, n, result) => c.stores::<libc::passwd>(to).stores::<usize>(result).may_fill(buffer, n);
    getgrnam_r: (name, to, buffer, n, result) => c.path(name).stores::<libc::group>(to).stores::<usize>(result).may_fill(buffer, n);
    getgrgid_r: (id, to, buffer, n, result) => c.stores::<libc::group>(to).stores::<usize>(result).may_fill(buffer, n);
    uname: (to) => c.kernel_stores::<libc::utsname>(to).run();
    sysinfo: (to) => c.kernel_stores::<libc::sysinfo>(to).run();
    sched_getaffinity: (process, n, to) => c.may_fill(to, n);
    wait: (status) => c.kernel_stores::<i32>(status).run();
    waitpid: (process, status, flags) => c.kernel_stores::<i32>(status).run();
    wait3: (status, flags, usage) => c.kernel_stores::<i32>(status).kernel_stores::<rusage>(usage).run();
    wait4: (process, status, flags, usage) => c.kernel_stores::<i32>(status).kernel_stores::<rusage>(usage).run();
    waitid: (kind, id, to, flags) => c.kernel_stores::<libc::siginfo_t>(to).run();
    sigemptyset | sigfillset | sigpending: (to) => c.stores::<sigset_t>(to).run();
    sigprocmask | pthread_sigmask: (how, from, to) => c.loads::<sigset_t>(from).kernel_stores::<sigset_t>(to).run();
    sigwait: (set, to) => c.loads::<sigset_t>(set).stores::<i32>(to).run();
    sem_getvalue: (semaphore, to) => c.stores::<i32>(to).run();
    pthread_join: (thread, to) => c.stores::<usize>(to).run();
    pthread_getname_np: (thread, to, n) => c.may_fill(to, n);
    pthread_setname_np: (thread, name) => c.path(name).run();
}

export! {
    /// It has more arguments than a row can.
    fn __recvfrom_chk(fd: usize, to: usize, n: usize, room: usize, flags: usize, from: usize, size: usize) -> usize {
        if n <= room {
            return recvfrom(fd, to, n, flags, from, size);
        }
        check::write(c"recvfrom", to, n);
        real!(__chk_fail as fn() -> usize)()
    }
}

/// `MB_LEN_MAX`
const LONGEST_CHARACTER: usize = 16;

fn address_size(family: usize) -> usize {
    match family as i32 {
        libc::AF_INET => 4,
        libc::AF_INET6 => 16,
        _ => 0,
    }
}

/// The functions that take floating-point numbers, and the size of each result that they store.
macro_rules! maths {
    ($($($name:ident)|+: $sizes:expr;)*) => { prefaced! {$($(
        fn $name(arguments) {
            let name = const { crate::linkage::c_name(concat!(stringify!($name), "\0")) };
            arguments.iter().zip($sizes).for_each(|(&address, size)| check::write(name, address, size));
        }
    )+)*} };
}

maths! {
    frexp | frexpf | frexpl | lgamma_r | lgammaf_r | lgammal_r | remquo | remquof | remquol: [4];
    modff: [4];
    modf: [8];
    modfl: [16];
    sincosf: [4, 4];
    sincos: [8, 8];
    sincosl: [16, 16];
}

variadic! {
    printf(1) => vprintf,
    fprintf(2) => vfprintf,
    dprintf(2) => vdprintf,
    sprintf(2) => vsprintf,
    snprintf(3) => vsnprintf,
    asprintf(2) => vasprintf,
    wprintf(1) => vwprintf,
    fwprintf(2) => vfwprintf,
    swprintf(3) => vswprintf,
    __printf_chk(2) => __vprintf_chk,
    __fprintf_chk(3) => __vfprintf_chk,
    __dprintf_chk(3) => __vdprintf_chk,
    __sprintf_chk(4) => __vsprintf_chk,
    __snprintf_chk(5) => __vsnprintf_chk,
    __asprintf_chk(3) => __vasprintf_chk,
    __wprintf_chk(2) => __vwprintf_chk,
    __fwprintf_chk(3) => __vfwprintf_chk,
    __swprintf_chk(5) => __vswprintf_chk,
    scanf(1) => vscanf,
    fscanf(2) => vfscanf,
    sscanf(2) => vsscanf,
    fwscanf(2) => vfwscanf,
    swscanf(2) => vswscanf,
    __isoc99_scanf(1) => __isoc99_vscanf,
    __isoc99_fscanf(2) => __isoc99_vfscanf,
    __isoc99_sscanf(2) => __isoc99_vsscanf,
    __isoc99_fwscanf(2) => __isoc99_vfwscanf,
    __isoc99_swscanf(2) => __isoc99_vswscanf,
    __isoc23_scanf(1) => __isoc23_vscanf,
    __isoc23_fscanf(2) => __isoc23_vfscanf,
    __isoc23_sscanf(2) => __isoc23_vsscanf,
    __isoc23_fwscanf(2) => __isoc23_vfwscanf,
    __isoc23_swscanf(2) => __isoc23_vswscanf,
}
