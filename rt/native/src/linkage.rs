//! Symbols: exporting them, and finding those of other objects.

use core::ffi::{CStr, c_void};
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// Defines weak C functions that take the place of a library's.
macro_rules! export {
    ($($(#[$meta:meta])* fn $name:ident($($arg:ident: $type:ty),*) $(-> $result:ty)? $body:block)*) => {$(
        $(#[$meta])*
        #[unsafe(export_name = concat!("__memrezz_export_", stringify!($name)))]
        #[allow(non_snake_case)]
        pub extern "C" fn $name($($arg: $type),*) $(-> $result)? $body
    )*};
}

/// Defines stand-ins that may look at and change the `arguments` in registers, and then jump to the
/// original. That sees the caller's own return address, by which `dlopen` chooses where to search.
macro_rules! prefaced {
    ($(fn $name:ident($arguments:ident) $body:block)*) => {$(
        #[unsafe(export_name = concat!("__memrezz_export_", stringify!($name)))]
        #[unsafe(naked)]
        extern "C" fn $name() {
            extern "C" fn preface($arguments: &mut [usize; 6]) -> extern "C" fn() {
                $body;
                real!($name as fn())
            }
            core::arch::naked_asm!(
                ".cfi_startproc",
                ".irp register, rbp, r9, r8, rcx, rdx, rsi, rdi",
                "push \\register",
                ".cfi_adjust_cfa_offset 8",
                ".endr",
                "mov rdi, rsp",
                "sub rsp, 32",
                ".cfi_adjust_cfa_offset 32",
                "movups [rsp], xmm0",
                "movups [rsp + 16], xmm1",
                "call {preface}",
                "movups xmm0, [rsp]",
                "movups xmm1, [rsp + 16]",
                "add rsp, 32",
                ".cfi_adjust_cfa_offset -32",
                ".irp register, rdi, rsi, rdx, rcx, r8, r9, rbp",
                "pop \\register",
                ".cfi_adjust_cfa_offset -8",
                ".endr",
                "jmp rax",
                ".cfi_endproc",
                preface = sym preface,
            )
        }
    )*};
}

/// The address of a symbol that the program may or may not define, or 0.
macro_rules! weak_symbol {
    ($name:literal) => {{
        let address: usize;
        // SAFETY: reads one entry of the global offset table.
        unsafe {
            core::arch::asm!(
                concat!(".weak ", $name),
                concat!("mov {}, qword ptr [rip + ", $name, "@GOTPCREL]"),
                out(reg) address,
                options(pure, nomem, nostack, preserves_flags),
            );
        }
        address
    }};
}

/// The definition that the linker chose for one of the runtime's weak functions.
macro_rules! linked {
    ($function:path as fn($($type:ty),*) $(-> $result:ty)?) => {{
        let function: extern "C" fn($($type),*) $(-> $result)?;
        // SAFETY: reads one entry of the global offset table.
        unsafe {
            core::arch::asm!(
                "mov {}, qword ptr [rip + {}@GOTPCREL]",
                out(reg) function, sym $function,
                options(pure, nomem, nostack, preserves_flags),
            );
        }
        function
    }};
}

/// A C function that the program may or may not define.
macro_rules! weak_function {
    ($name:literal as fn($($type:ty),*) $(-> $result:ty)?) => {{
        let address = weak_symbol!($name);
        // SAFETY: the caller gives the symbol's documented signature, and 0 becomes `None`.
        unsafe { core::mem::transmute::<usize, Option<extern "C" fn($($type),*) $(-> $result)?>>(address) }
    }};
}

/// A function that the runtime calls if the program defines it. The runtime's own does nothing.
macro_rules! hook {
    ($name:literal as $($signature:tt)*) => {
        weak_function!($name as $($signature)*).filter(|&it| !$crate::linkage::is_runtime_code(it as usize))
    };
}

/// The C library's own copy of a function that the runtime exports.
macro_rules! real {
    ($name:ident as fn($($type:ty),*) $(-> $result:ty)?) => {{
        #[unsafe(link_section = "memrezz_originals")]
        static ORIGINAL: $crate::linkage::Original =
            $crate::linkage::Original::new(concat!(stringify!($name), "\0"));
        // SAFETY: the caller gives the function's documented signature.
        unsafe { core::mem::transmute::<usize, extern "C" fn($($type),*) $(-> $result)?>(ORIGINAL.address()) }
    }};
}

/// For a name that has a zero after it.
pub const fn c_name(name: &str) -> &CStr {
    let Ok(name) = CStr::from_bytes_with_nul(name.as_bytes()) else { panic!() };
    name
}

pub struct Original {
    pub name: &'static CStr,
    address: AtomicUsize,
}

impl Original {
    pub const fn new(name: &'static str) -> Self {
        Self { name: c_name(name), address: AtomicUsize::new(0) }
    }

    #[inline]
    pub fn address(&self) -> usize {
        match self.address.load(Relaxed) {
            0 => self.require(),
            address => address,
        }
    }

    /// The linker leaves the maths library out if the runtime defines all that the program uses of it.
    #[cold]
    fn require(&self) -> usize {
        // SAFETY: the name is a C string.
        let maths = || unsafe { libc::dlopen(c"libm.so.6".as_ptr(), libc::RTLD_NOW) };
        let address = self.look_up(libc::RTLD_NEXT).or_else(|| self.look_up(maths()));
        address.unwrap_or_else(|| {
            crate::output::fatal(format_args!("the C library has no {:?}", self.name))
        })
    }

    /// What [`find_originals`] found, if anything.
    pub fn found(&self) -> Option<usize> {
        Some(self.address.load(Relaxed)).filter(|&address| address != 0)
    }

    fn look_up(&self, scope: *mut c_void) -> Option<usize> {
        // SAFETY: the name is a C string.
        let first = unsafe { libc::dlsym(scope, self.name.as_ptr()) };
        let version = REVISED.iter().find(|it| it.0 == self.name);
        // SAFETY: so is the version.
        let current =
            version.map(|it| unsafe { libc::dlvsym(scope, it.0.as_ptr(), it.1.as_ptr()) });
        let address = current.filter(|&it| file_of(it) == file_of(first)).unwrap_or(first);
        self.address.store(address as usize, Relaxed);
        self.found()
    }
}

/// Before glibc 2.36, `dlsym` finds the old version of these.
const REVISED: [(&CStr, &CStr); 4] = [
    (c"glob", c"GLIBC_2.27"),
    (c"glob64", c"GLIBC_2.27"),
    (c"regexec", c"GLIBC_2.3.4"),
    (c"sched_getaffinity", c"GLIBC_2.3.4"),
];

fn file_of(address: *mut c_void) -> *mut c_void {
    let mut file: libc::Dl_info = crate::sys::zeroed();
    // SAFETY: fills in `file`.
    unsafe { libc::dladdr(address, &mut file) };
    file.dli_fbase
}

pub fn originals() -> &'static [Original] {
    let start = weak_symbol!("__start_memrezz_originals");
    let count = (weak_symbol!("__stop_memrezz_originals") - start) / size_of::<Original>();
    // SAFETY: the section holds nothing but originals.
    unsafe { core::slice::from_raw_parts(start as *const Original, count) }
}

/// Looks up every original now: `dlsym` is not safe in a signal handler, and a fork server's
/// children would each pay for it.
pub fn find_originals() {
    for original in originals() {
        original.look_up(libc::RTLD_NEXT);
    }
    // SAFETY: takes no arguments. It drops the error that a missing function leaves.
    unsafe { libc::dlerror() };
}

/// Has the checks of the function `name` call `function`. Returns what they called before.
pub fn replace_original(name: &str, function: usize) -> usize {
    let found = originals().iter().find(|it| it.name.to_bytes() == name.as_bytes());
    found.map_or(0, |original| original.address.swap(function, Relaxed))
}

/// Whether `address` is in the runtime's own code, which the build gathers into one section.
pub fn is_runtime_code(address: usize) -> bool {
    (weak_symbol!("__start_memrezz_text")..weak_symbol!("__stop_memrezz_text")).contains(&address)
}

/// The build sends the calls that the Rust compiler emits here, past the checked copies.
macro_rules! unchecked {
    ($($name:ident => $original:ident($($arg:ident: $type:ty),*) -> $result:ty;)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name($($arg: $type),*) -> $result {
            real!($original as fn($($type),*) -> $result)($($arg),*)
        }
    )*};
}

unchecked! {
    __wrap_memcpy => memmove(to: usize, from: usize, size: usize) -> *mut c_void;
    __wrap_memmove => memmove(to: usize, from: usize, size: usize) -> *mut c_void;
    __wrap_memset => memset(to: usize, byte: i32, size: usize) -> *mut c_void;
    __wrap_memcmp => memcmp(left: usize, right: usize, size: usize) -> i32;
    __wrap_bcmp => memcmp(left: usize, right: usize, size: usize) -> i32;
    __wrap_strlen => strlen(string: usize) -> usize;
}

/// Rust's precompiled `alloc` names this, though nothing here unwinds.
#[cfg(not(test))]
#[unsafe(no_mangle)]
extern "C" fn rust_eh_personality() -> i32 {
    const CONTINUE_UNWIND: i32 = 8;
    CONTINUE_UNWIND
}
