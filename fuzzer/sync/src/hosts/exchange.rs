//! The output folder's side of syncing with other hosts: what to pass on, and where the others' inputs go.

use super::connection::{Connection, Message};
use crate::local::rest_after_listing;
use anyhow::Result;
use memrezz_output::{Inbox, Output, Subfolder};
use memrezz_target::executor::MAX_INPUT_LEN;
use memrezz_target::inputs;
use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::time::Instant;
use xxhash_rust::xxh3::xxh3_128;

pub struct Exchange {
    output: Output,
    inbox: Inbox,
    /// By their hashes: the inputs that need not be saved, and those that need not be sent.
    held_here: HashSet<u128>,
    held_there: HashSet<u128>,
    /// For each subfolder of each instance, the numbers of the files that have been read.
    read: HashMap<PathBuf, HashSet<u32>>,
    next_look: Instant,
}

impl Exchange {
    pub fn open(output: Output) -> Result<Self> {
        let (inbox, (held_there, read)) = (Inbox::open(&output)?, Default::default());
        let held_here = inbox.hashes().collect();
        Ok(Self { output, inbox, held_here, held_there, read, next_look: Instant::now() })
    }

    /// For a new connection, whose other end may have lost what it had.
    pub fn forget_what_was_sent(&mut self) {
        self.held_there.clear();
        self.read.clear();
    }

    pub fn receive(&mut self, input: &[u8]) -> Result<()> {
        let hash = xxh3_128(input);
        self.held_there.insert(hash);
        if self.held_here.insert(hash) { self.inbox.add(input, hash) } else { Ok(()) }
    }

    pub fn send_if_due(&mut self, connection: &Connection) {
        if Instant::now() >= self.next_look {
            self.send(connection);
        }
    }

    /// Crashes travel as inputs, so each host confirms a bug with its own build.
    pub fn send(&mut self, connection: &Connection) {
        let (started, is_first_look) = (Instant::now(), self.read.is_empty());
        let members = self.output.members().into_iter().filter(|it| it.name() != Inbox::NAME);
        let listings = members.flat_map(|member| {
            [Subfolder::Crashes, Subfolder::Queue]
                .map(|it| (member.inputs(it), member.subfolder(it)))
        });
        let listings: Vec<_> = listings.collect();
        self.next_look = Instant::now() + rest_after_listing(started.elapsed());
        for (files, subfolder) in listings {
            let read = self.read.entry(subfolder).or_default();
            for file in files {
                // Trimming changes an input that came from another host, but adds nothing to it.
                let is_echo = !is_first_look && file.peer() == Some(Inbox::NAME);
                if is_echo || read.contains(&file.number) {
                    continue;
                }
                // It may just have been renamed or replaced.
                let Ok(input) = inputs::read(&file.path, MAX_INPUT_LEN) else { continue };
                read.insert(file.number);
                let hash = xxh3_128(&input);
                self.held_here.insert(hash);
                if self.held_there.insert(hash) {
                    connection.send(Message::Input(input));
                }
            }
        }
    }
}
