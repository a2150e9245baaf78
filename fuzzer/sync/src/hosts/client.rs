//! A host that joins the listening one, and calls again whenever it loses it.

use super::connection::{Connection, DELAY, Message};
use super::exchange::Exchange;
use super::local_campaign::LocalCampaign;
use anyhow::{Result, anyhow};
use libafl_bolts::rands::random_seed;
use memrezz_target::stop;
use std::time::{Duration, Instant};

/// A connection that has been silent for this long is tested with a ping.
const QUIET: Duration = Duration::from_secs(5);
/// An answer takes up to two of the connection's delays.
const PATIENCE: Duration = DELAY.saturating_mul(5);
const PAUSE: Duration = Duration::from_secs(2);

struct Call<'a> {
    host: &'a str,
    local: &'a LocalCampaign,
    exchange: &'a mut Exchange,
    connection: Connection,
    /// The ping that awaits its answer.
    ping: Option<u64>,
    last_heard: Instant,
    /// Whether the other end has sent all that it had, so that it is known what it lacks.
    has_caught_up: bool,
}

enum Ending {
    /// The campaign is over.
    Finished,
    Lost(anyhow::Error),
}

pub fn join(host: &str, mut exchange: Exchange, local: &LocalCampaign) -> Result<()> {
    let mut has_complained = false;
    while !local.is_ending() {
        exchange.forget_what_was_sent();
        let mut call = Call {
            host,
            local,
            exchange: &mut exchange,
            connection: Connection::connecting(host),
            ping: None,
            last_heard: Instant::now(),
            has_caught_up: false,
        };
        let Ending::Lost(cause) = call.run()? else { break };
        if call.has_caught_up || !has_complained {
            let what = if call.has_caught_up { "lost" } else { "cannot reach" };
            let next = if local.is_ending() {
                "resume with `-i -` to pass on the last finds"
            } else {
                "fuzzing goes on, and so do attempts to connect"
            };
            local.note(format!("warning: {what} {host}: {cause:#}; {next}"));
        }
        has_complained = true;
        drop(call);
        let paused = Instant::now();
        while paused.elapsed() < PAUSE && !local.is_ending() {
            std::thread::sleep(stop::LATENCY);
        }
    }
    Ok(())
}

impl Call<'_> {
    fn run(&mut self) -> Result<Ending> {
        self.send_ping();
        let mut has_sent_all = false;
        loop {
            match self.connection.receive() {
                Err(cause) => return Ok(Ending::Lost(cause)),
                Ok(Some(Message::Farewell)) => {
                    return Ok(Ending::Lost(anyhow!("its campaign has ended")));
                }
                Ok(Some(message)) => self.take(message)?,
                Ok(None) if self.last_heard.elapsed() > QUIET + PATIENCE => {
                    return Ok(Ending::Lost(anyhow!("it does not answer")));
                }
                Ok(None) if self.last_heard.elapsed() > QUIET && self.ping.is_none() => {
                    self.send_ping();
                }
                Ok(None) => {}
            }
            if stop::is_interrupted() || has_sent_all && self.ping.is_none() {
                return Ok(Ending::Finished);
            }
            if self.has_caught_up && !has_sent_all {
                has_sent_all = self.local.is_ending();
                if has_sent_all {
                    self.exchange.send(&self.connection);
                    self.send_ping();
                } else {
                    self.exchange.send_if_due(&self.connection);
                }
            }
        }
    }

    fn send_ping(&mut self) {
        let number = random_seed();
        self.ping = Some(number);
        self.connection.send(Message::Ping(number));
    }

    fn take(&mut self, message: Message) -> Result<()> {
        self.last_heard = Instant::now();
        match message {
            Message::Input(input) => return self.exchange.receive(&input),
            Message::Pong(number) if self.ping == Some(number) => {
                self.ping = None;
                if !std::mem::replace(&mut self.has_caught_up, true) {
                    self.local.note(format!("syncing with {}", self.host));
                }
            }
            Message::Ping(_) | Message::Pong(_) | Message::Farewell => {}
        }
        Ok(())
    }
}
