//! Sees through the scripts that libtool leaves in place of programs that are not yet installed.

use anyhow::{Result, ensure};
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

const MAX_SCRIPT_BYTES: u64 = 1 << 18;

/// What a wrapper script would run.
pub struct Wrapped {
    pub program: PathBuf,
    /// The build's own library folders, as for `LD_LIBRARY_PATH`.
    pub library_folders: Option<OsString>,
}

/// `None` unless `path` is a wrapper script.
pub fn unwrap(path: &Path) -> Result<Option<Wrapped>> {
    let mut script = Vec::new();
    let read =
        File::open(path).and_then(|file| file.take(MAX_SCRIPT_BYTES).read_to_end(&mut script));
    if read.is_err() || !script.starts_with(b"#!") {
        return Ok(None);
    }
    let value = |start: &str, end: &str| {
        let mut lines = script.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii);
        lines.find_map(|line| line.strip_prefix(start.as_bytes())?.strip_suffix(end.as_bytes()))
    };
    let relinked = value("program=lt-'", "'").map(|name| [b"lt-", name].concat());
    let (Some(_), Some(folder), Some(name)) = (
        value("generated_by_libtool_version=", ""),
        value("progdir=\"$thisdir/", "\""),
        relinked.as_deref().or(value("program='", "'")),
    ) else {
        return Ok(None);
    };
    if relinked.is_some() {
        // Such a script links its program when that is out of date. With the variables of
        // `libtool --mode=execute` it does only that. A failure shows below.
        let variables = [("libtool_execute_magic", "%%%MAGIC variable%%%"), ("ECHO", "echo")];
        let _ = Command::new(path).envs(variables).env("file", path).output();
    }
    let folder = path.canonicalize()?.with_file_name(OsStr::from_bytes(folder));
    let program = folder.join(OsStr::from_bytes(name));
    ensure!(
        program.is_file(),
        "the target {} is libtool's wrapper for {}, which does not exist; run make again",
        path.display(),
        program.display()
    );
    let library_folders = value("LD_LIBRARY_PATH=\"", ":$LD_LIBRARY_PATH\"")
        .map(|folders| OsStr::from_bytes(folders).to_owned());
    Ok(Some(Wrapped { program, library_folders }))
}
