//! Messages over LibAFL's broker-to-broker protocol.
//!
//! A broker tells each new connection all that it has ever sent, so a host that comes late or comes
//! back misses nothing. It waits without limit and never says that a connection has broken, so it
//! has a thread of its own, which can be left behind.

use super::pages::{Page, Pages};
use anyhow::{Result, anyhow};
use libafl_bolts::llmp::{
    Flags, Listener, LlmpBroker, LlmpBrokerInner, LlmpHook, LlmpMsgHookResult, LlmpSharedMap, Tag,
};
use libafl_bolts::shmem::ShMemProvider;
use libafl_bolts::{ClientId, Error};
use memrezz_target::executor::MAX_INPUT_LEN;
use memrezz_target::stop;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use std::net::{TcpListener, TcpStream};
use std::os::fd::{AsFd, OwnedFd};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender, TryRecvError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

/// How long a connection's thread may wait for a message before it sends its own.
pub const DELAY: Duration = Duration::from_secs(3);
/// A caller that says nothing for this long gives way to the next.
const GREETING_PATIENCE: Duration = Duration::from_secs(5);
/// Each end sends all that it has before it reads, so two long backlogs would wait for each other
/// for ever. Instead the listening end hangs up, and the other calls again with less to send.
const SENDING_PATIENCE: Duration = Duration::from_secs(15);

/// A change to what a message means takes a new tag. Unknown tags are ignored.
const INPUT: Tag = Tag(0x4D52_0001);
const PING: Tag = Tag(0x4D52_0002);
const PONG: Tag = Tag(0x4D52_0003);
const FAREWELL: Tag = Tag(0x4D52_0004);
/// LibAFL's private tag that ends a connection's thread.
const EXITING: Tag = Tag(0x13C_5171);

pub enum Message {
    Input(Vec<u8>),
    /// Asks the listening host for a `Pong` with the same number.
    Ping(u64),
    /// Follows all that the listening host had to send, and had received, before the `Ping`.
    Pong(u64),
    /// The listening host's campaign has ended.
    Farewell,
}

/// Hangs up when dropped.
pub struct Connection {
    outgoing: Sender<Message>,
    incoming: Receiver<Result<Message>>,
}

type Broker = LlmpBroker<(Inbox, ()), Page, Pages>;

struct Inbox {
    messages: Sender<Result<Message>>,
    relays_inputs: bool,
}

impl Connection {
    pub fn listening(listener: TcpListener) -> Result<Self> {
        // Accepted sockets inherit both time-outs, which only a stream has methods to set.
        let socket = TcpStream::from(OwnedFd::from(listener.try_clone()?));
        socket.set_read_timeout(Some(GREETING_PATIENCE))?;
        socket.set_write_timeout(Some(SENDING_PATIENCE))?;
        // So LibAFL's accepting thread ends when no caller waits. It also dies of a malformed
        // greeting, and either way the next caller gets a new one.
        listener.set_nonblocking(true)?;
        let mut accepting: Option<JoinHandle<()>> = None;
        Ok(Self::start(true, move |broker| {
            if accepting.as_ref().is_none_or(JoinHandle::is_finished) && has_caller(&listener) {
                // The last thread's connections must have their numbers before the next counts on.
                broker.broker_once()?;
                let listener = Listener::Tcp(listener.try_clone()?);
                accepting = Some(broker.inner_mut().launch_listener(listener)?);
            }
            Ok(())
        }))
    }

    pub fn connecting(host: &str) -> Self {
        let mut host = Some(host.to_owned());
        Self::start(false, move |broker| {
            let Some(host) = host.take() else { return Ok(()) };
            // A connection drops messages that bear its own number, and the broker's bear 0.
            let idle_client = LlmpSharedMap::new(ClientId(0), Pages.new_shmem(4096)?);
            broker.inner_mut().register_client(idle_client);
            broker.inner_mut().connect_b2b(host)
        })
    }

