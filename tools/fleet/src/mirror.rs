//! Copies a store's bugs and statistics into the cache, where they read as an output folder.

use crate::exchange::{fetch_findings, prune_findings};
use crate::layout::{HOSTS, HostHeader, is_plain};
use crate::marker::Marker;
use crate::pack::unpack;
use crate::store::{self, Entry, Store};
use anyhow::{Context, Result};
use futures_util::{StreamExt, stream};
use memrezz_output::bugs::{BugFolder, Bugs};
use memrezz_output::{FIGURE_FILES, Output, create_folder};
use memrezz_sync::address::is_store;
use memrezz_target::cache;
use memrezz_target::terminal::warn;
use memrezz_target::wall_clock::time_of_day;
use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::Duration;

const AT_ONCE: usize = 16;
const SILENT_WAIT: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, PartialEq)]
pub enum Extent {
    Findings,
    /// Also the statistics, of which each job that has ever run has left some.
    Everything,
}

pub struct Mirror {
    pub folder: PathBuf,
    /// The names of the instances that have reported lately, and have not ended.
    pub running: BTreeSet<String>,
}

/// `None` for any other path, such as that of an output folder.
pub fn mirror_if_store(address: &Path, extent: Extent) -> Result<Option<Mirror>> {
    if !is_store(address) {
        return Ok(None);
    }
    let store = store::open(address, false)?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let waiting = format!("waiting for {store}");
    runtime.spawn(async move {
        tokio::time::sleep(SILENT_WAIT).await;
        warn(&waiting);
    });
    runtime
        .block_on(mirror(&store, extent))
        .with_context(|| format!("cannot read {store}"))
        .map(Some)
}

async fn mirror(store: &Store, extent: Extent) -> Result<Mirror> {
    let Some(marker) = Marker::read(store).await?.filter(|it| is_plain(&it.id)) else {
        let folder = cache::root()?.join("fleets/empty");
        return Ok(create_folder(&folder).map(|()| Mirror { folder, running: BTreeSet::new() })?);
    };
    let mut mirror =
        Mirror { folder: cache::root()?.join("fleets").join(&marker.id), running: BTreeSet::new() };
    create_folder(&mirror.folder)
        .context("cannot make a copy; set MEMREZZ_CACHE to a folder of yours")?;
    // Files are replaced whole, so only writers must take turns.
    let lock = File::open(&mirror.folder)?;
    lock.lock()?;
    let (output, mut present) = (Output::new(&mirror.folder), BTreeSet::new());
    // `--known` tells an output folder by this.
    create_folder(&mirror.folder.join(Bugs::FOLDER_NAME))?;
    let (mut stores, mut findings, mut open) =
        (vec![store.clone()], BTreeSet::new(), BTreeSet::new());
    if marker.program.is_none() {
        output.mark_as_batch()?;
        stores =
            marker.harnesses.iter().filter(|it| is_plain(it)).map(|it| store.below(it)).collect();
    }
    for store in &stores {
        let mut fetched = BTreeMap::new();
        let mut damaged = fetch_findings(store, &output, &mut fetched, &open).await?;
        // A bug that several harnesses reach is open while it is so for one.
        let is_open = |path: &&String| {
            BugFolder(mirror.folder.join(path)).description().is_some_and(|it| it.is_open())
        };
        open.extend(fetched.keys().filter(is_open).cloned());
        findings.extend(fetched.into_keys());
        let hosts =
            if extent == Extent::Everything { store.list(HOSTS, "").await? } else { Vec::new() };
        let fetch = async |it: Entry| (store.get(&format!("{HOSTS}/{}", it.name)).await, it);
        let mut hosts = stream::iter(hosts).map(fetch).buffered(AT_ONCE);
        while let Some((object, entry)) = hosts.next().await {
            match mirror.add_host(&entry, &object?.unwrap_or_default())? {
                Some(folders) => present.extend(folders),
                None => damaged.push(format!("{HOSTS}/{}", entry.name)),
            }
        }
        damaged
            .iter()
            .for_each(|path| warn(&format!("passed over {store}/{path}, which is damaged")));
    }
    prune_findings(&output, |path| findings.contains(path))?;
    if extent == Extent::Everything {
        let instances = output.instances().into_iter().map(|it| it.path().to_owned());
        instances.filter(|it| !present.contains(it)).try_for_each(fs::remove_dir_all)?;
    }
    Ok(mirror)
}

impl Mirror {
    /// Returns the folders of its instances, unless the object is damaged.
    fn add_host(&mut self, entry: &Entry, object: &[u8]) -> Result<Option<Vec<PathBuf>>> {
        let items = unpack(object).unwrap_or_default();
        let Some((Ok(header), figures)) = items
            .split_first()
            .map(|(first, rest)| (serde_json::from_slice::<HostHeader>(first), rest))
        else {
            return Ok(None);
        };
        let is_alive =
            header.valid_seconds > time_of_day().saturating_sub(entry.milliseconds / 1000);
        let mut folders = Vec::new();
        for ((name, is_running), files) in
            header.instances.iter().zip(figures.as_chunks::<FIGURE_FILES>().0)
        {
            let name = format!("{}.{name}", entry.name);
            if is_plain(&name) {
                let instance = Output::new(&self.folder).instance(&name);
                instance.import_figures(files)?;
                folders.push(instance.path().to_owned());
                self.running.extend((is_alive && *is_running).then_some(name));
            }
        }
        Ok(Some(folders))
    }
}
