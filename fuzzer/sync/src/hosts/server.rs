//! The host that the others connect to. Its broker relays their inputs to each other.

use super::connection::{Connection, DELAY, Message};
use super::exchange::Exchange;
use super::local_campaign::LocalCampaign;
use anyhow::Result;
use memrezz_target::stop;
use std::net::TcpListener;
use std::time::{Duration, Instant};

/// For the last messages to get through, in both directions.
const LINGER: Duration = DELAY.saturating_add(Duration::from_secs(1));

pub fn serve(listener: TcpListener, mut exchange: Exchange, local: &LocalCampaign) -> Result<()> {
    let address = listener.local_addr()?;
    local.note(format!("listening for other hosts on {address}"));
    if address.ip().is_unspecified() {
        local.note(
            "warning: that is every address of this host, and whoever reaches it can read and add \
             inputs; name one on a private network"
                .to_owned(),
        );
    }
    let connection = Connection::listening(listener)?;
    let (mut has_company, mut farewell) = (false, None);
    loop {
        match connection.receive()? {
            Some(Message::Input(input)) => exchange.receive(&input)?,
            Some(Message::Ping(number)) => {
                has_company = true;
                connection.send(Message::Pong(number));
            }
            Some(Message::Pong(_) | Message::Farewell) | None => {}
        }
        match farewell {
            None if local.is_ending() => {
                exchange.send(&connection);
                connection.send(Message::Farewell);
                farewell = Some(Instant::now());
            }
            None => exchange.send_if_due(&connection),
            Some(sent) if has_company && !stop::is_interrupted() && sent.elapsed() < LINGER => {}
            Some(_) => return Ok(()),
        }
    }
}
