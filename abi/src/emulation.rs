//! What `memrezz emulate`, the QEMU plugin and the guest library must agree on.

/// The plugin and the guest library are files in memory, which QEMU inherits.
pub const PLUGIN_FD: i32 = 190;
pub const GUEST_FD: i32 = 191;
/// The name of the guest library's file.
pub const GUEST_NAME: &str = "memrezz-guest.so";

/// A report on an emulated program has a line that starts like this.
pub const REPORT_NOTE: &str = "The program ran under emulation";

/// The plugin's arguments.
pub mod argument {
    /// An [`super::Architecture`].
    pub const ARCHITECTURE: &str = "architecture";
    /// A [`super::Depth`].
    pub const DEPTH: &str = "depth";
    /// A [`super::Start`].
    pub const START: &str = "start";
    /// A module to instrument, or one to leave alone. Both may be repeated.
    pub const MODULE: &str = "module";
    pub const EXCLUDED: &str = "excluded";
}

/// Libraries that come with a compiler, and whose code is not what a campaign is to explore.
const TOOLCHAIN_LIBRARIES: [&str; 10] = [
    "libc",
    "libm",
    "libdl",
    "librt",
    "libpthread",
    "libgcc_s",
    "libatomic",
    "libstdc++",
    "libc++",
    "libc++abi",
];

/// Whether `name` is the file's name, or that name without its version or extension.
pub fn is_named(path: &str, name: &str) -> bool {
    file_name(path)
        .strip_prefix(name)
        .is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '-']))
}

/// Stricter than [`is_named`]: `libc-2.31.so` is a release of `libc`, and `libc-client.so` is not.
pub fn is_release_of(path: &str, library: &str) -> bool {
    let after_name = file_name(path).get(library.len()..).unwrap_or_default();
    is_named(path, library)
        && !matches!(after_name.as_bytes(), [b'-', next, ..] if !next.is_ascii_digit())
}

pub fn is_toolchain_library(path: &str) -> bool {
    let is_listed = TOOLCHAIN_LIBRARIES.iter().any(|name| is_release_of(path, name));
    path.contains(".so") && (is_listed || is_named(path, "ld"))
}

pub fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

setting! {
    /// Named as QEMU and clang name it.
    Architecture {
        #[default]
        X86_64 = "x86_64",
        Aarch64 = "aarch64",
    }
}

setting! {
    /// How much the plugin does.
    Depth {
        #[default]
        Checks = "checks",
        /// Edges and memory feedback, for a program whose allocator cannot be replaced.
        Feedback = "feedback",
        Edges = "edges",
    }
}

setting! {
    /// Where a campaign suspends the program.
    Start {
        #[default]
        Main = "main",
        /// Before the constructors, for a program that does not start through the C library.
        Constructors = "constructors",
        /// At the first system call that is not start-up's, for a program with no guest library.
        SystemCall = "system-call",
    }
}

setting! {
    /// What the guest library asks of the plugin, with its arguments.
    Hypercall {
        /// Returns whether a fuzzer runs the program, and leaves the mask of signals to report.
        #[default]
        Hello = "HELLO",
        /// Size, alignment and [`Family`]. Returns the object, and leaves the pages to expose, if any.
        Allocate = "ALLOCATE",
        /// The same, for an object full of zeroes.
        AllocateZeroed = "ALLOCATE_ZEROED",
        /// Object and size. Returns as `Allocate` does.
        Reallocate = "REALLOCATE",
        /// Object, [`Family`], and the size that `delete` believes in or else the greatest number.
        Free = "FREE",
        UsableSize = "USABLE_SIZE",
        /// The start and size of pages that QEMU now knows to be the guest's.
        Exposed = "EXPOSED",
        /// Returns whether an address is in the same module as a second, whose code has run.
        SameModule = "SAME_MODULE",
        /// The arguments of a signal handler. Does not return.
        Fault = "FAULT",
        /// The stack pointer that `longjmp` is about to restore.
        Unwind = "UNWIND",
        /// Whether `main` comes next. Returns whether to suspend the program here.
        Suspends = "SUSPENDS",
        /// An open `/proc/self/maps`, which the plugin closes, and the program break.
        Greet = "GREET",
        /// The exit status. Returns whether to go back to where the program was suspended.
        EndRun = "END_RUN",
        /// The first of the [`FUNCTIONS`]; the others follow in order.
        Function = "FUNCTION",
    }
}

