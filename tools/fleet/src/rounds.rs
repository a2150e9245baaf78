//! When a host talks to its store, and what it says when that fails. Fuzzing never waits for it.

use crate::exchange::Exchange;
use crate::link::Server;
use crate::marker::Marker;
use crate::note::note;
use crate::store::{ReadOnly, Refusal, Store};
use anyhow::{Context, Result, anyhow, ensure};
use futures_util::{StreamExt, stream};
use memrezz_sync::address::MARKER;
use memrezz_sync::fleet::HAS_TRIED;
use memrezz_target::stop;
use std::collections::BTreeSet;
use std::time::{Duration, Instant};
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};

/// Finds are thickest early on, so the rest between rounds grows with the campaign's age.
const SHORTEST_REST: Duration = Duration::from_secs(2);
const LONGEST_REST: Duration = Duration::from_secs(60);
const AGE_PER_REST: u32 = 30;
const AT_ONCE: usize = 16;
/// For each of the last rounds.
const LAST_WAIT: Duration = Duration::from_secs(20);
/// A CI service ends a job with a signal, and kills it soon after.
const INTERRUPTED_WAIT: Duration = Duration::from_secs(3);

pub struct Rounds {
    store: Store,
    exchanges: Vec<Exchange>,
    /// Of a batch, until its marker is known to list them.
    harnesses: BTreeSet<String>,
    longest_rest: Duration,
}

impl Rounds {
    /// Requests over a link cost nothing.
    pub fn new(store: Store, exchanges: Vec<Exchange>, is_link: bool) -> Self {
        let harnesses =
            exchanges.iter().filter_map(|it| it.member.family()).map(String::from).collect();
        Self {
            store,
            exchanges,
            harnesses,
            longest_rest: if is_link { SHORTEST_REST } else { LONGEST_REST },
        }
    }

    /// An error is a refusal.
    pub async fn run(
        &mut self,
        server: Option<Server>,
        ended: oneshot::Receiver<()>,
    ) -> Result<()> {
        let store = self.store.clone();
        let own = async {
            tokio::select! {
                refusal = self.repeat(server.is_some()) => return Err(refusal),
                _ = ended => {}
            }
            self.finish().await?;
            let refusals: Vec<_> =
                self.exchanges.iter().filter_map(|it| it.refusal.clone()).collect();
            ensure!(refusals.is_empty(), refusals.join("; "));
            Ok(())
        };
        let Some(server) = &server else { return own.await };
        let lingering = async {
            own.await?;
            // The others have one more round in which to fetch the last finds.
            let has_company =
                server.last_request.get().is_some_and(|it| it.elapsed() < 5 * SHORTEST_REST);
            sleep(if has_company && !stop::is_interrupted() {
                2 * SHORTEST_REST
            } else {
                Duration::ZERO
            })
            .await;
            Ok(())
        };
        // Its own first round comes first, so that no caller finds the store without a marker.
        tokio::select! {
            biased;
            outcome = lingering => outcome,
            failure = async { sleep(stop::LATENCY).await; server.serve(&store).await } => failure,
        }
    }

    /// It returns only with a refusal.
    async fn repeat(&mut self, is_own: bool) -> anyhow::Error {
        let (started, mut was_well, mut has_tried) = (Instant::now(), None, false);
        loop {
            let (began, had_joined) = (Instant::now(), self.has_joined());
            let rest = (started.elapsed() / AGE_PER_REST).clamp(SHORTEST_REST, self.longest_rest);
            let outcome = self.round(Some(rest)).await;
            let store = &self.store;
            let news = match (&outcome, was_well.replace(outcome.is_ok())) {
                (Err(error), _) if error.is::<Refusal>() && !self.has_joined() => {
                    return outcome.unwrap_err();
                }
                (Ok(_), None | Some(false)) if !is_own => Some(format!("syncing with {store}")),
                (Err(error), None | Some(true)) => Some(format!(
                    "warning: {} {store}: {error:#}; fuzzing goes on, and its finds are sent later",
                    match [had_joined, self.has_joined()] {
                        [_, false] if !error.is::<ReadOnly>() => "cannot reach",
                        [true, _] if !error.is::<Refusal>() => "lost",
                        _ => "cannot write to",
                    }
                )),
                _ => None,
            };
            news.iter().for_each(|it| note(it));
            if !matches!(outcome, Ok(true)) {
                if !std::mem::replace(&mut has_tried, true) {
                    note(HAS_TRIED);
                }
                // A large fleet or a slow store makes rounds dear, and so rarer.
                let spared = if outcome.is_ok() && had_joined {
                    10 * began.elapsed()
                } else {
                    Duration::ZERO
                };
                sleep(rest.max(spared.min(2 * rest))).await;
            }
        }
    }

    async fn finish(&mut self) -> Result<()> {
        loop {
            let started = Instant::now();
            let interruption = async {
                while !stop::is_interrupted() || started.elapsed() < INTERRUPTED_WAIT {
                    sleep(stop::LATENCY).await;
                }
            };
            let outcome = tokio::select! {
                outcome = timeout(LAST_WAIT, self.round(None)) => outcome.context("no answer").flatten(),
                () = interruption => Err(anyhow!("interrupted")),
            };
            match outcome {
                Ok(true) if !stop::is_interrupted() => note(HAS_TRIED),
                Ok(false) => return Ok(()),
                Err(error) if error.is::<Refusal>() && !self.has_joined() => return Err(error),
                outcome => {
                    let cause = outcome
                        .err()
                        .map_or("interrupted".to_owned(), |error| format!("{error:#}"));
                    note(&format!(
                        "warning: the last finds have not reached {}: {cause}; a resume sends them",
                        self.store
                    ));
                    return Ok(());
                }
            }
        }
    }

    fn has_joined(&self) -> bool {
        self.exchanges.iter().any(Exchange::has_joined)
    }

    /// Returns whether more is waiting. One harness's failure does not hold up the others.
    async fn round(&mut self, rest: Option<Duration>) -> Result<bool> {
        self.list_harnesses().await?;
        let rounds = stream::iter(&mut self.exchanges).map(|it| it.round(rest));
        let outcomes: Vec<_> = rounds.buffer_unordered(AT_ONCE).collect().await;
        self.store.hang_up().await;
        outcomes.into_iter().try_fold(false, |has_more, it| Ok(has_more | it?))
    }

    /// Hosts with other harnesses may write the marker at once, so it is read again in the next round.
    async fn list_harnesses(&mut self) -> Result<()> {
        if self.harnesses.is_empty() {
            return Ok(());
        }
        let mut marker = Marker::read(&self.store).await?.unwrap_or_else(|| Marker::new(None));
        marker.admit(None, &self.store)?;
        if marker.harnesses.is_superset(&self.harnesses) {
            self.harnesses.clear();
            return Ok(());
        }
        let is_new = marker.harnesses.is_empty();
        marker.harnesses.extend(self.harnesses.clone());
        // A host that may only read still gets the inputs of the harnesses that are there.
        self.store
            .put(MARKER, serde_json::to_vec(&marker)?)
            .await
            .or_else(|it| if is_new { Err(ReadOnly::if_refused(it)) } else { Ok(()) })
    }
}
