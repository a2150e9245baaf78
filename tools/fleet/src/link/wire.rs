//! One connection, under the Noise protocol with a shared key.
//!
//! Each side begins with [`GREETING`]. All that follows is frames, each after its length in two bytes.
//! The first from each side are the handshake; an empty one refuses the key. A message is then a frame
//! with its length in four bytes, and as many as its bytes need.

use super::key::Key;
use crate::pack::MOST_BYTES;
use crate::store::Refusal;
use anyhow::{Context, Result, ensure};
use serde::Serialize;
use serde::de::DeserializeOwned;
use snow::{Builder, TransportState};
use std::time::Duration;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;

/// Its last byte is the protocol's version.
const GREETING: &[u8; 8] = b"MemRezz1";
const PATTERN: &str = "Noise_NNpsk0_25519_ChaChaPoly_SHA256";
const FRAME_BYTES: usize = u16::MAX as usize;
const TAG_BYTES: usize = 16;
const HANDSHAKE_BYTES: usize = 48;
/// For each frame.
const PATIENCE: Duration = Duration::from_secs(20);

#[derive(Debug, thiserror::Error)]
#[error("it has another key")]
pub struct WrongKey;

pub struct Wire {
    stream: TcpStream,
    noise: TransportState,
}

impl Wire {
    pub async fn call(host: &str, key: &Key) -> Result<Self> {
        let mut stream =
            timeout(PATIENCE / 4, TcpStream::connect(host)).await.context("no answer")??;
        stream.set_nodelay(true)?;
        let (mut noise, mut buffer) = (builder(key)?.build_initiator()?, [0; 2 * HANDSHAKE_BYTES]);
        stream.write_all(GREETING).await?;
        let len = noise.write_message(&[], &mut buffer)?;
        write_frame(&mut stream, &buffer[..len]).await?;
        ensure!(
            timeout(PATIENCE, is_greeted(&mut stream)).await.context("no answer")??,
            Refusal(format!(
                "what listens on {host} is no MemRezz of this version; check the port, or upgrade that host"
            ))
        );
        let answer = read_frame(&mut stream, HANDSHAKE_BYTES).await?;
        ensure!(
            !answer.is_empty() && noise.read_message(&answer, &mut buffer).is_ok(),
            Refusal(format!(
                "{host} refuses the key; set MEMREZZ_SYNC_KEY to the key of the listening host"
            ))
        );
        let mut wire = Self { stream, noise: noise.into_transport_mode()? };
        wire.send(&()).await.and(Ok(wire))
    }

    /// A handshake can be replayed, so only the empty message that follows it shows that the caller has the key.
    pub async fn answer(mut stream: TcpStream, key: &Key) -> Result<Self> {
        stream.set_nodelay(true)?;
        stream.write_all(GREETING).await?;
        ensure!(is_greeted(&mut stream).await?, "it is no MemRezz");
        let (mut noise, mut buffer) = (builder(key)?.build_responder()?, [0; 2 * HANDSHAKE_BYTES]);
        let is_right = noise
            .read_message(&read_frame(&mut stream, HANDSHAKE_BYTES).await?, &mut buffer)
            .is_ok();
        let len = if is_right { noise.write_message(&[], &mut buffer)? } else { 0 };
        write_frame(&mut stream, &buffer[..len]).await?;
        ensure!(is_right, WrongKey);
        Ok(Self { stream, noise: noise.into_transport_mode()? })
    }

    pub async fn send(&mut self, message: &impl Serialize) -> Result<()> {
        let (plain, mut frame) = (postcard::to_stdvec(message)?, vec![0; FRAME_BYTES]);
        let len = u32::try_from(plain.len())?.to_be_bytes();
        for part in [&len[..]].into_iter().chain(plain.chunks(FRAME_BYTES - TAG_BYTES)) {
            let len = self.noise.write_message(part, &mut frame)?;
            write_frame(&mut self.stream, &frame[..len]).await?;
        }
        Ok(())
    }

    pub async fn receive<T: DeserializeOwned>(&mut self) -> Result<T> {
        let len = u32::from_be_bytes(self.receive_part().await?[..].try_into()?) as usize;
        ensure!(len <= 2 * MOST_BYTES, "a message is too long");
        let mut plain = Vec::new();
        while plain.len() < len {
            plain.extend(self.receive_part().await?);
        }
        Ok(postcard::from_bytes(&plain)?)
    }

    async fn receive_part(&mut self) -> Result<Vec<u8>> {
        let frame = read_frame(&mut self.stream, FRAME_BYTES).await?;
        let mut plain = vec![0; frame.len()];
        let len = self.noise.read_message(&frame, &mut plain)?;
        plain.truncate(len);
        Ok(plain)
    }
}

fn builder(key: &Key) -> Result<Builder<'_>> {
    Ok(Builder::new(PATTERN.parse()?).prologue(GREETING)?.psk(0, &key.0)?)
}

async fn is_greeted(stream: &mut TcpStream) -> Result<bool> {
    let mut greeting = [0; GREETING.len()];
    stream.read_exact(&mut greeting).await?;
    Ok(greeting == *GREETING)
}

async fn write_frame(stream: &mut TcpStream, frame: &[u8]) -> Result<()> {
    let bytes = [&(frame.len() as u16).to_be_bytes(), frame].concat();
    Ok(timeout(PATIENCE, stream.write_all(&bytes)).await.context("no answer")??)
}

async fn read_frame(stream: &mut TcpStream, most: usize) -> Result<Vec<u8>> {
    let read = async {
        let len = usize::from(stream.read_u16().await?);
        ensure!(len <= most, "a frame is too long");
        let mut frame = vec![0; len];
        stream.read_exact(&mut frame).await?;
        Ok(frame)
    };
    timeout(PATIENCE, read).await.context("no answer")?
}
