//! Where the inputs of other hosts are put. It looks like an instance, so the real ones take them.

use crate::files::{self, cannot_write};
use crate::folder::Output;
use crate::instance::{Instance, Subfolder};
use crate::names::field;
use anyhow::{Context, Result, ensure};
use std::fs::File;

pub struct Inbox {
    folder: Instance,
    next_number: u32,
    _lock: File,
}

impl Inbox {
    /// No instance has a dot in its name.
    pub const NAME: &str = "other.hosts";

    pub fn open(output: &Output) -> Result<Self> {
        let folder = output.instance(Self::NAME);
        let queue = folder.subfolder(Subfolder::Queue);
        let made =
            [output.path(), folder.path(), &queue].into_iter().try_for_each(files::create_folder);
        let lock = made.and_then(|()| File::open(&queue)).with_context(|| cannot_write(&queue))?;
        let shown = output.path().display();
        ensure!(
            !files::is_taken(&lock),
            "another instance syncs {shown} already, and one is enough"
        );
        Ok(Self { next_number: folder.next_number(Subfolder::Queue), folder, _lock: lock })
    }

    /// Those that its inputs were added with.
    pub fn hashes(&self) -> impl Iterator<Item = u128> + use<> {
        let inputs = self.folder.inputs(Subfolder::Queue).into_iter();
        inputs.filter_map(|input| u128::from_str_radix(field(&input.path, "hash")?, 16).ok())
    }

    pub fn add(&mut self, input: &[u8], hash: u128) -> Result<()> {
        let name = format!("id:{:06},hash:{hash:032x}", self.next_number);
        let path = self.folder.subfolder(Subfolder::Queue).join(name);
        self.next_number += 1;
        files::write_whole(self.folder.path(), &path, input).with_context(|| cannot_write(&path))
    }
}