setting! {
    /// What the plugin asks of a suspended program, because only the guest can ask it of QEMU.
    Order {
        #[default]
        Run = "RUN",
        /// Jump to an address, and come back when [`TRANSLATED_SIGNAL`] arrives.
        Translate = "TRANSLATE",
        /// A start and a size.
        Unmap = "UNMAP",
        /// Where the program break is to be.
        SetBreak = "SET_BREAK",
        /// Restore the signal mask, and the actions of the signals in the given one.
        ResetSignals = "RESET_SIGNALS",
    }
}

setting! {
    /// Which functions allocate or free an object.
    Family {
        #[default]
        Malloc = "MALLOC",
        New = "NEW",
        NewArray = "NEW_ARRAY",
    }
}

/// The upper half of the word whose lower half is a [`Hypercall`]. If a block ends with a hypercall's
/// store, QEMU 7.2 also calls the plugin for the accesses of a later instruction, which lack this mark.
pub const CALL_MARK: i32 = 1_836_217_722;

/// `SIGPWR`, on every guest.
pub const TRANSLATED_SIGNAL: i32 = 30;

/// A system call that no kernel has. The plugin leaves an [`Order`] and its two arguments at the
/// address that it is given.
///
/// The server forks within this call, so it is no [`Hypercall`]: QEMU's helper thread waits for
/// translated code to be left, and holds a lock meanwhile that each worker would inherit.
pub const SYS_NEXT_ORDER: i32 = 20_000;

/// Calls `$with!` on the C library's functions that the plugin performs. Of two that share their
/// code, the later one takes its place.
#[macro_export]
macro_rules! with_emulated_functions {
    ($with:ident) => {
        $with! {
            memcpy memmove mempcpy memset wmemset bzero __memcmpeq memcmp wmemcmp
            memchr memrchr rawmemchr wmemchr memmem strlen strnlen wcslen wcsnlen
            strchr strchrnul strrchr wcschr wcsrchr strspn strcspn strpbrk strstr
            strcmp strncmp wcscmp wcsncmp strcasecmp strncasecmp strcasecmp_l strncasecmp_l
            strcpy stpcpy strncpy stpncpy strcat strncat wcscpy
        }
    };
}

macro_rules! names {
    ($($name:ident)*) => { &[$(stringify!($name)),*] };
}

pub const FUNCTIONS: &[&str] = with_emulated_functions!(names);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_guest_librarys_header_says_the_same() {
        let header = include_str!("../../rt/qemu/guest/hypercalls.h");
        let after = |prefix| {
            let words = header.split(prefix).skip(1);
            words.filter_map(|rest| rest.split([',', ')', '"', '\n']).next()).collect::<Vec<_>>()
        };
        assert!(Hypercall::ALL.iter().map(|each| each.name()).eq(after(" HYPERCALL_")));
        assert!(Order::ALL.iter().map(|each| each.name()).eq(after(" ORDER_")));
        assert!(Family::ALL.iter().map(|each| each.name()).eq(after(" FAMILY_")));
        assert_eq!(after(" X("), FUNCTIONS);
        let numbers = ["GUEST_FD ", "/fd/", "TRANSLATED_SIGNAL ", "SYS_NEXT_ORDER ", "CALL_MARK "]
            .map(|name| after(name)[0].parse());
        assert_eq!(
            numbers,
            [GUEST_FD, GUEST_FD, TRANSLATED_SIGNAL, SYS_NEXT_ORDER, CALL_MARK].map(Ok)
        );
    }

    #[test]
    fn a_name_may_lack_the_version_but_no_part_of_a_word() {
        let names = |name| is_named("/usr/lib/libz.so.1.2.13", name);
        assert_eq!(["libz", "libz.so.1", "lib", "usr"].map(names), [true, true, false, false]);
        let paths = ["/lib/libc-2.31.so", "/lib/ld-linux.so.2", "/lib/libcurl.so.4", "/bin/ld"];
        assert_eq!(paths.map(is_toolchain_library), [true, true, false, false]);
        assert!(!is_toolchain_library("/lib/libc-client.so.2007e"));
    }
}
