//! A program that runs alone replays the inputs that it is given.

use crate::environment::path_in;
use crate::sync::Setting;
use crate::sys::{self, call, read_to_end};
use crate::{output, program};
use alloc::ffi::CString;
use alloc::vec::Vec;
use core::ffi::{CStr, c_int};
use memrezz_abi::evidence::{EARLIER_VARIABLE, INPUT_VARIABLE, STDIN_VARIABLE};

/// Under a debugger, the input must not be the standard input that the two would share.
pub fn take_standard_input() {
    let Some(path) = path_in(STDIN_VARIABLE) else { return };
    let file = open(path, libc::O_RDONLY);
    call!(SYS_dup2, file, libc::STDIN_FILENO);
    if file != libc::STDIN_FILENO {
        sys::close(file);
    }
    // A program that this one starts goes on with the same descriptor.
    sys::poke(path.as_ptr() as usize, 0u8);
}

/// For a harness: runs the input that one of MemRezz's commands has named, else the files and
/// folders among the arguments, else standard input. Flags are the harness's own.
pub fn inputs(arguments: &[&CStr], run: &dyn Fn(&[u8])) {
    if let Some(input) = path_in(INPUT_VARIABLE) {
        let paths = path_in(EARLIER_VARIABLE).into_iter().chain([input]);
        return paths.for_each(|path| for_each_input(path, &mut |input| run(input)));
    }
    let mut paths = arguments.iter().filter(|path| !path.to_bytes().starts_with(b"-")).peekable();
    if let Some(folder) =
        paths.clone().find(|path| sys::open(path, libc::O_DIRECTORY).map(sys::close).is_some())
    {
        let [program, folder] = [*program::NAME, *folder].map(output::lossy);
        output::warn(format_args!(
            "this only replays {folder}; to fuzz it, give a flag of libFuzzer's, as in `{program} -runs=-1 {folder}`, \
             or use `memrezz-fuzz`"
        ));
    }
    if paths.peek().is_none() {
        let mut terminal: libc::termios = sys::zeroed();
        if call!(SYS_ioctl, libc::STDIN_FILENO, libc::TCGETS, &raw mut terminal) == 0 {
            output::fatal(format_args!(
                "this is a fuzzing harness: give it input files to run, or fuzz it with -runs=-1 or with `memrezz-fuzz -o OUT -- PROGRAM`"
            ));
        }
        run(&read_to_end(libc::STDIN_FILENO));
    }
    paths.for_each(|path| for_each_input(path, &mut |input| run(input)));
}

/// For `__AFL_LOOP`: puts the input of this round where the program reads it, if there is one.
pub fn deliver(round: usize) -> bool {
    static SEQUENCE: Setting<Vec<Vec<u8>>> = Setting::new(Vec::new());
    let (Some(earlier), Some(path)) = (path_in(EARLIER_VARIABLE), path_in(INPUT_VARIABLE)) else {
        return round == 0;
    };
    if round == 0 {
        let mut sequence = Vec::new();
        for place in [earlier, path] {
            for_each_input(place, &mut |input| sequence.push(input.to_vec()));
        }
        SEQUENCE.set(sequence);
    }
    let Some(input) = SEQUENCE.get(round) else { return false };
    let file = open(path, libc::O_WRONLY | libc::O_CREAT | libc::O_TRUNC);
    sys::write_all(file, input);
    sys::close(file);
    call!(SYS_lseek, libc::STDIN_FILENO, 0, libc::SEEK_SET);
    true
}

/// The input that one of MemRezz's commands has named, or else standard input.
pub fn only_input() -> Vec<u8> {
    let Some(path) = path_in(INPUT_VARIABLE) else { return read_to_end(libc::STDIN_FILENO) };
    let mut whole = Vec::new();
    for_each_input(path, &mut |input| whole.extend(input));
    whole
}

fn open(path: &CStr, flags: c_int) -> c_int {
    let file = sys::open(path, flags);
    file.unwrap_or_else(|| output::fatal(format_args!("cannot read the input {path:?}")))
}

fn for_each_input(path: &CStr, run: &mut dyn FnMut(&[u8])) {
    let descriptor = open(path, libc::O_RDONLY);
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
    children.iter().for_each(|child| for_each_input(child, run));
}
