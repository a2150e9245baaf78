//! A harness that is given libFuzzer's flags becomes the fuzzer, as [`memrezz_abi::libfuzzer`] lays out.

use crate::environment::variable;
use crate::fuzzer;
use crate::options::{OPTIONS, SIGNALS};
use crate::output::{fatal, program_path};
use crate::program::{self, INVOCATION, pointers};
use crate::sys::{self, call, peek, view};
use alloc::ffi::CString;
use alloc::string::ToString;
use alloc::vec::Vec;
use core::ffi::{CStr, c_int};
use memrezz_abi::evidence::INPUT_VARIABLE;
use memrezz_abi::libfuzzer::{Engine, HANDOVER};

/// `arguments` are without the program's name. One that `may_read_flags` may have some of its own,
/// which are told from libFuzzer's by their lack of a value.
pub fn if_asked(arguments: &[&CStr], may_read_flags: bool) {
    let is_flag = |argument: &&CStr| match argument.to_bytes() {
        [b'-', b'-', ..] => false,
        [b'-', rest @ ..] => {
            rest.contains(&b'=') || rest == b"help" || !may_read_flags && !rest.is_empty()
        }
        _ => false,
    };
    let is_alone = !fuzzer::is_present() && variable(INPUT_VARIABLE).is_none();
    if let Some(original) =
        INVOCATION.as_ref().filter(|_| is_alone && arguments.iter().any(is_flag))
    {
        let (name, first) = original.arguments.split_at(original.arguments.len().min(1));
        let asked = (0..SIGNALS).filter(|&signal| OPTIONS.handles(signal as c_int) == Some(true));
        let numbers = [
            OPTIONS.exitcode.into(),
            OPTIONS.abort_on_error.into(),
            asked.map(|signal| 1 << signal).sum(),
            may_read_flags.into(),
            first.len(),
        ];
        let texts = [HANDOVER.into(), own_path(), OPTIONS.log_path.into()].into_iter();
        let header = texts.chain(numbers.map(|it: usize| it.to_string().into_bytes()));
        let header: Vec<_> = header.map(|text| CString::new(text).unwrap_or_default()).collect();
        let last: Vec<_> = arguments.iter().copied().map(CString::from).collect();
        let line = pointers(name.iter().chain(&header).chain(first).chain(&last));
        let (engine, environment) = (unpack(), pointers(&original.environment));
        original.return_to_folder();
        let error = -call!(
            SYS_execveat,
            engine,
            c"".as_ptr(),
            line.as_ptr(),
            environment.as_ptr(),
            libc::AT_EMPTY_PATH
        );
        fatal(format_args!(
            "this system runs no program from memory (error {error}); use `memrezz-fuzz -o OUT -- {}`",
            program_path()
        ));
    }
}

fn own_path() -> Vec<u8> {
    let mut path = alloc::vec![0; libc::PATH_MAX as usize];
    let length = call!(SYS_readlink, c"/proc/self/exe".as_ptr(), path.as_mut_ptr(), path.len());
    path.truncate(length.max(0) as usize);
    path
}

/// Returns a descriptor of the program.
fn unpack() -> c_int {
    let Engine { size, deflated_size } = peek(program::engine());
    if size == 0 {
        fatal(format_args!(
            "libFuzzer's flags need the fuzzer inside this harness; put memrezz-fuzz beside memrezz-cc, and link it again"
        ));
    }
    let deflated = view::<u8>(program::engine() + size_of::<Engine>(), deflated_size);
    let file = call!(SYS_memfd_create, c"memrezz-fuzz".as_ptr(), libc::MFD_CLOEXEC) as c_int;
    let is_written = sys::reserve(size).is_some_and(|start| {
        // SAFETY: the memory is fresh, and of this size.
        let bytes = unsafe { core::slice::from_raw_parts_mut(start as *mut u8, size) };
        let parts = [deflated].into_iter();
        miniz_oxide::inflate::decompress_slice_iter_to_slice(bytes, parts, false, true) == Ok(size)
            && sys::write_all(file, bytes)
    });
    if !is_written {
        fatal(format_args!("cannot unpack the fuzzer; check `ulimit -v` and `-f`"));
    }
    file
}
