//! The secret that the hosts of one campaign share.

use crate::layout::random_text;
use crate::note::note;
use anyhow::{Context, Result, ensure};
use aws_lc_rs::pbkdf2::{PBKDF2_HMAC_SHA256, derive};
use memrezz_output::Output;
use memrezz_sync::secrets::KEY_VARIABLE;
use memrezz_target::terminal::shown;
use std::num::NonZero;

/// Whoever records a handshake can try keys against it, so each try is made slow.
const ROUNDS: NonZero<u32> = NonZero::new(200_000).unwrap();
const SAFE_LEN: usize = 16;

#[derive(Clone)]
pub struct Key(pub(super) [u8; 32]);

impl Key {
    pub fn for_connecting() -> Result<Self> {
        Self::given().with_context(|| {
            format!("--connect needs the listening host's key in {KEY_VARIABLE}; that host says where it keeps one")
        })
    }

    pub fn for_listening(output: &Output) -> Result<Self> {
        if let Some(key) = Self::given() {
            return Ok(key);
        }
        let (path, text) = output.sync_key(random_text::<24>)?;
        let path = shown(&path);
        ensure!(
            !cleaned(&text).is_empty(),
            "{path} holds no key; remove it, and a new one is made"
        );
        note(&format!(
            "the key is in {path}; copy that file to each other host, and there set {KEY_VARIABLE}=$(cat sync.key)"
        ));
        Ok(Self::derive(cleaned(&text)))
    }

    fn given() -> Option<Self> {
        let text = std::env::var_os(KEY_VARIABLE)?.to_string_lossy().into_owned();
        Some(cleaned(&text)).filter(|it| !it.is_empty()).map(Self::derive)
    }

    fn derive(text: &str) -> Self {
        if text.len() < SAFE_LEN {
            note(&format!(
                "warning: a key of under {SAFE_LEN} characters may be guessed; let --listen make one"
            ));
        }
        let mut key = [0; 32];
        derive(PBKDF2_HMAC_SHA256, ROUNDS, b"MemRezz link 1", text.as_bytes(), &mut key);
        Self(key)
    }
}

/// Editors add line ends and byte order marks.
fn cleaned(text: &str) -> &str {
    text.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}')
}
