//! Each host has one object, with the figures of its instances.

use super::Joined;
use super::clock::StoreClock;
use crate::layout::{HOSTS, HostHeader};
use crate::pack::pack;
use anyhow::Result;
use memrezz_output::Instance;
use std::time::Duration;

impl Joined {
    /// It also reads the store's clock.
    pub(super) async fn send_statistics(
        &mut self,
        instances: &[Instance],
        valid_for: Duration,
    ) -> Result<()> {
        let known: Vec<_> =
            instances.iter().filter_map(|it| Some((it, it.status().ok()?.is_running))).collect();
        let header = HostHeader {
            instances: known.iter().map(|(it, is_running)| (it.name(), *is_running)).collect(),
            valid_seconds: valid_for.as_secs(),
        };
        let figures = known.iter().flat_map(|(it, _)| it.export_figures());
        let items: Vec<_> = [serde_json::to_vec(&header)?].into_iter().chain(figures).collect();
        let path = format!("{HOSTS}/{}", self.progress.host);
        self.store.put(&path, pack(&items)?).await?;
        let written = self.store.describe(&path).await?;
        self.clock = written.map(|it| StoreClock::reading(it.milliseconds)).or(self.clock);
        Ok(())
    }
}
