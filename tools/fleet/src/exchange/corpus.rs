//! The distilled corpus, from which a late host starts. An instance keeps only what is new to it, so
//! the queue of one that has tried every input is such a corpus.

use super::Joined;
use crate::layout::{CORPUS, CORPUS_INDEX, CorpusIndex, Cursor, MOST_EDGES, is_plain};
use crate::pack::is_full;
use crate::store::Request;
use anyhow::Result;
use memrezz_output::{Instance, Subfolder};
use memrezz_target::executor::MAX_INPUT_LEN;
use memrezz_target::inputs;
use std::time::{Duration, Instant};

/// A new corpus must spare a late host this many inputs, and as many as it has itself.
const LEAST_SPARED: usize = 500;
/// Of the most edges that a host has had. A broken build's queue must not stand for the batches.
const LEAST_SHARE_OF_EDGES: f64 = 0.75;
/// A host tells the store of its edges each time that they have grown by this much.
const GROWTH_OF_EDGES: f64 = 1.1;
/// The last input that an instance was to try may have been removed.
const PATIENCE: Duration = Duration::from_secs(600);

/// What an instance must have tried for its queue to stand for the batches up to a cursor.
pub struct Candidate {
    cursor: Cursor,
    undistilled: usize,
    ends: Vec<(String, u32)>,
    since: Instant,
}

impl Joined {
    async fn corpus_index(&self) -> Result<Option<CorpusIndex>> {
        let index = self.store.get(CORPUS_INDEX).await?;
        let index = index.and_then(|it| serde_json::from_slice::<CorpusIndex>(&it).ok());
        Ok(index.filter(|it| it.packs.iter().all(|name| is_plain(name))))
    }

    /// If the corpus is damaged or has just been replaced, the batches are read instead.
    pub(super) async fn take_corpus(&mut self) -> Result<()> {
        let Some(index) = self.corpus_index().await? else { return Ok(()) };
        if index.cursor.after < self.progress.cursor.after || index.packs == self.progress.corpus {
            return Ok(());
        }
        for name in &index.packs {
            let pack = self.store.get(&format!("{CORPUS}/{name}")).await?;
            if self.keep_pack(name, pack)?.is_none() {
                return Ok(());
            }
        }
        self.progress.cursor.after = index.cursor.after;
        self.progress.cursor.read.extend(index.cursor.read);
        (self.progress.undistilled, self.progress.corpus) = (0, index.packs);
        Ok(())
    }

    pub(super) async fn offer_corpus(
        &mut self,
        first: &Instance,
        instances: &[Instance],
        is_behind: bool,
    ) -> Result<()> {
        let Ok(status) = first.status() else { return Ok(()) };
        let (len, edges) = (status.figures.corpus as usize, status.figures.edges);
        if edges as f64 > GROWTH_OF_EDGES * self.progress.most_edges as f64 {
            self.share_edges(edges).await?;
        }
        self.candidate.take_if(|it| it.since.elapsed() > PATIENCE);
        if self.candidate.is_none()
            && !is_behind
            && self.progress.undistilled >= len + len.max(LEAST_SPARED)
        {
            let peers =
                instances.iter().filter(|&it| it != first).chain([self.inbox.as_instance()]);
            self.candidate = Some(Candidate {
                cursor: self.progress.cursor.clone(),
                undistilled: self.progress.undistilled,
                ends: peers.map(|it| (it.name(), it.next_number(Subfolder::Queue))).collect(),
                since: Instant::now(),
            });
        }
        let has_tried_all = |it: &mut Candidate| {
            let tried = first.sync_cursors();
            it.ends.iter().all(|(peer, end)| tried.get(peer).unwrap_or(&0) >= end)
        };
        let Some(Candidate { cursor, undistilled, .. }) = self.candidate.take_if(has_tried_all)
        else {
            return Ok(());
        };
        self.share_edges(edges).await?;
        if (edges as f64) < LEAST_SHARE_OF_EDGES * self.progress.most_edges as f64 {
            self.progress.undistilled = 0;
            return Ok(());
        }
        // Every host comes here at about the same time, and one corpus is enough.
        let earlier = self.corpus_index().await?.map(|it| it.packs).unwrap_or_default();
        self.progress.corpus = match earlier == self.progress.corpus {
            true => self.replace_corpus(first, cursor, &earlier).await?,
            false => earlier,
        };
        self.progress.undistilled = self.progress.undistilled.saturating_sub(undistilled);
        Ok(())
    }

    async fn share_edges(&mut self, own: u64) -> Result<()> {
        let most = self.store.get(MOST_EDGES).await?;
        let most = most.and_then(|it| serde_json::from_slice(&it).ok()).unwrap_or(0);
        if own > most {
            self.store.put(MOST_EDGES, serde_json::to_vec(&own)?).await?;
        }
        self.progress.most_edges = own.max(most);
        Ok(())
    }

    /// Returns the names of its packs.
    async fn replace_corpus(
        &self,
        instance: &Instance,
        cursor: Cursor,
        earlier: &[String],
    ) -> Result<Vec<String>> {
        let queue = instance.inputs(Subfolder::Queue).into_iter();
        let mut queue =
            queue.filter_map(|it| inputs::read(&it.path, MAX_INPUT_LEN).ok()).peekable();
        let mut index = CorpusIndex { cursor, packs: Vec::new() };
        while queue.peek().is_some() {
            let mut inputs = Vec::new();
            while !is_full(&inputs)
                && let Some(input) = queue.next()
            {
                inputs.push(input);
            }
            index.packs.push(self.put_pack(CORPUS, &inputs).await?.0);
        }
        self.store.put(CORPUS_INDEX, serde_json::to_vec(&index)?).await?;
        for name in earlier {
            // A host may lack the right to delete, which only costs room.
            let _ = self.store.ask(&format!("{CORPUS}/{name}"), Request::Delete).await;
        }
        Ok(index.packs)
    }
}
