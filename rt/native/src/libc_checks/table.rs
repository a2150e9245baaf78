//! The checked functions, one line each. List only what every supported C library has: a function
//! that the runtime defines also satisfies a build's probe for it. The `__isoc23_` forms are the
//! exception, since only the headers of a library that has them use them.

use super::strings::{Char, UNLIMITED, Wide, exact, folded};
use super::variadic::variadic;
use super::{Call, count, padded};
use crate::linkage::Original;
use crate::log;
use crate::sys::peek;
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
    memset | __memset_chk: (to, byte, n, room) => c.writes(to, n).run();
    bcopy: (from, to, n) => c.moves(to, from, n).run();
    bzero | explicit_bzero | __explicit_bzero_chk: (to, n, room) => c.writes(to, n).run();
    swab: (from, to, n) => c.moves(to, from, super::bytes(n) & !1).run();
    memccpy: (to, from, byte, n) => c.copies(to, from, (0..n).find(|i| peek::<u8>(from + i) == byte as u8).map_or(n, |i| i + 1)).run();
    memcmp | bcmp | __memcmpeq: (left, right, n) => c.compares_bytes(left, right, n);
    memchr: (at, byte, n) => c.searches(at, 1, || n);
    rawmemchr: (at, byte) => c.searches(at, 1, || 0);
    memrchr: (at, byte, n) => c.reads(at, n).run();
    memmem: (at, n, needle, size) => { log::bytes((at, n.min(size)), (needle, size)); c.reads(at, n).reads(needle, size).run() };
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

    vprintf: (format, list) => c.prints::<u8>(format, list).run();
    vfprintf | vdprintf | __vprintf_chk: (first, format, list) => c.prints::<u8>(format, list).run();
    __vfprintf_chk | __vdprintf_chk: (file, flag, format, list) => c.prints::<u8>(format, list).run();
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
    recv | recvfrom: (fd, to, n, flags, from, size) => c.receives(to, n, |n| c.with([fd, to, n, flags, from, size]));
    __recv_chk: (fd, to, n, room, flags) => c.fortified(to, n, room).receives(to, n, |n| c.with([fd, to, n, room, flags]));
    readlink | __readlink_chk: (path, to, n, room) => c.receives(to, n, |n| c.with([path, to, n, room]));
    getrandom: (to, n, flags) => c.receives(to, n, |n| c.with([to, n, flags]));
    readv | preadv | preadv64: (fd, list, n, at) => c.scatters(list, n);
    write | pwrite | pwrite64 | send | sendto: (fd, from, n, a, b, d) => c.sends(from);
    writev | pwritev | pwritev64: (fd, list, n, at) => c.gathers(list, n);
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
    inet_ntop: (family, from, to, n) => c.receives_string::<u8>(to, count(n), |_| c.run());
    clock_gettime: (clock, to) => c.stores::<libc::timespec>(to).run();
    gettimeofday: (to, zone) => c.stores::<libc::timeval>(to).run();
    time: (to) => c.stores::<libc::time_t>(to).run();
    localtime_r | gmtime_r: (time, to) => c.reads(time, size_of::<libc::time_t>()).stores::<libc::tm>(to).run();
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
