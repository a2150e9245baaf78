//! Starts `memrezz fleet`, the process that talks to the other hosts. So nothing that comes over the
//! network can end a campaign, and the engine that each harness carries needs no TLS.
//!
//! That process prints a line for each note, [`HAS_TRIED`] after its first round and each of its last, and a last line after
//! [`REFUSED`] if it cannot go on. When its standard input ends, it passes on the last finds and
//! prints [`HAS_ENDED`].

use crate::address::{is_new_folder, is_store};
use crate::options::{HostOptions, SyncOption};
use crate::secrets;
use anyhow::{Context, Result, anyhow, ensure};
use memrezz_output::Output;
use memrezz_target::stop;
use memrezz_target::terminal::{shown, warn};
use nix::sys::prctl::set_pdeathsig;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use std::ffi::{OsStr, OsString};
use std::io::{BufRead, BufReader};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

pub const HAS_TRIED: &str = "tried";
pub const HAS_ENDED: &str = "ended";
pub const REFUSED: &str = "refused: ";
/// For the first round, so that a refusal comes before any run, and a short job has the corpus.
const FIRST_WAIT: Duration = Duration::from_secs(3);
/// At the end. The process has shorter limits of its own, unless a file system holds it.
const LONGEST_SILENCE: Duration = Duration::from_secs(90);
const INTERRUPTED_PATIENCE: Duration = Duration::from_secs(5);

/// The instances in an output folder that fuzz one program.
pub struct Member {
    /// The first of them.
    pub instance: String,
    pub program: PathBuf,
}

pub struct Fleet {
    process: Child,
    notes: Receiver<String>,
    signs_of_life: Receiver<()>,
    /// It returns a refusal.
    reader: Option<JoinHandle<Option<String>>>,
}

impl Fleet {
    /// `None` unless the options ask for one. A campaign has one member, and a batch one for each
    /// harness. No thread may have been started.
    pub fn join(
        options: &HostOptions,
        output: &Output,
        members: &[Member],
        is_batch: bool,
    ) -> Result<Option<Self>> {
        let Some(option) = options.to_argument() else {
            secrets::forget_if_used();
            return Ok(None);
        };
        let mut command = memrezz("fleet")?;
        command
            .arg(option)
            .arg(OsString::from_iter(["--output=".as_ref(), output.path().as_os_str()]));
        command.args(is_batch.then_some("--batch")).arg("--");
        command.args(members.iter().flat_map(|it| [it.instance.as_ref(), it.program.as_os_str()]));
        // SAFETY: the closure only makes a system call. A resume must find the port and the inbox free.
        unsafe { command.pre_exec(|| Ok(set_pdeathsig(Signal::SIGKILL)?)) };
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        secrets::forget_if_used();

        let ((sender, notes), (has_tried, signs_of_life)) = (mpsc::channel(), mpsc::channel());
        let lines = process.stdout.take().expect("it is piped");
        let reader = Some(thread::spawn(move || read(lines, &sender, has_tried)));
        let mut fleet = Self { process, notes, signs_of_life, reader };
        match fleet.signs_of_life.recv_timeout(FIRST_WAIT) {
            Ok(()) => {}
            Err(RecvTimeoutError::Timeout) => {
                warn("the first round with the other hosts is slow; fuzzing begins meanwhile")
            }
            Err(RecvTimeoutError::Disconnected) => fleet.end()?,
        }
        Ok(Some(fleet))
    }

    pub fn notes(&self) -> impl Iterator<Item = String> {
        self.notes.try_iter()
    }

    /// Passes on the last finds. An error is a refusal, which has also stopped the campaign.
    pub fn end(&mut self) -> Result<()> {
        self.process.stdin = None;
        let Some(reader) = self.reader.take() else { return Ok(()) };
        let (started, mut last_sign) = (Instant::now(), Instant::now());
        loop {
            match self.signs_of_life.recv_timeout(stop::LATENCY) {
                Ok(()) => last_sign = Instant::now(),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => break,
            }
            let is_interrupted = stop::is_interrupted();
            if last_sign.elapsed() > LONGEST_SILENCE
                || is_interrupted && started.elapsed() > INTERRUPTED_PATIENCE
            {
                // It is not waited for, since a lost file server may hold it even so.
                self.process.kill()?;
                warn("the store does not answer; a resume sends the last finds");
                return Ok(());
            }
            if is_interrupted {
                // It has not been waited for, so the number is still its own.
                let _ = kill(Pid::from_raw(self.process.id() as i32), Signal::SIGTERM);
            }
        }
        self.process.wait()?;
        reader.join().ok().flatten().map_or(Ok(()), |refusal| Err(anyhow!(refusal)))
    }
}

fn read(lines: ChildStdout, notes: &Sender<String>, has_tried: Sender<()>) -> Option<String> {
    for line in BufReader::new(lines).lines().map_while(Result::ok) {
        if let Some(refusal) = line.strip_prefix(REFUSED) {
            stop::request();
            return Some(refusal.to_owned());
        }
        if line == HAS_ENDED {
            return None;
        }
        // The receivers outlive this thread, unless the campaign has failed.
        if line == HAS_TRIED { _ = has_tried.send(()) } else { _ = notes.send(line) }
    }
    let _ = notes.send("warning: `memrezz fleet` has died, so this host goes on alone".to_owned());
    None
}

/// Each store among `addresses` gives way to a copy of its bugs. Returns whether one is the job's `own`.
/// It comes before [`Fleet::join`].
pub fn fetch_known(addresses: &mut Vec<PathBuf>, own: &SyncOption) -> Result<bool> {
    let is_own = |address: &PathBuf| own.sync.as_ref().is_some_and(|it| Path::new(it) == address);
    let has_own = addresses.iter().any(is_own);
    addresses.retain(|it| !(is_own(it) && is_new_folder(it)));
    for address in addresses.iter_mut().filter(|it| is_store(it)) {
        let copied =
            memrezz("mirror")?.arg("--").arg(&address).stderr(Stdio::inherit()).output()?;
        ensure!(copied.status.success(), "cannot use the store after --known");
        *address = OsStr::from_bytes(copied.stdout.trim_ascii_end()).into();
    }
    Ok(has_own)
}

fn memrezz(subcommand: &str) -> Result<Command> {
    let program = std::env::current_exe()?.with_file_name("memrezz");
    program.metadata().with_context(|| {
        format!("other hosts need {}; install it beside memrezz-fuzz", shown(&program))
    })?;
    secrets::note_use();
    let mut command = Command::new(program);
    command.arg(subcommand);
    Ok(command)
}
