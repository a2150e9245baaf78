//! Writes the shell script that replays a bug.

use crate::target::{OPTIONS_VARIABLE, Target, around_placeholders, runtime_options};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

const INPUT: &[u8] = b"\"$input\"";

/// A script that runs the target, in `directory`, on the file `input` beside the script.
pub fn replay_script(target: &Target, directory: &Path) -> Vec<u8> {
    let mut script = b"#!/bin/sh\n# Runs the target on the input beside this script.\nset -e\n\
        input=\"$(CDPATH= cd -- \"$(dirname -- \"$0\")\" && pwd)/input\"\n"
        .to_vec();
    let mut line = |parts: &[&[u8]]| script.extend(parts.concat().into_iter().chain(*b"\n"));
    line(&[b"cd ", &quote(directory), b" 2>/dev/null || true"]);
    let users = format!("\"${{{OPTIONS_VARIABLE}:+:${OPTIONS_VARIABLE}}}\"");
    let options = quote(runtime_options(&[]));
    line(&[b"export ", OPTIONS_VARIABLE.as_bytes(), b"=", &options, users.as_bytes()]);
    if let Some(file) = &target.input_file {
        line(&[b"cp ", INPUT, b" ", &quote(file)]);
        line(&[b"input=", &quote(file)]);
    }
    // Only now, because `cp` could not use an instrumented library.
    if let Some(libraries) = &target.library_path {
        line(&[b"export LD_LIBRARY_PATH=", &quote(libraries)]);
    }
    let mut words = vec![quote(&target.program)];
    for arg in &target.args {
        let parts = around_placeholders(arg).into_iter().map(|part| match part {
            [] if !arg.is_empty() => Vec::new(),
            part => quote(OsStr::from_bytes(part)),
        });
        words.push(parts.collect::<Vec<_>>().join(INPUT));
    }
    let stdin = if target.reads_stdin() { INPUT } else { b"/dev/null" };
    line(&[b"exec ", &words.join(&b' '), b" <", stdin]);
    script
}

fn quote(text: impl AsRef<OsStr>) -> Vec<u8> {
    let pieces: Vec<&[u8]> = text.as_ref().as_bytes().split(|&byte| byte == b'\'').collect();
    [b"'", &pieces.join(&b"'\\''"[..])[..], b"'"].concat()
}
