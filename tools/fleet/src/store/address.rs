//! Opens the store that a URL or a path names. Nothing is sent yet.

use super::{Objects, Store, cloud};
use anyhow::{Context, Result, bail, ensure};
use memrezz_output::{Output, create_folder};
use memrezz_sync::address::scheme;
use memrezz_target::terminal::shown;
use nix::sys::stat::{Mode, umask};
use object_store::local::LocalFileSystem;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use url::Url;

/// If it `creates`, a missing folder is made, for its owner alone.
pub fn open(address: &Path, creates: bool) -> Result<Store> {
    let text = address.to_str().unwrap_or_default().trim();
    if scheme(address).is_none() {
        let is_mistyped = ["s3:", "gs:", "az:"].iter().any(|scheme| text.starts_with(scheme));
        ensure!(
            !is_mistyped && !address.as_os_str().is_empty(),
            "name a folder, or a URL such as s3://bucket/path"
        );
        return folder(address, creates);
    }
    // No message repeats it yet, since it may hold a secret.
    let url = Url::parse(text).context("the URL is malformed; write it as s3://bucket/path")?;
    ensure!(
        url.username().is_empty()
            && url.password().is_none()
            && url.query().is_none()
            && url.fragment().is_none(),
        "a store's URL is only a bucket and a path; put credentials in the provider's variables, where other users cannot see them"
    );
    let shown = text.trim_end_matches('/').to_owned();
    let objects = match url.scheme() {
        "file" => {
            let path = url.to_file_path().ok().context("write a folder's URL as file:///path")?;
            return folder(&path, creates);
        }
        "s3" | "gs" | "az" => cloud::open(&url).with_context(|| format!("cannot use {shown}"))?,
        scheme => bail!(
            "{scheme}:// is no kind of store; use s3://, gs://, az:// or a folder, and name another S3 server in AWS_ENDPOINT_URL"
        ),
    };
    Ok(Store::of_objects(objects, shown))
}

fn folder(path: &Path, creates: bool) -> Result<Store> {
    let name = shown(path).trim_end_matches('/').to_owned();
    // More than one missing step is likelier a slip, or a file system that is not mounted.
    if creates && std::path::absolute(path)?.parent().is_some_and(Path::is_dir) && !path.exists() {
        create_folder(path).with_context(|| format!("cannot make the folder {name}"))?;
    }
    ensure!(path.exists(), "the folder {name} does not exist; make it, or correct the path");
    ensure!(path.is_dir(), "{name} is no folder");
    ensure!(
        Output::new(path).instances().is_empty(),
        "{name} is a campaign's output folder; give the store a folder of its own"
    );
    if creates {
        // Those who share the folder must be able to write in its subfolders too.
        umask(Mode::from_bits_truncate(!path.metadata()?.mode() & 0o077));
    }
    let store = Box::new(LocalFileSystem::new_with_prefix(path)?.with_fsync(true));
    Ok(Store::of_objects(Objects { store, secrets: Vec::new() }, name))
}
