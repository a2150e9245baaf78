//! A harness that runs alone replays the inputs that it is given.

use crate::report;
use crate::startup::{Strings, strings};
use crate::sys::{self, call};
use alloc::ffi::CString;
use alloc::vec::Vec;
use core::ffi::{CStr, c_int};

/// Runs the files and folders among the arguments, or standard input if there are none. libFuzzer's
/// flags are passed over, so that its scripts keep working.
pub fn arguments(arguments: Strings, run: fn(&[u8])) {
    let mut paths =
        strings(arguments).skip(1).filter(|path| !path.to_bytes().starts_with(b"-")).peekable();
    if paths.peek().is_none() {
        if call!(
            SYS_ioctl,
            libc::STDIN_FILENO,
            libc::TCGETS,
            &mut sys::zeroed::<libc::termios>() as *mut _
        ) == 0
        {
            report::fatal(format_args!(
                "this is a fuzzing harness: give it input files to run, or fuzz it with `memrezz-fuzz -o OUT -- PROGRAM`"
            ));
        }
        run(&read_to_end(libc::STDIN_FILENO));
    }
    paths.for_each(|path| file_or_folder(path, run));
}

fn file_or_folder(path: &CStr, run: fn(&[u8])) {
    let Some(descriptor) = sys::open(path, libc::O_RDONLY) else {
        report::fatal(format_args!("cannot read the input {path:?}"));
    };
    // SAFETY: on success, the stream takes the descriptor over.
    let folder = unsafe { libc::fdopendir(descriptor) };
    if folder.is_null() {
        let input = read_to_end(descriptor);
        sys::close(descriptor);
        return run(&input);
    }
    let mut children = Vec::new();
    // SAFETY: the stream is open, and each entry is copied before the next is read.
    while let Some(entry) = unsafe { libc::readdir(folder).as_ref() } {
        let name = sys::c_string(entry.d_name.as_ptr()).to_bytes();
        if !name.starts_with(b".") {
            children.extend(CString::new([path.to_bytes(), b"/", name].concat()));
        }
    }
    // SAFETY: the stream is open.
    unsafe { libc::closedir(folder) };
    children.sort_unstable();
    children.iter().for_each(|child| file_or_folder(child, run));
}

pub fn read_to_end(descriptor: c_int) -> Vec<u8> {
    let (mut bytes, mut chunk) = (Vec::new(), [0; 4096]);
    while let count @ 1.. = sys::read(descriptor, &mut chunk) {
        bytes.extend_from_slice(&chunk[..count]);
    }
    bytes
}
