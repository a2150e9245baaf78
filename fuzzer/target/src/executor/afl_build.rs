//! Runs a target that `afl-clang-fast` built, by doing in the fuzzer what MemRezz's runtime would
//! do in the target: it takes batches from the channel and screens their edges.

use super::batch::Batch;
use super::input_file::{InputFile, refill};
use super::interface::ExecutorKind;
use super::segment::Segment;
use super::server::{Reply, Server};
use super::shared::{Shared, View};
use super::watchdog::{KILLED, Served, Watchdog};
use crate::foreign::has;
use crate::stop;
use crate::verdict::End;
use anyhow::{Context, Result, ensure};
use memrezz_abi::afl::{self, new_handshake, old_handshake};
use memrezz_abi::channel::{Channel, MAX_EDGES, flags};
use memrezz_abi::edges::{BLOCK, Scanner};
use memrezz_abi::module::{Feedback, Sanitizer};
use memrezz_abi::seen::SeenFeatures;
use memrezz_abi::signal::Signals;
use nix::libc;
use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus};
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

/// For a runtime that does not tell its map's size.
const CLASSIC_MAP_BYTES: usize = 1 << 16;
const SERVER_PATIENCE: Duration = Duration::from_secs(2);
/// Errors must raise a signal. The checks that this leaves out are made when an entry is replayed.
pub const SANITIZER_OPTIONS: &str = "abort_on_error=1:malloc_context_size=0:\
    allocator_may_return_null=1:detect_odr_violation=0:detect_stack_use_after_return=0";

pub struct AflBuild {
    can_persist: bool,
    keeps_workers: bool,
    is_deferred: bool,
    map: Segment,
    edges: usize,
    shared_input: Segment,
    takes_shared_input: bool,
    /// The target's standard input, which shares its offset.
    stdin: Option<File>,
    seen: View<SeenFeatures>,
    scanner: Scanner,
    /// A persistent worker that has stopped itself until the next run.
    paused_worker: Option<u32>,
    has_killed_worker: bool,
}

impl AflBuild {
    /// `None` unless `program`, a file's bytes, holds AFL++'s runtime.
    pub fn recognize(program: &[u8], seen: &Shared<SeenFeatures>) -> Result<Option<Self>> {
        if !has(program, afl::MAP_VARIABLE.to_bytes()) {
            return Ok(None);
        }
        Ok(Some(Self {
            can_persist: has(program, b"##SIG_AFL_PERSISTENT##"),
            keeps_workers: false,
            is_deferred: has(program, b"##SIG_AFL_DEFER_FORKSRV##"),
            map: Segment::new(MAX_EDGES)?,
            edges: CLASSIC_MAP_BYTES,
            shared_input: Segment::new(size_of::<u32>() + afl::MAX_INPUT_BYTES)?,
            takes_shared_input: false,
            stdin: None,
            seen: seen.view()?,
            scanner: Scanner::fastest(),
            paused_worker: None,
            has_killed_worker: false,
        }))
    }

    pub fn prepare(
        &mut self,
        command: &mut Command,
        kind: ExecutorKind,
        stdin: &File,
    ) -> Result<()> {
        ensure!(
            kind != ExecutorKind::Snapshot,
            "the target was built by AFL++'s compiler, and snapshots need MemRezz's runtime; \
             rebuild it with memrezz-cc, or do without them"
        );
        self.stdin = Some(stdin.try_clone()?);
        let segments = [(afl::MAP_VARIABLE, &self.map), (afl::INPUT_VARIABLE, &self.shared_input)];
        for (variable, segment) in segments {
            command.env(OsStr::from_bytes(variable.to_bytes()), segment.id.to_string());
        }
        command.env("AFL_MAP_SIZE", MAX_EDGES.to_string());
        // A loop stops itself after each run even unasked, and only a persistent server notices.
        self.keeps_workers = kind == ExecutorKind::Persistent;
        if self.can_persist {
            command.env("__AFL_PERSISTENT", "1");
        }
        if self.is_deferred {
            command.env("__AFL_DEFER_FORKSRV", "1");
        }
        Ok(())
    }

