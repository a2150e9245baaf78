//! `dlmopen`, which gives a library a namespace of its own, with its own C library.
//!
//! The first library of a namespace is searched first by all others. So each namespace begins with
//! one that is made here, and holds nothing but the addresses of the runtime's symbols.

use crate::loader::{self, DT_HASH, DT_STRTAB, DT_SYMTAB};
use crate::sync::{__libc_single_threaded, Lock};
use crate::sys::{self, PAGE, call, peek, view};
use crate::threads;
use alloc::format;
use alloc::vec::Vec;
use core::ffi::{CStr, c_int, c_void};
use core::sync::atomic::Ordering::Relaxed;
use libc::{Elf64_Ehdr, Elf64_Phdr, Elf64_Sym, Lmid_t};

const INTERFACES: [&str; 4] = ["__memrezz_", "__asan_", "__lsan_", "__sanitizer_"];
/// The other stand-ins would use the `errno`, the locale and the streams of the wrong C library.
#[rustfmt::skip]
const STATELESS: &[&str] = &[
    "malloc", "calloc", "realloc", "reallocarray", "free", "memalign", "aligned_alloc", "posix_memalign",
    "valloc", "pvalloc", "malloc_usable_size", "memcpy", "mempcpy", "memmove", "memset", "memcmp", "bcmp",
    "memchr", "memrchr", "memmem", "strlen", "strnlen", "strcpy", "stpcpy", "strncpy", "strcat", "strncat",
    "strcmp", "strncmp", "strchr", "strrchr", "strstr", "strdup", "strndup",
];

const DT_STRSZ: usize = 10;
const DT_SYMENT: usize = 11;
const SHN_ABS: u16 = 0xFFF1;
const GLOBAL_SYMBOL: u8 = 1 << 4;
/// Where a handle, which is a `struct link_map`, points to the next library of its namespace.
const NEXT_LIBRARY: usize = 24;

/// Each first library's handle, and the thread that may use it again.
static FIRST_LIBRARIES: Lock<Vec<(usize, usize)>> = Lock::new(Vec::new());

/// A namespace with nothing but the runtime in it. There are only 15, so those that the program has
/// emptied serve again.
pub fn with_runtime() -> Option<Lmid_t> {
    // The other C library starts threads without a word to this one, and the runtime must lock.
    __libc_single_threaded.store(0, Relaxed);
    loader::HAS_NAMESPACES.store(true, Relaxed);
    let thread = threads::descriptor();
    let is_free = |&&(handle, user): &&(usize, usize)| {
        user == thread && peek::<usize>(handle + NEXT_LIBRARY) == 0
    };
    let free = FIRST_LIBRARIES.lock().iter().find(is_free).map(|&(handle, _)| handle);
    let handle =
        free.or_else(|| load().inspect(|&handle| FIRST_LIBRARIES.lock().push((handle, thread))))?;
    let mut namespace: Lmid_t = 0;
    // SAFETY: the handle is open, and the request fills in an `Lmid_t`.
    let error = unsafe {
        libc::dlinfo(handle as *mut c_void, libc::RTLD_DI_LMID, (&raw mut namespace).cast())
    };
    (error == 0).then_some(namespace)
}

fn load() -> Option<usize> {
    let mut symbols: Vec<_> = super::symbols::of_runtime().into_iter().collect();
    symbols.retain(|(name, _)| {
        let name = name.to_str().unwrap_or_default();
        STATELESS.contains(&name) || INTERFACES.iter().any(|start| name.starts_with(start))
    });
    let file = call!(SYS_memfd_create, c"memrezz".as_ptr(), libc::MFD_CLOEXEC) as c_int;
    if !sys::write_all(file, &library_of(&symbols)) {
        return None;
    }
    let path = format!("/proc/self/fd/{file}\0");
    let open = real!(dlmopen as fn(Lmid_t, *const u8, c_int) -> usize);
    let handle = open(libc::LM_ID_NEWLM, path.as_ptr(), libc::RTLD_NOW);
    sys::close(file);
    (handle != 0).then_some(handle)
}

#[repr(C)]
struct Headers {
    file: Elf64_Ehdr,
    segments: [Elf64_Phdr; 3],
    dynamic: [[usize; 2]; 6],
}

/// The headers, the symbols, a hash table with one bucket, and the names.
fn library_of(symbols: &[(&CStr, usize)]) -> Vec<u8> {
    let (mut table, mut names) = (Vec::from([sys::zeroed::<Elf64_Sym>()]), Vec::from([0]));
    for (name, address) in symbols {
        table.push(Elf64_Sym {
            st_name: names.len() as u32,
            st_info: GLOBAL_SYMBOL,
            st_shndx: SHN_ABS,
            st_value: *address as u64,
            ..sys::zeroed()
        });
        names.extend(name.to_bytes_with_nul());
    }
    // The bucket holds the last symbol, and each leads to the one before.
    let count = table.len() as u32;
    let hash: Vec<u32> = [1, count, count - 1, 0].into_iter().chain(0..count - 1).collect();
    let table_at = size_of::<Headers>();
    let hash_at = table_at + size_of_val(&*table);
    let names_at = hash_at + size_of_val(&*hash);
    let segment = |p_type, start: usize, end: usize| Elf64_Phdr {
        p_type,
        p_flags: libc::PF_R | libc::PF_W,
        p_offset: start as u64,
        p_vaddr: start as u64,
        p_paddr: 0,
        p_filesz: (end - start) as u64,
        p_memsz: (end - start) as u64,
        p_align: PAGE as u64,
    };
    let headers = Headers {
        file: Elf64_Ehdr {
            e_ident: *b"\x7FELF\x02\x01\x01\0\0\0\0\0\0\0\0\0",
            e_type: libc::ET_DYN,
            e_machine: libc::EM_X86_64,
            e_version: libc::EV_CURRENT,
            e_phoff: size_of::<Elf64_Ehdr>() as u64,
            e_ehsize: size_of::<Elf64_Ehdr>() as u16,
            e_phentsize: size_of::<Elf64_Phdr>() as u16,
            e_phnum: 3,
            ..sys::zeroed()
        },
        segments: [
            segment(libc::PT_LOAD, 0, names_at + names.len()),
            segment(libc::PT_DYNAMIC, core::mem::offset_of!(Headers, dynamic), table_at),
            // Without this, the loader would make the stack executable.
            segment(libc::PT_GNU_STACK, 0, 0),
        ],
        dynamic: [
            [DT_HASH, hash_at],
            [DT_SYMTAB, table_at],
            [DT_SYMENT, size_of::<Elf64_Sym>()],
            [DT_STRTAB, names_at],
            [DT_STRSZ, names.len()],
            [0, 0],
        ],
    };
    [bytes_of(&[headers]), bytes_of(&table), bytes_of(&hash), &names].concat()
}

/// For types with no padding.
fn bytes_of<T>(values: &[T]) -> &[u8] {
    view(values.as_ptr() as usize, size_of_val(values))
}
