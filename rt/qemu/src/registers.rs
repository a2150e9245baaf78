//! The general registers of an x86-64 guest, which a plugin can read from QEMU 9 on.

use memrezz_rt_core::sys::{c_string, peek};
use std::ffi::{CStr, c_char, c_uint};
use std::sync::{LazyLock, OnceLock};

/// In the order of their numbers in an instruction.
const NAMES: [&CStr; 16] = [
    c"rax", c"rcx", c"rdx", c"rbx", c"rsp", c"rbp", c"rsi", c"rdi", c"r8", c"r9", c"r10", c"r11",
    c"r12", c"r13", c"r14", c"r15",
];

/// GLib's `GArray` and `GByteArray`.
#[repr(C)]
struct Array {
    data: usize,
    len: c_uint,
}

/// The start of `qemu_plugin_reg_descriptor`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Descriptor {
    handle: usize,
    name: *const c_char,
}

/// Looked up by name, since QEMU 7.2 lacks the first two.
struct Functions {
    list: extern "C" fn() -> &'static Array,
    read: extern "C" fn(handle: usize, *mut Array),
    element_size: extern "C" fn(&Array) -> c_uint,
    new_bytes: extern "C" fn() -> *mut Array,
    free_bytes: extern "C" fn(*mut Array),
}

static FUNCTIONS: LazyLock<Option<Functions>> = LazyLock::new(|| {
    Some(Functions {
        list: function(c"qemu_plugin_get_registers")?,
        read: function(c"qemu_plugin_read_register")?,
        element_size: function(c"g_array_get_element_size")?,
        new_bytes: function(c"g_byte_array_new")?,
        free_bytes: function(c"g_byte_array_unref")?,
    })
});

/// `F` is the function's type.
fn function<F: Copy>(name: &CStr) -> Option<F> {
    // SAFETY: the name is a C string.
    let address = unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) };
    (!address.is_null()).then(|| peek(&raw const address as usize))
}

pub fn can_be_read() -> bool {
    FUNCTIONS.is_some()
}

/// Only in a callback that has asked for the registers.
pub fn read(number: u8) -> Option<usize> {
    static HANDLES: OnceLock<[Option<usize>; 16]> = OnceLock::new();
    let functions = FUNCTIONS.as_ref()?;
    let handle = HANDLES.get_or_init(|| handles(functions))[usize::from(number)]?;
    let bytes = (functions.new_bytes)();
    (functions.read)(handle, bytes);
    // SAFETY: the array is ours until it is freed.
    let Array { data, len } = unsafe { bytes.read() };
    let value = (len as usize == size_of::<usize>()).then(|| peek(data));
    (functions.free_bytes)(bytes);
    value
}

fn handles(functions: &Functions) -> [Option<usize>; 16] {
    let list = (functions.list)();
    let size = (functions.element_size)(list) as usize;
    let all = (0..list.len as usize).map(|index| peek::<Descriptor>(list.data + index * size));
    NAMES.map(|name| all.clone().find(|it| c_string(it.name) == name).map(|it| it.handle))
}
