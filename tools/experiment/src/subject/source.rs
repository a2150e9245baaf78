//! Source archives: downloaded through the machine's own package clients, checked, and unpacked.

use crate::cache::{self, Cache};
use crate::process;
use crate::{digest, files};
use anyhow::{Context, Result, bail, ensure};
use memrezz_target::tool::output_of;
use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

#[derive(Clone, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Source {
    /// A file's path below `pool/main` of a Debian mirror.
    debian: Option<String>,
    /// `NAME@VERSION`.
    #[serde(rename = "crate")]
    cargo_crate: Option<String>,
    /// Likewise. Left out of the keys of other sources, so that their builds and trials stay valid.
    #[serde(skip_serializing_if = "Option::is_none")]
    npm: Option<String>,
    sha256: String,
}

#[derive(Clone, Copy)]
enum Registry<'a> {
    Debian(&'a str),
    Cargo(&'a str),
    Npm(&'a str),
}

impl Source {
    /// Unpacks the archive's top folder as `folder`.
    pub fn unpack(&self, cache: &Cache, folder: &Path) -> Result<()> {
        let archive = self.fetch(cache)?;
        files::create_folder(folder)?;
        let mut tar = process::clean_command("tar");
        tar.args(["--extract", "--no-same-owner", "--strip-components=1", "--file"]);
        output_of(tar.arg(&archive).current_dir(folder))
            .with_context(|| format!("cannot unpack {}", archive.display()))?;
        Ok(())
    }

    fn registry(&self) -> Result<Registry<'_>> {
        match (&self.debian, &self.cargo_crate, &self.npm) {
            (Some(path), None, None) => Ok(Registry::Debian(path)),
            (None, Some(spec), None) => Ok(Registry::Cargo(spec)),
            (None, None, Some(spec)) => Ok(Registry::Npm(spec)),
            _ => bail!("a source needs one of `debian`, `crate` and `npm`"),
        }
    }

    fn fetch(&self, cache: &Cache) -> Result<PathBuf> {
        let registry = self.registry()?;
        let name = match registry {
            Registry::Debian(path) => path.rsplit('/').next().unwrap_or(path).to_owned(),
            Registry::Cargo(spec) => format!("{}.crate", spec.replace('@', "-")),
            Registry::Npm(spec) => {
                format!("{}.tgz", spec.trim_start_matches('@').replace(['@', '/'], "-"))
            }
        };
        let archive = cache.path("downloads").join(&name);
        let _lock = cache::lock(&archive)?;
        if !archive.exists() {
            eprintln!("downloading {name}");
            let partial = archive.with_added_extension("partial");
            match registry {
                Registry::Debian(path) => download_from_debian(path, &partial),
                Registry::Cargo(spec) => download_crate(spec, &name, &partial),
                Registry::Npm(spec) => download_from_npm(spec, &name, &partial),
            }
            .with_context(|| format!("cannot download {name}; put it at {}", archive.display()))?;
            fs::rename(&partial, &archive)?;
        }
        let found = digest::of_file(&archive)?;
        ensure!(
            found == self.sha256,
            "{} has the SHA-256 {found}, not {}; delete it to download it again",
            archive.display(),
            self.sha256
        );
        Ok(archive)
    }
}

fn download_from_debian(path: &str, destination: &Path) -> Result<()> {
    let mirror = match env::var("MEMREZZ_DEBIAN_MIRROR") {
        Ok(mirror) => mirror,
        Err(_) => configured_mirror().context(
            "apt knows no Debian mirror; run `apt-get update` or set MEMREZZ_DEBIAN_MIRROR",
        )?,
    };
    let address = format!("{}/pool/main/{path}", mirror.trim_end_matches('/'));
    // apt's own downloader knows the machine's proxies.
    let mut download = Command::new("/usr/lib/apt/apt-helper");
    output_of(download.arg("download-file").arg(address).arg(destination))?;
    Ok(())
}

/// The label leaves out the security suite, which lacks many `.orig` tarballs.
fn configured_mirror() -> Option<String> {
    let mut query = Command::new("apt-get");
    query.args(["indextargets", "--format", "$(REPO_URI)", "Label: Debian", "Component: main"]);
    output_of(&mut query).ok()?.lines().next().map(str::to_owned)
}

fn download_from_npm(spec: &str, file_name: &str, destination: &Path) -> Result<()> {
    let folder = tempfile::tempdir()?;
    output_of(
        Command::new("npm").args(["pack", "--ignore-scripts", "--", spec]).current_dir(&folder),
    )?;
    fs::copy(folder.path().join(file_name), destination)?;
    Ok(())
}

fn download_crate(spec: &str, file_name: &str, destination: &Path) -> Result<()> {
    // Outside any workspace, whose own packages `cargo info` would prefer.
    output_of(Command::new("cargo").args(["info", spec]).current_dir(env::temp_dir()))?;
    let cargo_home = env::var_os("CARGO_HOME").map(PathBuf::from);
    let cargo_home = cargo_home.or_else(|| Some(env::home_dir()?.join(".cargo")));
    let registries = cargo_home.context("set CARGO_HOME")?.join("registry/cache");
    let downloaded = fs::read_dir(&registries)
        .with_context(|| format!("cannot list {}", registries.display()))?
        .flatten()
        .map(|registry| registry.path().join(file_name))
        .find(|path| path.is_file())
        .with_context(|| format!("cargo left no {file_name} in {}", registries.display()))?;
    fs::copy(downloaded, destination)?;
    Ok(())
}
