//! The options that take a campaign to other hosts.

use std::ffi::OsString;
use std::net::SocketAddr;

#[derive(clap::Args, Clone)]
pub struct SyncOption {
    /// Share inputs, bugs and statistics through s3://, gs://, az:// or a folder
    #[arg(long, value_name = "URL")]
    pub sync: Option<OsString>,
}

#[derive(clap::Args)]
pub struct HostOptions {
    #[command(flatten)]
    pub store: SyncOption,

    /// Share this campaign with hosts that connect here, and have the key in MEMREZZ_SYNC_KEY or
    /// else in OUT/sync.key
    #[arg(long, value_name = "ADDRESS:PORT", value_parser = parse_address, conflicts_with_all = ["sync", "connect"])]
    pub listen: Option<SocketAddr>,

    /// Join the campaign that listens there, with its key in MEMREZZ_SYNC_KEY
    #[arg(long, value_name = "HOST:PORT", value_parser = parse_host, conflicts_with = "sync")]
    pub connect: Option<String>,
}

impl HostOptions {
    /// The one that is given, as a word of a command line.
    pub(crate) fn to_argument(&self) -> Option<OsString> {
        let listen = self.listen.map(|it| ("--listen=", it.to_string().into()));
        let connect = self.connect.as_ref().map(|it| ("--connect=", it.into()));
        let (option, value) =
            self.store.sync.clone().map(|it| ("--sync=", it)).or(listen).or(connect)?;
        Some(OsString::from_iter([option.into(), value]))
    }
}

impl From<SyncOption> for HostOptions {
    fn from(store: SyncOption) -> Self {
        Self { store, listen: None, connect: None }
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
