//! A failure, as libFuzzer and ASan between them would tell of it.

use crate::{Job, status};
use memrezz_abi::evidence::kind;
use memrezz_target::process::write_sequence;
use memrezz_target::terminal::{printable, shown};
use memrezz_target::verdict::Report;
use nix::sys::signal::Signal;
use std::io::Write;

pub struct Finding {
    /// One process must run them all, and the last one fails.
    pub inputs: Vec<Vec<u8>>,
    pub report: Report,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Class {
    /// One that ASan would report itself.
    Error,
    /// With libFuzzer's words for it.
    Crash(&'static str),
    Leak,
    Timeout,
    OutOfMemory,
}

impl Finding {
    pub fn class(&self, job: &Job) -> Class {
        let signal = format!("SIG{}", self.report.kind).parse().ok();
        let is_asans = |it| {
            matches!(it, Signal::SIGSEGV | Signal::SIGBUS | Signal::SIGFPE)
                || job.harness.reports(it)
        };
        match self.report.kind.as_str() {
            kind::TIMEOUT => Class::Timeout,
            kind::OUT_OF_MEMORY => Class::OutOfMemory,
            kind::LEAK => Class::Leak,
            kind::EXIT => Class::Crash("fuzz target exited"),
            kind::OVERWRITTEN_INPUT => Class::Crash("fuzz target overwrites its const input"),
            _ if signal.is_some_and(|it| !is_asans(it)) => Class::Crash("deadly signal"),
            _ => Class::Error,
        }
    }

    pub fn print(&self, job: &Job) {
        let (id, class, seconds) =
            (std::process::id(), self.class(job), job.flags.timeout().as_secs());
        let (headline, summary) = match class {
            Class::Error | Class::Leak => return print_as_asan(&self.report.text, job),
            Class::Crash(words) if self.report.kind == kind::OVERWRITTEN_INPUT => {
                (words.to_owned(), kind::OVERWRITTEN_INPUT)
            }
            Class::Crash(words) => (words.to_owned(), words),
            Class::Timeout => {
                tell!("ALARM: working on the last Unit for {seconds} seconds");
                tell!("       and the timeout value is {seconds} (use -timeout=N to change)");
                (format!("timeout after {seconds} seconds"), "timeout")
            }
            Class::OutOfMemory => {
                let first = self.report.text.lines().next().unwrap_or_default();
                let cause = first.split_once("out-of-memory: ").map_or("", |it| it.1);
                (format!("out-of-memory ({cause})"), "out-of-memory")
            }
        };
        tell!("=={id}== ERROR: libFuzzer: {headline}");
        let is_sanitizers = |line: &&str| line.starts_with("SUMMARY: ") || line.starts_with("==");
        self.report.text.lines().filter(|it| !is_sanitizers(it)).for_each(|line| tell!("{line}"));
        tell!("SUMMARY: libFuzzer: {summary}");
    }

    pub fn save(&self, job: &Job) {
        let Some((input, earlier)) = self.inputs.split_last() else { return };
        let kind = match self.class(job) {
            Class::Error | Class::Crash(_) => "crash-",
            Class::Leak => "leak-",
            Class::Timeout => "timeout-",
            Class::OutOfMemory => "oom-",
        };
        let (program, path) = (job.harness.name.display(), shown(&job.artifacts.save(kind, input)));
        if !earlier.is_empty() {
            let folder =
                job.artifacts.beside(&format!("earlier-{}", crate::artifacts::sha1(input)));
            match std::fs::create_dir_all(&folder).and_then(|()| write_sequence(&folder, earlier)) {
                Ok(()) => tell!(
                    "INFO: it fails only after other inputs; run `{program} {}/* {path}`",
                    shown(&folder)
                ),
                Err(error) => {
                    tell!("ERROR: cannot write the inputs that it needs before it: {error}")
                }
            }
        } else if self.report.deep_check().is_some()
            || self.report.text.contains("allocator_may_return_null")
        {
            tell!(
                "INFO: only a run with a flag makes this check; to see it again, use `{program} -runs=1 {path}`"
            );
        }
    }

    pub fn status(&self, job: &Job) -> u8 {
        match self.class(job) {
            Class::Error if job.harness.aborts_on_error => std::process::abort(),
            Class::Error => job.harness.exit_code,
            Class::Crash(_) | Class::Leak => job.flags.number("error_exitcode") as u8,
            Class::Timeout => job.flags.number("timeout_exitcode") as u8,
            Class::OutOfMemory => status::OUT_OF_MEMORY,
        }
    }
}

/// To the option `log_path`, unless that would lose it.
fn print_as_asan(report: &str, job: &Job) {
    let text = printable(&format!("{:=<65}\n{report}", ""));
    let is_written = match job.harness.log_path.as_str() {
        "stderr" => false,
        "stdout" => std::io::stdout().write_all(text.as_bytes()).is_ok(),
        prefix => {
            let path = format!("{prefix}.{}", std::process::id());
            let file = std::fs::File::options().create(true).append(true).open(path);
            file.and_then(|mut file| file.write_all(text.as_bytes())).is_ok()
        }
    };
    if !is_written {
        tell!("{text}");
    }
}