    /// `tend` is called again and again, to make connections.
    fn start(
        relays_inputs: bool,
        mut tend: impl FnMut(&mut Broker) -> Result<(), Error> + Send + 'static,
    ) -> Self {
        let (outgoing, to_send) = mpsc::channel::<Message>();
        let (received, incoming) = mpsc::channel();
        let inbox = Inbox { messages: received.clone(), relays_inputs };
        let run = move || {
            let mut broker = Broker::new(Pages, (inbox, ()))?;
            loop {
                tend(&mut broker)?;
                broker.broker_once()?;
                match to_send.try_recv() {
                    Ok(message) => message.send(broker.inner_mut())?,
                    Err(TryRecvError::Empty) => thread::sleep(stop::LATENCY),
                    Err(TryRecvError::Disconnected) => {
                        return broker.inner_mut().send_buf(EXITING, &[]);
                    }
                }
            }
        };
        thread::spawn(move || {
            let cause = match run() {
                Ok(()) => return,
                Err(Error::OsError(cause, ..)) => cause.into(),
                Err(other) => anyhow!("{other}"),
            };
            let _ = received.send(Err(cause));
        });
        Self { outgoing, incoming }
    }

    /// A broken connection drops the message, and `receive` tells of it.
    pub fn send(&self, message: Message) {
        let _ = self.outgoing.send(message);
    }

    /// Waits for a moment only.
    pub fn receive(&self) -> Result<Option<Message>> {
        match self.incoming.recv_timeout(stop::LATENCY) {
            Ok(message) => message.map(Some),
            Err(RecvTimeoutError::Timeout) => Ok(None),
            Err(RecvTimeoutError::Disconnected) => Err(anyhow!("the other end is not MemRezz")),
        }
    }
}

fn has_caller(listener: &TcpListener) -> bool {
    poll(&mut [PollFd::new(listener.as_fd(), PollFlags::POLLIN)], PollTimeout::ZERO) == Ok(1)
}

/// The broker's threads panic when a connection breaks inside a message. That is no fault here.
pub fn hide_brokers_panics() {
    let show = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        if !panic.location().is_some_and(|place| place.file().contains("/ll_mp")) {
            show(panic);
        }
    }));
}

impl Message {
    fn send(&self, broker: &mut LlmpBrokerInner<Page, Pages>) -> Result<(), Error> {
        match self {
            Self::Input(input) => broker.send_buf(INPUT, input),
            Self::Ping(number) => broker.send_buf(PING, &number.to_le_bytes()),
            Self::Pong(number) => broker.send_buf(PONG, &number.to_le_bytes()),
            Self::Farewell => broker.send_buf(FAREWELL, &[]),
        }
    }

    fn read(tag: Tag, bytes: &[u8]) -> Option<Self> {
        let number = bytes.try_into().ok().map(u64::from_le_bytes);
        match tag {
            INPUT if bytes.len() <= MAX_INPUT_LEN => Some(Self::Input(bytes.to_vec())),
            PING => number.map(Self::Ping),
            PONG => number.map(Self::Pong),
            FAREWELL => Some(Self::Farewell),
            _ => None,
        }
    }
}

impl LlmpHook<Page, Pages> for Inbox {
    fn on_new_message(
        &mut self,
        _broker: &mut LlmpBrokerInner<Page, Pages>,
        _sender: ClientId,
        tag: &mut Tag,
        _flags: &mut Flags,
        bytes: &mut [u8],
        _replies: &mut Vec<(Tag, Flags, Vec<u8>)>,
    ) -> Result<LlmpMsgHookResult, Error> {
        let Some(message) = Message::read(*tag, bytes) else {
            return Ok(LlmpMsgHookResult::Handled);
        };
        let is_relayed = self.relays_inputs && matches!(message, Message::Input(_));
        let _ = self.messages.send(Ok(message));
        Ok(if is_relayed {
            LlmpMsgHookResult::ForwardToClients
        } else {
            LlmpMsgHookResult::Handled
        })
    }
}
