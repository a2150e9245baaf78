//! The target's first process, which serves requests by running workers.

use memrezz_abi::channel::{CHANNEL_FD, CONTROL_FD, SEEN_FD, STATUS_FD};
use nix::errno::Errno;
use nix::libc;
use nix::poll::{PollFd, PollFlags, ppoll};
use nix::sys::personality::{self, Persona};
use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::{Pid, getpgid};
use procfs::process::Process;
use std::fs::File;
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::{AsFd, AsRawFd, RawFd};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus};
use std::time::{Duration, Instant};

/// How long a server gets to end its worker and exit, before it is killed.
const EXIT_PATIENCE: Duration = Duration::from_millis(200);

pub enum Reply {
    Word(u32),
    NotYet,
    Gone,
}

pub struct Server {
    child: Child,
    /// `None` once the server has been stopped.
    control: Option<PipeWriter>,
    status: PipeReader,
}

impl Server {
    pub fn spawn(command: Command, channel: &File, seen: &File) -> io::Result<Self> {
        let files = [(channel, CHANNEL_FD), (seen, SEEN_FD)];
        Self::spawn_with(command, [CONTROL_FD, STATUS_FD], files)
    }

    /// The server finds its pipes and `files` under the numbers given.
    pub fn spawn_with(
        mut command: Command,
        [control_number, status_number]: [RawFd; 2],
        files: [(&File, RawFd); 2],
    ) -> io::Result<Self> {
        let (their_control, control) = io::pipe()?;
        let (status, their_status) = io::pipe()?;
        let [first, second] = files.map(|(file, number)| (file.as_raw_fd(), number));
        let moves = [
            first,
            second,
            (their_control.as_raw_fd(), control_number),
            (their_status.as_raw_fd(), status_number),
        ];
        let prepare = move || {
            // Fixed addresses make runs repeatable. Some containers forbid it, which is no reason
            // to stop.
            let _ =
                personality::get().and_then(|p| personality::set(p | Persona::ADDR_NO_RANDOMIZE));
            move_descriptors(moves)
        };
        // SAFETY: the closure only makes system calls, which is safe between fork and exec.
        let child = unsafe { command.pre_exec(prepare) }.spawn()?;
        Ok(Self { child, control: Some(control), status })
    }

    /// Returns false if the server is gone.
    pub fn send(&mut self, word: u32) -> bool {
        self.control.as_ref().is_some_and(|mut pipe| pipe.write_all(&word.to_ne_bytes()).is_ok())
    }

    /// For bytes that the server has announced. `None` unless all come within `patience`.
    pub fn receive(&mut self, len: usize, patience: Duration) -> Option<Vec<u8>> {
        let (mut bytes, mut chunk, started) = (Vec::new(), [0; 4096], Instant::now());
        while bytes.len() < len {
            if self.has_answered(patience.checked_sub(started.elapsed())?) {
                let wanted = chunk.len().min(len - bytes.len());
                let count =
                    self.status.read(&mut chunk[..wanted]).ok().filter(|&count| count > 0)?;
                bytes.extend_from_slice(&chunk[..count]);
            }
        }
        Some(bytes)
    }

    pub fn has_answered(&self, patience: Duration) -> bool {
        let mut pipes = [PollFd::new(self.status.as_fd(), PollFlags::POLLIN)];
        !matches!(ppoll(&mut pipes, Some(patience.into()), None), Ok(0) | Err(Errno::EINTR))
    }

    /// A signal can end the wait early.
    pub fn reply(&mut self, patience: Duration) -> Reply {
        if !self.has_answered(patience) {
            return Reply::NotYet;
        }
        let mut word = [0; 4];
        match self.status.read(&mut word) {
            Ok(4) => Reply::Word(u32::from_ne_bytes(word)),
            _ => Reply::Gone,
        }
    }

    /// The number comes from shared memory, so it is only used if it is the server's process.
    pub fn worker(&self, number: u32) -> Option<Pid> {
        let worker = Pid::from_raw(i32::try_from(number).ok().filter(|&number| number > 0)?);
        let is_own =
            getpgid(Some(worker)) == Ok(self.pid()) || parent_of(worker) == Some(self.pid());
        is_own.then_some(worker)
    }

    pub fn kill_worker(&self, number: u32) {
        if let Some(worker) = self.worker(number) {
            let _ = kill(worker, Signal::SIGKILL);
        }
    }

    /// For a server that waits for its worker, and so would not notice a request to stop.
    pub fn kill(&mut self) {
        if self.control.is_some() {
            let _ = killpg(self.pid(), Signal::SIGKILL);
        }
        self.stop();
    }

    /// Ends the server and its process group, and returns how the server ended.
    pub fn stop(&mut self) -> Option<ExitStatus> {
        if self.control.take().is_some() {
            if let Reply::Word(_) = self.reply(EXIT_PATIENCE) {
                self.reply(EXIT_PATIENCE);
            }
            // The server has not been reaped, so the group's number is still its own.
            let _ = killpg(self.pid(), Signal::SIGKILL);
            let _ = self.child.kill();
        }
        self.child.wait().ok()
    }

    pub fn pid(&self) -> Pid {
        Pid::from_raw(self.child.id() as i32)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.stop();
    }
}

fn parent_of(process: Pid) -> Option<Pid> {
    let stat = Process::new(process.as_raw()).and_then(|process| process.stat());
    stat.ok().map(|stat| Pid::from_raw(stat.ppid))
}

/// Gives each descriptor its agreed number, by way of a higher one in case the numbers overlap.
fn move_descriptors(mut moves: [(RawFd, RawFd); 4]) -> io::Result<()> {
    for (from, _) in &mut moves {
        // SAFETY: duplicating a descriptor touches no memory.
        *from = Errno::result(unsafe { libc::fcntl(*from, libc::F_DUPFD_CLOEXEC, STATUS_FD + 1) })?;
    }
    for (from, to) in moves {
        // SAFETY: the child is about to exec, so nothing uses what `to` was before.
        Errno::result(unsafe { libc::dup2(from, to) })?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bytes_that_never_come_are_not_awaited_for_ever() {
        let (mut command, nothing) = (Command::new("sh"), File::open("/dev/null").unwrap());
        command.args(["-c", "printf abc > /dev/fd/199; exec sleep 100"]).process_group(0);
        let mut server = Server::spawn(command, &nothing, &nothing).unwrap();
        assert_eq!(server.receive(2, Duration::from_secs(60)).unwrap(), b"ab");
        assert_eq!(server.receive(2, Duration::from_millis(50)), None);
    }
}
