//! The process that [`memrezz_sync::fleet`] starts.

use crate::exchange::{Exchange, Member};
use crate::link::{Client, Key, Server};
use crate::note::note;
use crate::rounds::Rounds;
use crate::store::{self, Store};
use anyhow::{Context, Result, bail, ensure};
use memrezz_output::{Inbox, Output};
use memrezz_sync::fleet::{HAS_ENDED, REFUSED};
use memrezz_sync::{HostOptions, SyncOption};
use memrezz_target::stop;
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use tokio::sync::oneshot;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    hosts: HostOptions,
    #[arg(long)]
    output: PathBuf,
    /// Each harness has a store of its own, below the batch's
    #[arg(long)]
    batch: bool,
    /// For each program: its first instance, and its path
    #[arg(last = true)]
    members: Vec<OsString>,
}

pub fn run(args: &Args) -> Result<()> {
    stop::request_on_signals()?;
    match take_part(args) {
        Ok(()) => note(HAS_ENDED),
        Err(error) => note(&format!("{REFUSED}{error:#}")),
    }
    Ok(())
}

fn take_part(args: &Args) -> Result<()> {
    let (output, mut server) = (Output::new(&args.output), None);
    let store = match &args.hosts {
        HostOptions { store: SyncOption { sync: Some(address) }, .. } => {
            open(address.as_ref(), &output)?
        }
        HostOptions { connect: Some(host), .. } => {
            Store::over_link(Client::new(host.clone(), Key::for_connecting()?), host.clone())
        }
        HostOptions { listen: Some(address), .. } => {
            let address =
                server.insert(Server::bind(*address, || Key::for_listening(&output))?).address;
            note(&format!("listening for other hosts on {address}"));
            store::open(&Inbox::served_store(&output)?, true)?
        }
        _ => bail!("it needs --sync, --listen or --connect"),
    };
    let exchange = |[instance, program]: &[OsString; 2]| {
        let member = Member {
            instance: instance.display().to_string(),
            program: program.into(),
            is_apart: args.batch,
        };
        let store = if args.batch { store.below(&member.instance) } else { store.clone() };
        Exchange::new(store, server.is_some(), output.clone(), member)
    };
    let exchanges = args.members.as_chunks().0.iter().map(exchange).collect();
    let mut rounds = Rounds::new(store, exchanges, args.hosts.store.sync.is_none());

    let (ending, ended) = oneshot::channel();
    std::thread::spawn(move || {
        // An error is an end too.
        let _ = io::copy(&mut io::stdin(), &mut io::sink());
        ending.send(())
    });
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(rounds.run(server, ended));
    // A folder on a lost server may hold a thread for ever.
    runtime.shutdown_background();
    outcome
}

fn open(address: &Path, output: &Output) -> Result<Store> {
    let whole = |path: &Path| path.canonicalize().or_else(|_| std::path::absolute(path)).ok();
    ensure!(
        whole(address) != whole(output.path()),
        "--sync and -o name one folder; give each host its own -o"
    );
    store::open(address, true).context("after --sync")
}
