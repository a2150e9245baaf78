//! One campaign on several hosts. One host listens and the others connect to it. Each passes on the
//! inputs in its output folder, and puts the others' where its own instances will try them.

mod client;
mod connection;
mod exchange;
mod local_campaign;
mod pages;
mod server;

use anyhow::{Context, Result};
use exchange::Exchange;
use local_campaign::LocalCampaign;
use memrezz_output::Output;
use memrezz_target::stop;
use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver};
use std::thread::{self, JoinHandle};

#[derive(clap::Args)]
#[group(multiple = false)]
pub struct HostOptions {
    /// Share this campaign with hosts that connect here. There is no authentication or encryption:
    /// name an address on a private network, or 127.0.0.1 for SSH tunnels
    #[arg(long, value_name = "ADDRESS:PORT", value_parser = parse_address)]
    listen: Option<SocketAddr>,

    /// Join the campaign that listens there
    #[arg(long, value_name = "HOST:PORT", value_parser = parse_host)]
    connect: Option<String>,
}

pub struct HostSync {
    notes: Receiver<String>,
    is_ending: Arc<AtomicBool>,
    thread: JoinHandle<()>,
}

enum Role {
    Listening(TcpListener),
    Connecting(String),
}

impl HostSync {
    /// `None` unless the options ask for it. `first_instance` is this host's.
    pub fn start(
        options: &HostOptions,
        output: Output,
        first_instance: &str,
    ) -> Result<Option<Self>> {
        let role = match options {
            HostOptions { listen: Some(address), .. } => {
                Role::Listening(TcpListener::bind(address).with_context(|| {
                    format!("cannot listen on {address}; name a free port on one of this host's addresses")
                })?)
            }
            HostOptions { connect: Some(host), .. } => Role::Connecting(host.clone()),
            _ => return Ok(None),
        };
        connection::hide_brokers_panics();
        let (sender, notes) = mpsc::channel();
        let is_ending = Arc::new(AtomicBool::new(false));
        let local = LocalCampaign { notes: sender, is_ending: is_ending.clone() };
        let first_instance = output.instance(first_instance);
        let thread = thread::spawn(move || {
            // The output folder is not touched until the target has shown that it can run.
            while !first_instance.path().exists() {
                if local.is_ending() {
                    return;
                }
                thread::sleep(stop::LATENCY);
            }
            let result = Exchange::open(output).and_then(|exchange| match role {
                Role::Listening(listener) => server::serve(listener, exchange, &local),
                Role::Connecting(host) => client::join(&host, exchange, &local),
            });
            if let Err(error) = result {
                local.note(format!("warning: this host goes on alone: {error:#}"));
            }
        });
        Ok(Some(Self { notes, is_ending, thread }))
    }

    pub fn notes(&self) -> impl Iterator<Item = String> {
        self.notes.try_iter()
    }

    /// Passes on the last finds, which takes a few seconds. Returns the last notes.
    pub fn finish(self) -> Vec<String> {
        self.is_ending.store(true, Relaxed);
        // A panic has been printed already, and the campaign's own results are whole.
        let _ = self.thread.join();
        self.notes.try_iter().collect()
    }
}

fn parse_address(text: &str) -> Result<SocketAddr, &'static str> {
    text.parse().map_err(|_| "give an IP address of this host and a port, such as 10.0.0.1:7000")
}

fn parse_host(text: &str) -> Result<String, &'static str> {
    let is_port = |port: &str| port.parse::<u16>().is_ok_and(|port| port > 0);
    match text.rsplit_once(':') {
        Some((host, port)) if !host.is_empty() && is_port(port) => Ok(text.to_owned()),
        _ => Err("give a host and a port, such as 10.0.0.1:7000"),
    }
}
