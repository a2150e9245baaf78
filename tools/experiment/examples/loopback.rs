//! Feeds a corpus to a TCP server over loopback, and prints the inputs per second. It is the peer of
//! `--socket` in `scripts/server-speed`.

use anyhow::{Result, ensure};
use clap::Parser;
use std::io::{self, Write};
use std::net::{Ipv4Addr, Shutdown, TcpStream};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{fs, thread};

const PATIENCE: Duration = Duration::from_secs(5);

#[derive(Parser)]
struct Options {
    /// Start the server anew for each input, so that none depends on those before it
    #[arg(long)]
    restart: bool,
    #[arg(long)]
    seconds: f64,
    #[arg(long)]
    port: u16,
    corpus: PathBuf,
    #[arg(last = true, required = true)]
    server: Vec<String>,
}

struct Server(Child);

impl Server {
    fn start(line: &[String]) -> io::Result<Self> {
        let mut command = Command::new(&line[0]);
        command.args(&line[1..]).stdout(Stdio::null()).stderr(Stdio::null()).spawn().map(Self)
    }

    /// Returns when the server has hung up.
    fn feed(&mut self, input: &[u8], port: u16) -> Result<()> {
        let started = Instant::now();
        let mut stream = loop {
            match TcpStream::connect((Ipv4Addr::LOCALHOST, port)) {
                Ok(stream) => break stream,
                Err(error) => ensure!(
                    self.0.try_wait()?.is_none() && started.elapsed() < PATIENCE,
                    "the server does not listen on port {port}: {error}"
                ),
            }
            thread::sleep(Duration::from_micros(100));
        };
        stream.set_read_timeout(Some(PATIENCE))?;
        // It may reset the connection at any point of a bad input.
        let _ = stream.write_all(input).and_then(|()| stream.shutdown(Shutdown::Write));
        let _ = io::copy(&mut stream, &mut io::sink());
        Ok(())
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // It can only fail if the process is already gone.
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

fn main() -> Result<()> {
    let options = Options::parse();
    let paths = fs::read_dir(&options.corpus)?.map(|entry| entry.map(|it| it.path()));
    let paths: Vec<_> = paths.collect::<io::Result<_>>()?;
    let inputs = paths.iter().filter(|path| path.is_file()).map(fs::read);
    let inputs: Vec<_> = inputs.collect::<io::Result<_>>()?;
    ensure!(!inputs.is_empty(), "{} has no inputs", options.corpus.display());
    let (started, mut kept, mut runs) = (Instant::now(), None, 0);
    while started.elapsed().as_secs_f64() < options.seconds {
        let mut server = kept.take().map_or_else(|| Server::start(&options.server), Ok)?;
        server.feed(&inputs[runs % inputs.len()], options.port)?;
        kept = (!options.restart).then_some(server);
        runs += 1;
    }
    println!("{:.0}", runs as f64 / started.elapsed().as_secs_f64());
    Ok(())
}