    /// Finishes the handshake that began with `word`, and describes the target in `channel`.
    pub fn greet(&mut self, word: u32, server: &mut Server, channel: &mut Channel) -> Result<()> {
        let dictionary = if word == new_handshake::GREETING {
            self.greet_in_new_way(server)
        } else {
            self.greet_in_old_way(word, server)
        };
        let dictionary = dictionary.filter(|_| self.edges <= MAX_EDGES).context(
            "the target's AFL++ runtime broke off its handshake, or has a newer one; check that \
             afl-showmap runs it, or rebuild it with memrezz-cc",
        )?;
        dictionary.into_iter().for_each(|byte| channel.hello.dictionary.push(byte));
        self.edges = self.edges.next_multiple_of(BLOCK);
        self.map.bytes()[..self.edges].fill(0);
        (self.paused_worker, self.has_killed_worker) = (None, false);
        let hello = &mut channel.hello;
        (hello.sanitizer, hello.feedback) = (Sanitizer::None as u32, Feedback::None as u32);
        (hello.edges, hello.can_persist) = (self.edges as u32, self.can_persist.into());
        Ok(())
    }

    /// Returns the dictionary.
    fn greet_in_new_way(&mut self, server: &mut Server) -> Option<Vec<u8>> {
        use new_handshake::*;
        server.send(!GREETING);
        let options = word(server)?;
        if options & MAP_SIZE != 0 {
            self.edges = word(server)? as usize;
        }
        self.takes_shared_input = options & SHARED_INPUT != 0;
        let dictionary = if options & DICTIONARY != 0 { dictionary(server)? } else { Vec::new() };
        word(server).and(Some(dictionary))
    }

    fn greet_in_old_way(&mut self, word: u32, server: &mut Server) -> Option<Vec<u8>> {
        use old_handshake::*;
        is_old_greeting(word).then_some(())?;
        let options = if word & OPTIONS == OPTIONS { word } else { 0 };
        if options & MAP_SIZE != 0 {
            self.edges = unpack_map_size(options);
        }
        self.takes_shared_input = options & SHARED_INPUT != 0;
        if options & (SHARED_INPUT | DICTIONARY) != 0 {
            server.send(OPTIONS | options & (SHARED_INPUT | DICTIONARY));
        }
        if options & DICTIONARY != 0 { dictionary(server) } else { Some(Vec::new()) }
    }

    fn deliver(&mut self, input: &[u8], input_file: &InputFile) -> std::io::Result<()> {
        if self.takes_shared_input {
            let input = &input[..input.len().min(afl::MAX_INPUT_BYTES)];
            let (len, bytes) = self.shared_input.bytes().split_at_mut(size_of::<u32>());
            len.copy_from_slice(&(input.len() as u32).to_ne_bytes());
            bytes[..input.len()].copy_from_slice(input);
            return Ok(());
        }
        match (input_file, &mut self.stdin) {
            (InputFile::Stdin, Some(stdin)) => refill(stdin, input),
            _ => std::fs::write(input_file.path(), input),
        }
    }

    fn kill(&mut self, server: &Server, worker: u32) {
        server.kill_worker(worker);
        self.has_killed_worker = true;
    }

    /// Returns the worker's id, or `None` if the server is gone.
    fn begin_run(&mut self, server: &mut Server) -> Option<u32> {
        server.send(std::mem::take(&mut self.has_killed_worker).into()).then_some(())?;
        self.paused_worker = None;
        word(server)
    }

    /// For a worker that has answered with `status`.
    fn end_run(&mut self, server: &Server, worker: u32, status: i32) -> End {
        if !libc::WIFSTOPPED(status) {
            return ExitStatus::from_raw(status).into();
        }
        if self.keeps_workers {
            self.paused_worker = Some(worker);
        } else {
            self.kill(server, worker);
        }
        End::Exited(0)
    }

