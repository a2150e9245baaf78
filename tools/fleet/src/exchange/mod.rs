//! Keeps one campaign in step with one store, a round at a time.

mod clock;
mod corpus;
mod findings;
mod inputs;
mod progress;
mod recent;
mod statistics;

pub use findings::{fetch as fetch_findings, prune as prune_findings};

use crate::identity::Identity;
use crate::marker::Marker;
use crate::note::note;
use crate::store::{ReadOnly, Refusal, Store};
use anyhow::{Context, Result};
use clock::StoreClock;
use memrezz_output::{Inbox, Instance, Output};
use memrezz_sync::address::MARKER;
use progress::Progress;
use recent::RecentInputs;
use std::path::PathBuf;
use std::time::Duration;

/// Statistics go out, and the store is looked over, in one round of this many.
const ROUNDS_PER_REPORT: u32 = 4;

/// The instances in an output folder that fuzz one program.
pub struct Member {
    pub program: PathBuf,
    /// The first of them.
    pub instance: String,
    /// Whether there are others for other programs, as in a batch.
    pub is_apart: bool,
}

impl Member {
    pub fn family(&self) -> Option<&str> {
        self.is_apart.then_some(&self.instance)
    }
}

pub struct Exchange {
    store: Store,
    output: Output,
    pub member: Member,
    identity: Identity,
    /// Whether the store is this campaign's own, so that it need not be checked.
    owns_store: bool,
    /// Of the store, as last read.
    marker: Option<Marker>,
    /// Once the store has a marker.
    joined: Option<Joined>,
    rounds: u32,
    /// Why a harness of a batch takes no part.
    pub refusal: Option<String>,
}

struct Joined {
    store: Store,
    output: Output,
    inbox: Inbox,
    progress: Progress,
    recent: RecentInputs,
    /// Once this host has written something.
    clock: Option<StoreClock>,
    has_sought_corpus: bool,
    candidate: Option<corpus::Candidate>,
}

impl Exchange {
    pub fn new(store: Store, owns_store: bool, output: Output, member: Member) -> Self {
        let identity = Identity::of(&member.program);
        Self {
            store,
            output,
            member,
            identity,
            owns_store,
            marker: None,
            joined: None,
            rounds: 0,
            refusal: None,
        }
    }

    /// Whether the store has ever answered, and taken this campaign.
    pub fn has_joined(&self) -> bool {
        self.joined.is_some()
    }

    /// Returns whether more is waiting. The next round comes after `interval`, or never.
    pub async fn round(&mut self, interval: Option<Duration>) -> Result<bool> {
        let is_reporting = self.rounds.is_multiple_of(ROUNDS_PER_REPORT) || interval.is_none();
        // After a failure, the store may be a new one.
        let rounds = std::mem::take(&mut self.rounds);
        if is_reporting && self.refusal.is_none() {
            self.look_over_store().await?;
        }
        let (members, has_begun) = (self.instances(), self.has_begun());
        let Some(joined) = &mut self.joined else { return Ok(false) };
        let valid_for = interval
            .map_or(Duration::ZERO, |it| 3 * ROUNDS_PER_REPORT * it + Duration::from_secs(20));
        let exchanged = async {
            // Taking comes first, so that what the store has already is not sent.
            let mut has_more = interval.is_some() && joined.take().await?;
            if has_begun && (!has_more || rounds > 0) {
                joined.send_findings(&self.member).await?;
                if is_reporting || joined.clock.is_none() {
                    joined.send_statistics(&members, valid_for).await?;
                    joined.inbox.prune(&members);
                }
                has_more |= joined.send_inputs(&members).await?;
                let first = self.output.instance(&self.member.instance);
                joined.offer_corpus(&first, &members, has_more).await?;
            }
            anyhow::Ok(has_more)
        };
        let has_more = exchanged.await;
        joined.progress.save(&joined.inbox)?;
        self.rounds = if has_more.is_ok() && has_begun { rounds + 1 } else { 0 };
        has_more
    }

    /// A target that cannot run must not claim a store.
    fn has_begun(&self) -> bool {
        self.output.instance(&self.member.instance).stats_path().exists()
    }

    fn instances(&self) -> Vec<Instance> {
        let mut members = self.output.members_of(self.member.family());
        members.retain(|it| !it.is_inbox());
        members
    }

    async fn look_over_store(&mut self) -> Result<()> {
        let (store, own) = (&self.store, Some(&self.identity));
        let mut marker = Marker::read(store).await?;
        let is_foreign = marker.as_ref().is_some_and(|it| it.admit(own, store).is_err());
        if marker.is_none() && self.has_begun()
            || self.owns_store && (marker.is_none() || is_foreign)
        {
            let new = serde_json::to_vec(&Marker::new(own.cloned()))?;
            match self.owns_store {
                true => store.put(MARKER, new).await?,
                false => store.put_if_missing(MARKER, new).await.map_err(ReadOnly::if_refused)?,
            }
            marker = Some(Marker::read(store).await?.context("what was written is not there")?);
        }
        let Some(marker) = marker else { return Ok(()) };
        match marker.admit(own, store) {
            Err(refusal) if self.member.is_apart => {
                (self.refusal, self.joined, self.marker) = (Some(refusal.to_string()), None, None);
                return Ok(());
            }
            admitted => admitted?,
        }
        if self.marker.is_none()
            && marker.program.as_ref() != own
            && self.identity.knows_functions()
        {
            // So the store follows a program through the years. A reader may lack the right.
            let _ =
                store.put(MARKER, serde_json::to_vec(&marker.with_program(&self.identity))?).await;
        }
        if self.marker.as_ref().is_none_or(|last| last.id != marker.id) {
            self.joined = None;
            self.joined =
                Some(self.join(&marker.id).map_err(|error| Refusal(format!("{error:#}")))?);
        }
        self.marker = Some(marker);
        Ok(())
    }

    fn join(&self, store_id: &str) -> Result<Joined> {
        let inbox = Inbox::open(&self.output, self.member.family())?;
        Ok(Joined {
            store: self.store.clone(),
            output: self.output.clone(),
            progress: Progress::load(&inbox, store_id, &self.instances()),
            recent: RecentInputs::default(),
            inbox,
            clock: None,
            has_sought_corpus: false,
            candidate: None,
        })
    }
}

impl Joined {
    /// Returns whether more is waiting.
    async fn take(&mut self) -> Result<bool> {
        let (store, copies) = (&self.store, self.inbox.findings());
        let fetched = &mut self.progress.fetched_findings;
        let damaged = findings::fetch(store, &copies, fetched, &Default::default()).await?;
        findings::prune(&copies, |path| fetched.contains_key(path))?;
        damaged.iter().for_each(|name| self.note_damage(name));
        if !self.has_sought_corpus {
            self.take_corpus().await?;
            self.has_sought_corpus = true;
        }
        self.take_inputs().await
    }

    fn note_damage(&self, path: &str) {
        note(&format!("warning: passed over {}/{path}, which is damaged", self.store));
    }
}
