//! Writes the shell script that replays a bug.

use crate::target::{Target, around_placeholders, report_variables};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

const INPUT: &[u8] = b"\"$input\"";
const PROLOGUE: &str = r#"#!/bin/sh
# Runs the target on a copy of the input beside this script.
# Arguments go before the target's command line, as in: replay.sh gdb --args
set -e
here=$(dirname -- "$(realpath -- "$0")")
scratch=$(mktemp -d)
trap 'rm -rf -- "$scratch"' EXIT
trap 'exit 130' HUP INT TERM
"#;

/// A script that runs the target, in `directory`, on the file `input` beside the script.
pub fn replay_script(target: &Target, directory: &Path) -> Vec<u8> {
    let mut script = PROLOGUE.as_bytes().to_vec();
    let mut line = |parts: &[&[u8]]| script.extend(parts.concat().into_iter().chain(*b"\n"));
    match target.fixed_input_file() {
        Some(file) => line(&[b"input=", &quote(file)]),
        None => line(&[b"input=\"$scratch\"/", &quote(target.input_name())]),
    }
    line(&[b"cat -- \"$here/input\" >", INPUT]);
    line(&[b"cd ", &quote(directory), b" 2>/dev/null || true"]);
    for (name, options) in report_variables(true) {
        let users = format!("\"${{{name}:+:${name}}}\"");
        line(&[b"export ", name.as_bytes(), b"=", &quote(options), users.as_bytes()]);
    }
    // Only for the target, because `rm` could not use an instrumented library.
    let libraries = target.library_path.iter().map(|path| ("LD_LIBRARY_PATH", path));
    let variables = libraries.chain(target.variables.iter().map(|(name, value)| (*name, value)));
    let settings =
        variables.flat_map(|(name, value)| [name.as_bytes(), b"=", &quote(value), b" "].concat());
    let launch: Vec<u8> = settings.chain(*b"\"$@\" ").collect();
    let mut words = Vec::from_iter(target.launch_words().into_iter().map(quote));
    for arg in &target.args {
        let parts = around_placeholders(arg).into_iter().map(|part| match part {
            [] if !arg.is_empty() => Vec::new(),
            part => quote(OsStr::from_bytes(part)),
        });
        words.push(parts.collect::<Vec<_>>().join(INPUT));
    }
    if target.reads_stdin() {
        line(&[&launch, &words.join(&b' '), b" <", INPUT]);
    } else {
        // A debugger needs the terminal.
        line(&[b"[ $# -gt 0 ] || exec </dev/null"]);
        line(&[&launch, &words.join(&b' ')]);
    }
    script
}

fn quote(text: impl AsRef<OsStr>) -> Vec<u8> {
    let pieces: Vec<&[u8]> = text.as_ref().as_bytes().split(|&byte| byte == b'\'').collect();
    [b"'", &pieces.join(&b"'\\''"[..])[..], b"'"].concat()
}
