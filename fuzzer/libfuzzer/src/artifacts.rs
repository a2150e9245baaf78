//! The files that libFuzzer leaves: failing inputs and a corpus, named by their SHA-1.

use crate::flags::Flags;
use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use memrezz_target::terminal::shown;
use std::ffi::{OsStr, OsString};
use std::fs::{self, Permissions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

/// A longer input is not printed.
const LONGEST_SHOWN: usize = 256;

pub struct Artifacts {
    prefix: OsString,
    exact_path: Option<PathBuf>,
}

pub fn sha1(input: &[u8]) -> String {
    sha1_smol::Sha1::from(input).hexdigest()
}

impl Artifacts {
    /// It is an error if their folder is missing, which must not show only once there is a finding.
    pub fn new(flags: &Flags) -> Result<Self> {
        let prefix = flags.text("artifact_prefix").unwrap_or("./".as_ref()).to_owned();
        let artifacts =
            Self { prefix, exact_path: flags.text("exact_artifact_path").map(PathBuf::from) };
        require_folder(&artifacts.path("", b"").with_file_name("."), flags)?;
        Ok(artifacts)
    }

    pub fn has_exact_path(&self) -> bool {
        self.exact_path.is_some()
    }

    /// `kind` is such as `crash-`.
    pub fn path(&self, kind: &str, input: &[u8]) -> PathBuf {
        self.exact_path.clone().unwrap_or_else(|| self.beside(&format!("{kind}{}", sha1(input))))
    }

    pub fn beside(&self, name: &str) -> PathBuf {
        [&self.prefix, OsStr::new(name)].into_iter().collect::<OsString>().into()
    }

    /// The input is printed whole if it cannot be saved.
    pub fn save(&self, kind: &str, input: &[u8]) -> PathBuf {
        let (path, prefix) = (self.path(kind, input), self.prefix.display());
        let saved = fs::write(&path, input);
        match &saved {
            Ok(()) => tell!("artifact_prefix='{prefix}'; Test unit written to {}", shown(&path)),
            Err(error) => tell!("ERROR: cannot write {}: {error}", shown(&path)),
        }
        if input.len() <= LONGEST_SHOWN || saved.is_err() {
            tell!("Base64: {}", BASE64_STANDARD.encode(input));
        }
        path
    }
}

pub fn require_folder(folder: &Path, flags: &Flags) -> Result<()> {
    let name = shown(folder.components().as_path());
    if flags.is_on("create_missing_dirs") {
        fs::create_dir_all(folder.components().as_path())
            .with_context(|| format!("Failed to create directory \"{name}\""))?;
    }
    ensure!(folder.is_dir(), "The required directory \"{name}\" does not exist");
    Ok(())
}

/// It appears whole, since other jobs may be reading the folder.
pub fn add_to_corpus(folder: &Path, input: &[u8]) -> Result<()> {
    let write = || {
        let mut draft = memrezz_target::cleanup::draft();
        let mut file = draft.permissions(Permissions::from_mode(0o666)).tempfile_in(folder)?;
        file.write_all(input)?;
        anyhow::Ok(file.persist(folder.join(sha1(input)))?)
    };
    write().map(drop).with_context(|| format!("cannot write to the corpus {}", shown(folder)))
}
