//! The object that says what a store is: its format, and whose campaign it has.

use crate::identity::Identity;
use crate::layout::random_text;
use crate::store::{Refusal, Store};
use anyhow::{Result, ensure};
use memrezz_sync::address::MARKER;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;

const VERSION: u32 = 1;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Marker {
    version: u32,
    /// Tells a store from an earlier one in the same place.
    pub id: String,
    /// `None` for a batch, which has a store for each harness below its own.
    pub program: Option<Identity>,
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub harnesses: BTreeSet<String>,
}

impl Marker {
    pub fn new(program: Option<Identity>) -> Self {
        Self { version: VERSION, id: random_text::<8>(), program, harnesses: BTreeSet::new() }
    }

    pub fn with_program(&self, program: &Identity) -> Self {
        Self { program: Some(program.clone()), ..self.clone() }
    }

    pub async fn read(store: &Store) -> Result<Option<Self>> {
        let Some(bytes) = store.get(MARKER).await? else { return Ok(None) };
        let json: serde_json::Value = serde_json::from_slice(&bytes).unwrap_or_default();
        ensure!(
            json["version"].as_u64().is_none_or(|version| version == u64::from(VERSION)),
            Refusal(format!(
                "{store} is in format {}, from a later MemRezz; upgrade this host",
                json["version"]
            ))
        );
        let damaged =
            || Refusal(format!("{store}/{MARKER} is damaged; remove it, and it is written again"));
        Ok(Some(serde_json::from_value(json).map_err(|_| damaged())?))
    }

    /// Refuses what this store is not for.
    pub fn admit(&self, program: Option<&Identity>, store: &Store) -> Result<()> {
        let refusal = match (&self.program, program) {
            (Some(theirs), Some(own)) if !theirs.is_same_program(own) => {
                format!(
                    "{store} has the campaign of another program, {theirs}, and this target is {own}"
                )
            }
            (Some(theirs), None) => {
                format!("{store} has the campaign of {theirs}, and not a batch")
            }
            (None, Some(_)) => {
                format!("{store} has a batch; to join one harness, add its name to the URL")
            }
            _ => return Ok(()),
        };
        Err(Refusal(format!("{refusal}; nothing has been shared")).into())
    }
}
