//! The files that the dynamic loader has loaded: the program, and then its libraries.

use crate::sys::{self, c_string, peek, view};
use alloc::vec::Vec;
use core::ffi::{CStr, c_int, c_void};
use core::ops::Range;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};
use libc::Elf64_Phdr;
use memrezz_rt_core::report::Location;

// Tags of a dynamic section.
pub const DT_HASH: usize = 4;
pub const DT_STRTAB: usize = 5;
pub const DT_SYMTAB: usize = 6;

/// Whether `dlmopen` has made namespaces, whose files [`for_each`] leaves out.
pub static HAS_NAMESPACES: AtomicBool = AtomicBool::new(false);

#[derive(Clone, Copy)]
pub struct File {
    /// Empty for the program.
    pub path: &'static CStr,
    pub base: usize,
    segments: &'static [Elf64_Phdr],
}

impl File {
    pub fn segment_at(&self, address: usize) -> Option<&'static Elf64_Phdr> {
        let offset = address.wrapping_sub(self.base) as u64;
        let mut loaded = self.segments.iter().filter(|segment| segment.p_type == libc::PT_LOAD);
        loaded.find(|segment| offset.wrapping_sub(segment.p_vaddr) < segment.p_memsz)
    }

    pub fn holds(&self, address: usize) -> bool {
        self.segment_at(address).is_some()
    }

    /// With those that the loader protects once it has relocated them.
    pub fn read_only_parts(self) -> impl Iterator<Item = Range<usize>> {
        let is_read_only = |it: &&Elf64_Phdr| {
            it.p_type == libc::PT_GNU_RELRO
                || it.p_type == libc::PT_LOAD
                    && it.p_flags & (libc::PF_R | libc::PF_W) == libc::PF_R
        };
        self.segments.iter().filter(is_read_only).map(move |segment| {
            let start = self.base + segment.p_vaddr as usize;
            start..start + segment.p_memsz as usize
        })
    }

    /// An entry of the dynamic section.
    pub fn value(&self, tag: usize) -> Option<usize> {
        let section = self.segments.iter().find(|segment| segment.p_type == libc::PT_DYNAMIC)?;
        let entries = (self.base + section.p_vaddr as usize..).step_by(16).map(peek::<[usize; 2]>);
        Some(entries.take_while(|entry| entry[0] != 0).find(|entry| entry[0] == tag)?[1])
    }

    /// The loader has added the base to some of these addresses, and not to others.
    pub fn table(&self, tag: usize) -> Option<usize> {
        self.value(tag).map(|place| if self.holds(place) { place } else { self.base + place })
    }
}

/// It allocates nothing, so a report can use it.
pub fn for_each(mut visit: impl FnMut(File)) {
    type Visitor<'a> = &'a mut dyn FnMut(File);
    extern "C" fn step(info: *mut libc::dl_phdr_info, _: usize, visit: *mut c_void) -> c_int {
        // SAFETY: the loader passes its own record, and the visitor below.
        let (info, visit) = unsafe { (&*info, &mut *visit.cast::<Visitor>()) };
        let (path, base) = (c_string(info.dlpi_name), info.dlpi_addr as usize);
        let segments = view(info.dlpi_phdr as usize, info.dlpi_phnum.into());
        visit(File { path, base, segments });
        0
    }
    let mut visit: Visitor = &mut visit;
    // SAFETY: `step` gets the visitor back with its own type.
    unsafe { libc::dl_iterate_phdr(Some(step), (&raw mut visit).cast()) };
}

pub fn files() -> Vec<File> {
    let mut files = Vec::new();
    for_each(|file| files.push(file));
    files
}

pub fn locate(address: usize) -> Option<Location> {
    let mut found = None;
    for_each(|file| {
        found = found.or_else(|| file.holds(address).then_some((file.path, file.base)))
    });
    let (name, base) = found.or_else(|| find_in_namespaces(address))?;
    Some(Location { name, base, offset: address - base })
}

/// This takes the loader's lock, so it asks only if there are any.
fn find_in_namespaces(address: usize) -> Option<(&'static CStr, usize)> {
    let mut file: libc::Dl_info = sys::zeroed();
    // SAFETY: fills in `file`.
    (HAS_NAMESPACES.load(Relaxed) && unsafe { libc::dladdr(address as _, &mut file) } != 0)
        .then(|| (c_string(file.dli_fname), file.dli_fbase as usize))
}
