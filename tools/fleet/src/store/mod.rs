//! Named objects, wherever they are kept.

mod address;
mod cloud;
mod objects;

pub use address::open;
pub use objects::Objects;

use crate::layout::is_plain;
use crate::link::Client;
use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};
use std::fmt;
use std::sync::Arc;

/// An error that trying again will not mend.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Refusal(pub String);

/// A store that has let this host read refuses its write. That must not fail a reader's job.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct ReadOnly(String);

impl ReadOnly {
    pub fn if_refused(error: anyhow::Error) -> anyhow::Error {
        error.downcast().map_or_else(|other| other, |Refusal(cause)| Self(cause).into())
    }
}

#[derive(Serialize, Deserialize)]
pub enum Request {
    Get,
    Describe,
    Put {
        bytes: Vec<u8>,
        replaces: bool,
    },
    /// The objects directly in a folder whose names come after this.
    List {
        after: String,
    },
    Delete,
}

#[derive(Serialize, Deserialize)]
pub enum Reply {
    Done,
    Missing,
    Bytes(Vec<u8>),
    /// In order of name.
    Listing(Vec<Entry>),
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    /// Without its folder.
    pub name: String,
    pub size: u64,
    /// When it was written, by the store's clock, since 1970.
    pub milliseconds: u64,
}

enum Backend {
    Objects(Objects),
    Link(Box<Client>),
}

#[derive(Clone)]
pub struct Store {
    backend: Arc<Backend>,
    /// Empty, or ending in a slash.
    prefix: String,
    /// For messages. It holds no secret.
    shown: String,
}

impl Store {
    pub fn of_objects(objects: Objects, shown: String) -> Self {
        Self { backend: Arc::new(Backend::Objects(objects)), prefix: String::new(), shown }
    }

    pub fn over_link(client: Client, shown: String) -> Self {
        Self { backend: Arc::new(Backend::Link(client.into())), prefix: String::new(), shown }
    }

    pub fn below(&self, folder: &str) -> Self {
        let (prefix, shown) = (format!("{}{folder}/", self.prefix), format!("{self}/{folder}"));
        Self { backend: self.backend.clone(), prefix, shown }
    }

    pub async fn ask(&self, path: &str, request: Request) -> Result<Reply> {
        let path = format!("{}{path}", self.prefix);
        if !path.split('/').all(is_plain) {
            bail!("no object may be named {path:?}");
        }
        match &*self.backend {
            Backend::Objects(objects) => objects.answer(&path, request, &self.shown).await,
            Backend::Link(client) => client.ask(path, request).await,
        }
    }

    /// A listening host has room for only so many connections.
    pub async fn hang_up(&self) {
        if let Backend::Link(client) = &*self.backend {
            client.hang_up().await;
        }
    }

    pub async fn get(&self, path: &str) -> Result<Option<Vec<u8>>> {
        Ok(if let Reply::Bytes(bytes) = self.ask(path, Request::Get).await? {
            Some(bytes)
        } else {
            None
        })
    }

    pub async fn put(&self, path: &str, bytes: Vec<u8>) -> Result<()> {
        self.ask(path, Request::Put { bytes, replaces: true }).await.map(drop)
    }

    pub async fn put_if_missing(&self, path: &str, bytes: Vec<u8>) -> Result<()> {
        self.ask(path, Request::Put { bytes, replaces: false }).await.map(drop)
    }

    pub async fn list(&self, folder: &str, after: &str) -> Result<Vec<Entry>> {
        self.entries(folder, Request::List { after: after.to_owned() }).await
    }

    pub async fn describe(&self, path: &str) -> Result<Option<Entry>> {
        Ok(self.entries(path, Request::Describe).await?.pop())
    }

    async fn entries(&self, path: &str, request: Request) -> Result<Vec<Entry>> {
        let Reply::Listing(mut entries) = self.ask(path, request).await? else {
            return Ok(Vec::new());
        };
        entries.retain(|entry| is_plain(&entry.name));
        Ok(entries)
    }
}

impl fmt::Display for Store {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.shown)
    }
}
