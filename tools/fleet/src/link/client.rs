//! The store of a listening host, as a connecting one sees it.

use super::key::Key;
use super::wire::Wire;
use crate::store::{Reply, Request};
use anyhow::Result;
use tokio::sync::Mutex;

pub struct Client {
    host: String,
    key: Key,
    wire: Mutex<Option<Wire>>,
}

impl Client {
    pub fn new(host: String, key: Key) -> Self {
        Self { host, key, wire: Mutex::new(None) }
    }

    pub async fn ask(&self, path: String, request: Request) -> Result<Reply> {
        let mut idle = self.wire.lock().await;
        // One that fails or is given up in the middle of a message is not put back.
        let mut wire = match idle.take() {
            Some(wire) => wire,
            None => Wire::call(&self.host, &self.key).await?,
        };
        wire.send(&(path, request)).await?;
        let reply: Result<Reply, String> = wire.receive().await?;
        *idle = Some(wire);
        reply.map_err(anyhow::Error::msg)
    }

    pub async fn hang_up(&self) {
        self.wire.lock().await.take();
    }
}
