//! Serves a store to the hosts that have the key.

use super::key::Key;
use super::wire::{Wire, WrongKey};
use crate::note::note;
use crate::store::{Request, Store};
use anyhow::{Context, Result};
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use std::cell::Cell;
use std::net::{self, SocketAddr};
use std::time::{Duration, Instant};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{sleep, timeout};

/// Further callers wait in the kernel, and take none of the campaign's descriptors.
const MOST_CONNECTIONS: usize = 128;
/// For a caller to show that it has the key.
const INTRODUCTION: Duration = Duration::from_secs(3);

pub struct Server {
    listener: net::TcpListener,
    pub address: SocketAddr,
    key: Key,
    /// When a host with the key last asked for anything.
    pub last_request: Cell<Option<Instant>>,
}

impl Server {
    /// The key is asked for once the address has proved usable.
    pub fn bind(address: SocketAddr, key: impl FnOnce() -> Result<Key>) -> Result<Self> {
        let listener = net::TcpListener::bind(address).with_context(|| {
            format!("cannot listen on {address}; name a free port on one of this host's addresses")
        })?;
        listener.set_nonblocking(true)?;
        Ok(Self {
            address: listener.local_addr()?,
            listener,
            key: key()?,
            last_request: Cell::new(None),
        })
    }

    /// It returns only if it cannot begin.
    pub async fn serve(&self, store: &Store) -> Result<()> {
        let listener = TcpListener::from_std(self.listener.try_clone()?)?;
        let (mut connections, mut refusals) = (FuturesUnordered::new(), 0u64);
        loop {
            tokio::select! {
                accepted = listener.accept(), if connections.len() < MOST_CONNECTIONS => match accepted {
                    Ok((stream, caller)) => connections.push(async move { (caller, self.converse(stream, store).await) }),
                    Err(_) => sleep(Duration::from_millis(100)).await,
                },
                Some((caller, ending)) = connections.next() => if ending.is_err_and(|it| it.is::<WrongKey>()) {
                    refusals += 1;
                    // Or a stranger could fill the log.
                    if refusals.is_power_of_two() {
                        note(&format!("refused {}, which has another key", caller.ip()));
                    }
                },
            }
        }
    }

    async fn converse(&self, stream: TcpStream, store: &Store) -> Result<()> {
        let introduction = async {
            let mut wire = Wire::answer(stream, &self.key).await?;
            wire.receive::<()>().await.map(|()| wire)
        };
        let mut wire = timeout(INTRODUCTION, introduction).await??;
        loop {
            let (path, request): (String, Request) = wire.receive().await?;
            self.last_request.set(Some(Instant::now()));
            let reply = store.ask(&path, request).await;
            wire.send(&reply.map_err(|error| format!("{error:#}"))).await?;
        }
    }
}
