//! Writes the shell script that replays a bug.

use memrezz_abi::deep::Checks;
use memrezz_abi::evidence::{EARLIER_VARIABLE, INPUT_VARIABLE, STDIN_VARIABLE};
use memrezz_target::process::environment::Variable;
use memrezz_target::{Target, around_placeholders, os_name};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

const INPUT: &[u8] = b"\"$input\"";
const PROLOGUE: &str = r#"#!/bin/sh
# Runs the target on a copy of the input beside this script.
# Arguments go before the target's command line, as in: replay.sh gdb --args
# MEMREZZ_TARGET names another build to run.
set -e
here=$(dirname -- "$(realpath -- "$0")")
scratch=$(mktemp -d)
trap 'rm -rf -- "$scratch"' EXIT
trap 'exit 130' HUP INT TERM
# A debugger stops at an abort. Otherwise reports go by way of files, which the target cannot close.
if [ $# -gt 0 ]; then ending=abort_on_error=1; else ending="log_path='$scratch/.report'"; fi"#;
/// Follows lines that set `program`, and `tail`: its path from the folder that holds both it and the bug.
const FIND_PROGRAM: &str = r#"above=$here
until [ "$above" = / ] || { [ -f "$above/$tail" ] && [ -x "$above/$tail" ] && [ -O "$above/$tail" ]; }; do
    above=$(dirname -- "$above")
done
[ "$above" = / ] || program=$above/$tail
[ -z "${MEMREZZ_TARGET-}" ] || program=$(realpath -ms -- "$MEMREZZ_TARGET")
if [ ! -f "$program" ]; then
    echo "replay.sh: there is no $program; name a build in MEMREZZ_TARGET" >&2
    exit 2
fi"#;
/// Another build must not get the libraries of the first.
const OWN_LIBRARIES: &str = r#"[ -z "${MEMREZZ_TARGET-}" ] || libraries=${LD_LIBRARY_PATH-}"#;
const BORROW_INPUT_FILE: &str = r#"saved="$input.memrezz-saved.$$"
if [ -f "$input" ]; then
    mv -- "$input" "$saved"
    trap 'mv -f -- "$saved" "$input"; rm -rf -- "$scratch"' EXIT
elif [ ! -e "$input" ]; then
    trap 'rm -rf -- "$input" "$scratch"' EXIT
fi"#;
const EPILOGUE: &str = r#"fi
for report in "$scratch"/.report.*; do
    [ -f "$report" ] || continue
    cat -- "$report" >&2
    if [ $status -eq 0 ] && grep -q -e 'ERROR: ' -e '^SUMMARY: ' -- "$report"; then status=1; fi
done
exit $status"#;

/// A script that runs the target, in `directory`, on the inputs beside the script. It will be somewhere
/// in `output`, which is absolute.
pub(crate) fn replay_script(
    target: &Target,
    deep: Checks,
    directory: &Path,
    output: &Path,
    variables: &[Variable],
) -> Vec<u8> {
    let mut script = Vec::new();
    let mut line = |parts: &[&[u8]]| script.extend(parts.concat().into_iter().chain(*b"\n"));
    line(&[PROLOGUE.as_bytes()]);
    let tail = output.ancestors().find_map(|above| target.program.strip_prefix(above).ok());
    line(&[
        b"program=",
        &quote(&target.program),
        b"\ntail=",
        &quote(tail.unwrap_or(&target.program)),
    ]);
    line(&[FIND_PROGRAM.as_bytes()]);
    for Variable { name, value } in variables {
        let demand = || {
            format!("\"${{{name}:?the bug needs it; it may be a secret, so it was not stored}}\"")
        };
        let value = value.as_ref().map_or_else(|| demand().into_bytes(), quote);
        line(&[b"export ", name.as_bytes(), b"=", &value]);
    }
    match target.fixed_input_file() {
        Some(file) => line(&[b"input=", &quote(file), b"\n", BORROW_INPUT_FILE.as_bytes()]),
        None => line(&[b"input=\"$scratch\"/", &quote(target.input_name().as_os_str())]),
    }
    line(&[b"cat -- \"$here/input\" >", INPUT]);
    line(&[b"cd ", &quote(directory), b" 2>/dev/null || true"]);
    for (name, options) in target.script_variables(deep) {
        let rest = format!("\":$ending${{{name}:+:${name}}}\"");
        line(&[b"export ", name.as_bytes(), b"=", &quote(options), rest.as_bytes()]);
    }
    let [input, earlier, stdin] = [INPUT_VARIABLE, EARLIER_VARIABLE, STDIN_VARIABLE].map(os_name);
    line(&[b"export ", input.as_bytes(), b"=", INPUT]);
    line(&[b"[ ! -d \"$here/earlier\" ] || export ", earlier.as_bytes(), b"=\"$here/earlier\""]);

    // Only for the target, because `rm` could not use an instrumented library.
    let mut settings = Vec::new();
    if let Some(path) = &target.library_path {
        line(&[b"libraries=", &quote(path), b"\n", OWN_LIBRARIES.as_bytes()]);
        settings.extend(b"LD_LIBRARY_PATH=\"$libraries\" ");
    }
    let variables = target.variables.iter();
    settings.extend(
        variables.flat_map(|(name, value)| [name.as_bytes(), b"=", &quote(value), b" "].concat()),
    );
    // A debugger needs the terminal, and must never take the input for its commands.
    let (named_stdin, redirection): (&[u8], &[u8]) = match target.reads_stdin() {
        true if target.has_runtime => (&[stdin.as_bytes(), b"=", INPUT, b" "].concat(), b""),
        true => (b"", br#"/bin/sh -c 'exec "$@" <"$0"' "$input" "#),
        false => (b"", b""),
    };
    let (words, source) = (words(target), if target.reads_stdin() { INPUT } else { b"/dev/null" });
    line(&[b"status=0\nif [ $# -gt 0 ]; then"]);
    line(&[b"    ", named_stdin, &settings, b"\"$@\" ", redirection, &words, b" || status=$?"]);
    line(&[b"else\n    ", &settings, &words, b" <", source, b" || status=$?"]);
    line(&[EPILOGUE.as_bytes()]);
    script
}

fn words(target: &Target) -> Vec<u8> {
    let word =
        |word: &OsStr| if word == target.program { b"\"$program\"".to_vec() } else { quote(word) };
    let mut words = Vec::from_iter(target.launch_words().into_iter().map(word));
    for arg in &target.args {
        let parts = around_placeholders(arg).into_iter().map(|part| match part {
            [] if !arg.is_empty() => Vec::new(),
            part => quote(OsStr::from_bytes(part)),
        });
        words.push(parts.collect::<Vec<_>>().join(INPUT));
    }
    words.join(&b' ')
}

fn quote(text: impl AsRef<OsStr>) -> Vec<u8> {
    let pieces: Vec<&[u8]> = text.as_ref().as_bytes().split(|&byte| byte == b'\'').collect();
    [b"'", &pieces.join(&b"'\\''"[..])[..], b"'"].concat()
}
