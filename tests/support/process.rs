//! Other programs, and waits. Every wait has a deadline.

use std::fs::File;
use std::process::{Child, Command, Output, Stdio};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

/// Far more than any wait needs, even on a busy machine. It only turns a hang into a failure.
const PATIENCE: Duration = Duration::from_secs(600);

/// Returns the first value that `look` has.
#[track_caller]
pub fn wait_for<T>(mut look: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(value) = look() {
            return value;
        }
        assert!(started.elapsed() < PATIENCE, "it never happened");
        thread::sleep((started.elapsed() / 20).max(Duration::from_millis(20)));
    }
}

#[track_caller]
pub fn wait_until(mut condition: impl FnMut() -> bool) {
    wait_for(|| condition().then_some(()));
}

/// A process in the background, which does not outlive a failed test.
pub struct Running {
    child: Option<Child>,
    command: String,
}

impl Running {
    /// With no input, and both outputs captured.
    #[track_caller]
    pub fn start(command: &mut Command) -> Self {
        Self::spawn(command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()))
    }

    /// With the streams that `command` has.
    #[track_caller]
    pub fn spawn(command: &mut Command) -> Self {
        match command.spawn() {
            Ok(child) => Self { child: Some(child), command: format!("{command:?}") },
            Err(error) => panic!("cannot run {command:?}: {error}"),
        }
    }

    pub fn id(&self) -> u32 {
        self.child.as_ref().unwrap().id()
    }

    pub fn has_ended(&mut self) -> bool {
        self.child.as_mut().unwrap().try_wait().unwrap().is_some()
    }

    #[track_caller]
    pub fn output(mut self) -> Output {
        let (id, child) = (self.id(), self.child.take().unwrap());
        let (sender, ended) = mpsc::channel();
        thread::spawn(move || _ = sender.send(child.wait_with_output().unwrap()));
        if let Ok(output) = ended.recv_timeout(PATIENCE) {
            return output;
        }
        send(id, "KILL");
        // Its children may hold the pipes open.
        let printed = ended.recv_timeout(Duration::from_secs(5)).map(Ending::from);
        panic!("{} never ended:\n{}", self.command, printed.map(|it| it.text).unwrap_or_default());
    }

    #[track_caller]
    pub fn wait(self) -> Ending {
        self.output().into()
    }

    /// Sends the signal of this name, and waits for the end.
    #[track_caller]
    pub fn signal(self, signal: &str) -> Ending {
        send(self.id(), signal);
        self.wait()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if let Some(child) = &mut self.child {
            let _ = child.kill().and_then(|()| child.wait());
        }
    }
}

fn send(process: u32, signal: &str) {
    let kill = format!("kill -{signal} {process}");
    assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
}

#[track_caller]
pub fn output(command: &mut Command) -> Output {
    Running::start(command).output()
}

#[track_caller]
pub fn finish(command: &mut Command) -> Ending {
    output(command).into()
}

#[track_caller]
pub fn finish_with_stdin(command: &mut Command, input: File) -> Ending {
    Running::spawn(command.stdin(input).stdout(Stdio::piped()).stderr(Stdio::piped())).wait()
}

#[track_caller]
pub fn succeed(command: &mut Command) -> Output {
    let output = output(command);
    assert!(output.status.success(), "{command:?}: {}\n{}", output.status, stderr(&output));
    output
}

pub fn stdout(output: &Output) -> String {
    String::from_utf8_lossy(&output.stdout).into_owned()
}

pub fn stderr(output: &Output) -> String {
    String::from_utf8_lossy(&output.stderr).into_owned()
}

#[derive(Debug, PartialEq)]
pub struct Ending {
    /// `None` after a signal.
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
    /// Its stdout, then its stderr.
    pub text: String,
}

impl From<Output> for Ending {
    fn from(output: Output) -> Self {
        let (stdout, stderr) = (stdout(&output), stderr(&output));
        Self { status: output.status.code(), text: format!("{stdout}{stderr}"), stdout, stderr }
    }
}

impl Ending {
    #[track_caller]
    pub fn expect(&self, status: i32, phrase: &str) -> &Self {
        assert_eq!(self.status, Some(status), "{}", self.text);
        self.and(phrase)
    }

    #[track_caller]
    pub fn and(&self, phrase: &str) -> &Self {
        assert_has(&self.text, &[phrase]);
        self
    }
}

#[track_caller]
pub fn assert_has(text: &str, phrases: &[&str]) {
    for phrase in phrases {
        assert!(text.contains(phrase), "no {phrase:?} in:\n{text}");
    }
}
