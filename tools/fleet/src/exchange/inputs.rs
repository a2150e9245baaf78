//! Inputs travel in batches, which are named by their time and their content, and never change.

use super::Joined;
use crate::layout::{BATCHES, is_name_of, pack_name, time_name};
use crate::pack::{is_full, pack, unpack};
use crate::store::Entry;
use anyhow::{Context, Result};
use futures_util::{StreamExt, stream};
use memrezz_output::names::SavedInput;
use memrezz_output::{Instance, Subfolder};
use memrezz_target::executor::MAX_INPUT_LEN;
use memrezz_target::inputs;
use std::time::Duration;

/// A batch that takes longer to arrive is sent again under a later name.
const MOST_DELAY: Duration = Duration::from_secs(60);
/// So a host looks this far back, which leaves as much again for its reading of the store's clock.
const OVERLAP: Duration = MOST_DELAY.saturating_mul(2);
/// In one round, so that neither direction holds up the other.
const MOST_TAKEN: usize = 512;
const MOST_SENT: usize = 16;
const AT_ONCE: usize = 4;

impl Joined {
    /// Returns whether more are waiting.
    pub(super) async fn take_inputs(&mut self) -> Result<bool> {
        let (store, cursor) = (self.store.clone(), &self.progress.cursor);
        let now = self.clock.map(|it| it.milliseconds());
        let mut unread = store.list(BATCHES, &cursor.after).await?;
        let latest = unread.iter().map(|it| it.milliseconds).max();
        unread.retain(|it| cursor.read.get(&it.name) != Some(&it.size));
        let first_left = unread.get(MOST_TAKEN).map(|it| it.name.clone());
        unread.truncate(MOST_TAKEN);
        let fetch = async |it: Entry| (store.get(&format!("{BATCHES}/{}", it.name)).await, it);
        let mut batches = stream::iter(unread).map(fetch).buffered(AT_ONCE);
        while let Some((batch, Entry { name, size, .. })) = batches.next().await {
            match self.keep_pack(&name, batch?)? {
                Some(count) => self.progress.undistilled += count,
                // It is read again if its size changes.
                None => self.note_damage(&format!("{BATCHES}/{name}")),
            }
            self.progress.cursor.read.insert(name, size);
        }
        // A host that has written nothing knows only that it is no earlier than the last batch.
        let settled =
            now.or(latest).map(|it| time_name(it.saturating_sub(OVERLAP.as_millis() as u64)));
        let before_left =
            first_left.as_ref().map(|name| name.chars().take(time_name(0).len()).collect());
        let cursor = &mut self.progress.cursor;
        if let Some(settled) = settled {
            cursor.after =
                cursor.after.clone().max(before_left.into_iter().fold(settled, String::min));
            cursor.read = cursor.read.split_off(&cursor.after);
        }
        Ok(first_left.is_some())
    }

    /// Returns how many inputs it has, unless it is damaged.
    pub(super) fn keep_pack(&mut self, name: &str, pack: Option<Vec<u8>>) -> Result<Option<usize>> {
        let Some(inputs) = pack.filter(|it| is_name_of(name, it)).and_then(|it| unpack(&it).ok())
        else {
            return Ok(None);
        };
        for input in &inputs {
            if !self.recent.contains(input) {
                self.inbox.add(input)?;
                self.recent.insert(input);
            }
        }
        Ok(Some(inputs.len()))
    }

    /// Returns whether more are waiting.
    pub(super) async fn send_inputs(&mut self, instances: &[Instance]) -> Result<bool> {
        let mut unsent =
            instances.iter().flat_map(|it| self.unsent(it)).collect::<Vec<_>>().into_iter();
        for _ in 0..MOST_SENT {
            let (mut batch, mut sent) = (Vec::new(), self.progress.sent.clone());
            while !is_full(&batch)
                && let Some(Unsent { key, file, is_wanted }) = unsent.next()
            {
                // One that is gone has been replaced by a better one.
                let input =
                    is_wanted.then(|| inputs::read(&file.path, MAX_INPUT_LEN).ok()).flatten();
                batch.extend(input.filter(|it| !self.recent.contains(it)));
                sent.insert(key, file.number + 1);
            }
            batch.sort();
            batch.dedup();
            if !batch.is_empty() {
                let (name, size) = self.put_pack(BATCHES, &batch).await?;
                self.progress.cursor.read.insert(name, size);
                self.progress.undistilled += batch.len();
                batch.iter().for_each(|input| self.recent.insert(input));
            }
            self.progress.sent = sent;
            if unsent.len() == 0 {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Returns its name and its size.
    pub(super) async fn put_pack(&self, folder: &str, inputs: &[Vec<u8>]) -> Result<(String, u64)> {
        let (clock, pack) = (self.clock.context("the store's time is not known")?, pack(inputs)?);
        let (name, size) = (pack_name(clock.milliseconds(), &pack), pack.len() as u64);
        let path = format!("{folder}/{name}");
        tokio::time::timeout(MOST_DELAY, self.store.put(&path, pack))
            .await
            .context("it is too slow")??;
        Ok((name, size))
    }

    fn unsent(&self, instance: &Instance) -> Vec<Unsent> {
        let first_number = self.progress.first_numbers.get(&instance.name()).copied().unwrap_or(0);
        let of_subfolder = |subfolder: Subfolder| {
            let key = format!("{}/{}", instance.name(), subfolder.name());
            let first = self.progress.sent.get(&key).copied().unwrap_or(0);
            instance.inputs_from(subfolder, first).into_iter().map(move |file| {
                let is_wanted = match subfolder {
                    // Trimming changes an input that came from another host, but adds nothing to it.
                    Subfolder::Queue => file.number < first_number || !file.is_from_other_host(),
                    // MemRezz's own travel as bugs.
                    _ => file.crash_tag().stack.is_none(),
                };
                Unsent { key: key.clone(), file, is_wanted }
            })
        };
        [Subfolder::Crashes, Subfolder::Queue].into_iter().flat_map(of_subfolder).collect()
    }
}

struct Unsent {
    key: String,
    file: SavedInput,
    is_wanted: bool,
}
