//! The output folder's side of the link: what to pass on, and where the others' inputs go.

use super::line::{Line, Message};
use crate::client::MAX_INPUT_LEN;
use crate::inputs;
use crate::output::{Shelf, field, numbered_files};
use crate::peers::rest_after_listing;
use anyhow::{Context, Result, bail};
use memrezz_triage::files;
use std::collections::{HashMap, HashSet};
use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::Instant;
use xxhash_rust::xxh3::xxh3_128;

/// It looks like an instance, so the real ones take from it. No instance has a dot in its name.
const INBOX: &str = "other.hosts";

pub struct Exchange {
    output: PathBuf,
    next_number: u32,
    /// By their hashes: the inputs that need not be shelved, and those that need not be sent.
    held_here: HashSet<u128>,
    held_there: HashSet<u128>,
    /// For each shelf of each instance, the numbers of the files that have been read.
    read: HashMap<PathBuf, HashSet<u32>>,
    next_look: Instant,
    _lock: File,
}

impl Exchange {
    pub fn open(output: &Path) -> Result<Self> {
        let shelf = output.join(INBOX).join(Shelf::Queue.name());
        let lock = [output, &output.join(INBOX), &shelf]
            .into_iter()
            .try_for_each(files::create_folder)
            .and_then(|()| File::open(&shelf));
        let lock = lock.with_context(|| format!("cannot write to {}", shelf.display()))?;
        if let Err(TryLockError::WouldBlock) = lock.try_lock() {
            bail!("another instance links {} already, and one is enough", output.display());
        }
        let files = numbered_files(&shelf);
        let hash_of = |name| u128::from_str_radix(field(name, "hash")?, 16).ok();
        Ok(Self {
            output: output.to_owned(),
            next_number: files.last().map_or(0, |(number, _)| number + 1),
            held_here: files.iter().filter_map(|(_, name)| hash_of(name)).collect(),
            held_there: HashSet::new(),
            read: HashMap::new(),
            next_look: Instant::now(),
            _lock: lock,
        })
    }

    /// For a new connection, whose other end may have lost what it had.
    pub fn forget_what_was_sent(&mut self) {
        self.held_there.clear();
        self.read.clear();
    }

    pub fn shelve(&mut self, input: &[u8]) -> Result<()> {
        let hash = xxh3_128(input);
        self.held_there.insert(hash);
        if !self.held_here.insert(hash) {
            return Ok(());
        }
        let inbox = self.output.join(INBOX);
        let name = format!("id:{:06},hash:{hash:032x}", self.next_number);
        let path = inbox.join(Shelf::Queue.name()).join(name);
        self.next_number += 1;
        files::write_whole(&inbox, &path, input)
            .with_context(|| format!("cannot write {}", path.display()))
    }

    pub fn send_if_due(&mut self, line: &Line) {
        if Instant::now() >= self.next_look {
            self.send(line);
        }
    }

    /// Crashes travel as inputs, so each host confirms a bug with its own build.
    pub fn send(&mut self, line: &Line) {
        let (started, is_first_look) = (Instant::now(), self.read.is_empty());
        let listings: Vec<_> =
            self.shelves().map(|shelf| (numbered_files(&shelf), shelf)).collect();
        self.next_look = Instant::now() + rest_after_listing(started.elapsed());
        for (files, shelf) in listings {
            let read = self.read.entry(shelf.clone()).or_default();
            for (number, name) in files {
                // Trimming changes an input that came over the link, but adds nothing to it.
                let is_echo = !is_first_look && field(&name, "sync") == Some(INBOX);
                if is_echo || read.contains(&number) {
                    continue;
                }
                // It may just have been renamed or replaced.
                let Ok(input) = inputs::read(&shelf.join(name), MAX_INPUT_LEN) else { continue };
                read.insert(number);
                let hash = xxh3_128(&input);
                self.held_here.insert(hash);
                if self.held_there.insert(hash) {
                    line.send(Message::Input(input));
                }
            }
        }
    }

    fn shelves(&self) -> impl Iterator<Item = PathBuf> + use<> {
        let folders = fs::read_dir(&self.output).into_iter().flatten().flatten();
        folders.filter(|folder| folder.file_name() != INBOX).flat_map(|instance| {
            [Shelf::Crashes, Shelf::Queue].map(|shelf| instance.path().join(shelf.name()))
        })
    }
}