    /// Fills in the slot of a run, as MemRezz's runtime would.
    fn screen(&mut self, channel: &mut Channel, index: usize, has_failed: bool) {
        let (counters, flags) = (&mut self.map.bytes()[..self.edges], channel.request.flags);
        if has_failed || flags & flags::INSPECT != 0 {
            channel.counters[..counters.len()].copy_from_slice(counters);
        }
        let slot = &mut channel.slots[index];
        let is_new = self.scanner.screen(flags & !flags::INSPECT, counters, &self.seen.edges, slot);
        slot.novelty = if is_new { Signals::EDGE } else { Signals::NONE }.bits();
    }

    /// Serves the channel's request.
    pub fn serve(
        &mut self,
        batch: &mut Batch,
        input_file: &InputFile,
        watchdog: &mut Watchdog,
        error_statuses: &[i32],
    ) -> Result<Served> {
        let request = batch.channel.request;
        if request.flags & flags::NEW_WORKER != 0
            && let Some(worker) = self.paused_worker.take()
        {
            self.kill(watchdog.server, worker);
        }
        for index in request.first as usize..request.end as usize {
            batch.channel.progress.current.store(index as u32, Relaxed);
            let started = Instant::now();
            self.deliver(batch.input(index), input_file).context("cannot write the input")?;
            let Some(end) = self.run(watchdog, started) else {
                return Ok(Served::ServerGone(KILLED));
            };
            let exit_code = match end {
                End::Exited(code) if !error_statuses.contains(&code) => Some(code),
                _ => None,
            };
            let slot = &mut batch.channel.slots[index];
            (slot.exit_code, slot.nanoseconds) =
                (exit_code.unwrap_or(0) as u8, started.elapsed().as_nanos() as u64);
            self.screen(&mut batch.channel, index, exit_code.is_none());
            if exit_code.is_none() {
                return Ok(Served::Failed(end));
            }
        }
        Ok(Served::Finished)
    }

    /// `None` if the server is gone.
    fn run(&mut self, watchdog: &mut Watchdog, started: Instant) -> Option<End> {
        let worker = self.begin_run(watchdog.server)?;
        loop {
            let patience = watchdog.request.timeout.saturating_sub(started.elapsed());
            let limit = match watchdog.server.reply(patience.min(stop::LATENCY)) {
                Reply::Word(status) => {
                    return Some(self.end_run(watchdog.server, worker, status as i32));
                }
                Reply::Gone => return None,
                Reply::NotYet => watchdog.passed_limit(worker, patience),
            };
            if let Some(end) = limit {
                watchdog.sample_if_wanted(worker, end);
                self.kill(watchdog.server, worker);
                return word(watchdog.server).and(Some(end));
            }
        }
    }
}

/// The old handshake takes any word as a plain greeting, so the others must be told from it.
fn is_old_greeting(word: u32) -> bool {
    const NEW_ERROR: u32 = 0xEFFE_0000;
    let is_error = [old_handshake::ERROR, NEW_ERROR].iter().any(|error| word & error == *error);
    let is_later_version = word >> 8 == new_handshake::GREETING >> 8;
    !is_error && !is_later_version
}

fn word(server: &mut Server) -> Option<u32> {
    let deadline = Instant::now() + SERVER_PATIENCE;
    loop {
        match server.reply(SERVER_PATIENCE) {
            Reply::Word(word) => return Some(word),
            Reply::NotYet if Instant::now() < deadline => {}
            _ => return None,
        }
    }
}

fn dictionary(server: &mut Server) -> Option<Vec<u8>> {
    let len = word(server)?;
    server.receive(len as usize, SERVER_PATIENCE)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_or_a_later_handshake_is_no_old_greeting() {
        assert!(is_old_greeting(0) && is_old_greeting(0xC201_FFFF));
        assert_eq!([0xF800_018F, 0xEFFE_0008, 0x4146_4C02].map(is_old_greeting), [false; 3]);
    }
}
