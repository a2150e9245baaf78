//! From what a run did to its verdict. Campaigns, companions and every tool ask [`judge`].

use super::evidence::Recorded;
use super::report::Report;
use anyhow::{Result, bail};
use memrezz_abi::evidence::{finding, kind};
use nix::sys::signal::Signal;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

/// How a run's first process came to its end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    Exited(i32),
    Signalled(i32),
    /// It was ended for its time, after it had been asked for its stack.
    Overdue,
    /// The same, for its resident memory.
    Oversized,
}

impl From<ExitStatus> for End {
    fn from(status: ExitStatus) -> Self {
        status.signal().map_or(Self::Exited(status.code().unwrap_or(0)), Self::Signalled)
    }
}

pub struct Facts<'a> {
    pub end: End,
    pub recorded: &'a Recorded,
    /// Its end, if it was kept.
    pub stderr: &'a str,
    /// The statuses by which this build's fuzzing engine or sanitizer tells of an error.
    pub error_statuses: &'a [i32],
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// With any exit status: parsers fail on bad input all the time.
    Passed,
    /// The report's kind tells a hang, or a run over the memory limit, from a crash.
    Failed(Report),
    /// By others, as when the system runs out of memory.
    Killed,
}

impl Verdict {
    pub fn crash(self) -> Option<Report> {
        match self {
            Self::Failed(report) if report.is_crash() => Some(report),
            _ => None,
        }
    }
}

/// It is an error if the run says nothing about its input, because the target could not work.
pub fn judge(facts: &Facts) -> Result<Verdict> {
    /// The status with which the loader, or a shell, gives up.
    const CANNOT_EXECUTE: i32 = 127;
    let Facts { end, recorded, stderr, error_statuses } = *facts;
    if recorded.finding == finding::REFUSAL {
        bail!("{}", recorded.text.trim());
    }
    if end == End::Exited(CANNOT_EXECUTE) && stderr.contains("error while loading shared") {
        bail!("check LD_LIBRARY_PATH. It printed: {}", stderr.trim());
    }
    let report = reported(facts);
    if report.is_none() && recorded.logs.contains("LeakSanitizer has encountered a fatal error") {
        bail!("LeakSanitizer needs ptrace, which it lacks here; set ASAN_OPTIONS=detect_leaks=0");
    }
    // The signal that asks for a stack makes some builds report an abort.
    let is_sample = |report: &Report| ["ABRT", "deadly-signal"].contains(&report.kind.as_str());
    let overdue = |kind| {
        let sampled = report.as_ref().map_or(&recorded.text, |report| &report.text);
        Report::of_samples(kind, sampled)
    };
    Ok(Verdict::Failed(match end {
        End::Overdue if report.as_ref().is_none_or(is_sample) => overdue(kind::TIMEOUT),
        End::Oversized if report.as_ref().is_none_or(is_sample) => overdue(kind::OUT_OF_MEMORY),
        _ if let Some(report) = report => report,
        End::Exited(status) if recorded.is_in_harness => Report::of_kind(
            kind::EXIT,
            &format!("the harness exited with status {status}, and did not return"),
        ),
        End::Exited(status) if error_statuses.contains(&status) => Report::of_status(status),
        End::Signalled(signal) if signal == Signal::SIGKILL as i32 => return Ok(Verdict::Killed),
        End::Signalled(signal) => Report::of_signal(signal),
        End::Exited(_) | End::Overdue | End::Oversized => return Ok(Verdict::Passed),
    }))
}

/// The evidence and the logs count however the run ended. Anyone may write to stderr, so it counts
/// only for a failed run that had no other way to tell.
fn reported(facts: &Facts) -> Option<Report> {
    let Facts { end, recorded, stderr, .. } = *facts;
    // After an abort, stderr has the target's last words. libFuzzer splits its reports in two.
    let after_stderr = |text: &str| Report::parse(&format!("{stderr}\n{text}"));
    let whole = |text: &str| Report::parse(text).and_then(|_| after_stderr(text));
    let own = (recorded.finding != finding::NONE).then(|| {
        let lost = "the report could not be written; the stack may be overwritten";
        whole(&recorded.text).unwrap_or_else(|| Report::of_kind(&recorded.kind, lost))
    });
    match (own, whole(&recorded.logs)) {
        // UBSan may end a program that has the runtime with an abort.
        (Some(own), Some(logged)) if own.kind == "ABRT" => Some(logged),
        (None, None) if !recorded.has_runtime && end != End::Exited(0) => {
            after_stderr(&recorded.logs)
        }
        (own, logged) => own.or(logged),
    }
}

#[cfg(test)]
mod tests {
    use super::End::*;
    use super::*;

    const ERROR: &str = "==1==ERROR: MemRezz: double-free on 0x10\n";
    const ABORT: &str = "==1==ERROR: AddressSanitizer: ABRT on\n    #0 0x1 (/a+0x1)\n";
    const EXITED: &str = "==1== ERROR: libFuzzer: fuzz target exited\n";
    const LARGE: &str = "==1== ERROR: libFuzzer: out-of-memory (malloc(3145728000))\n";

    fn verdict(end: End, recorded: Recorded, stderr: &str) -> String {
        let error_statuses: &[i32] = if recorded.has_runtime { &[] } else { &[77, 71, 23] };
        match judge(&Facts { end, recorded: &recorded, stderr, error_statuses }) {
            Ok(Verdict::Failed(report)) => report.kind,
            Ok(verdict) => format!("{verdict:?}"),
            Err(error) => format!("error: {error}"),
        }
    }

    #[test]
    fn each_way_that_a_run_can_end_has_its_verdict() {
        let own = || Recorded { has_runtime: true, ..Recorded::default() };
        let found = |finding, text: &str| Recorded { finding, text: text.into(), ..own() };
        let error = || found(finding::ERROR, ERROR);
        let unwritten = Recorded { kind: "SEGV".into(), ..found(finding::ERROR, "") };
        let logged = |logs: &str| Recorded { logs: logs.into(), ..Recorded::default() };
        let in_harness = || Recorded { is_in_harness: true, ..own() };
        for (end, recorded, stderr, expected) in [
            (Exited(0), own(), "", "Passed"),
            (Exited(77), own(), "", "Passed"),
            (Exited(1), own(), ERROR, "Passed"),
            (Exited(0), error(), "", "double-free"),
            (Signalled(9), error(), "", "double-free"),
            (Overdue, error(), "", "double-free"),
            (Exited(0), unwritten, "", "SEGV"),
            (Exited(2), found(finding::REFUSAL, "no way\n"), "", "error: no way"),
            (Exited(0), in_harness(), "", "fuzz-target-exited"),
            (Overdue, in_harness(), "", "timeout"),
            (Signalled(9), in_harness(), "", "Killed"),
            (Signalled(5), own(), "", "TRAP"),
            (Oversized, own(), "", "out-of-memory"),
            (Exited(0), logged(ERROR), "", "double-free"),
            (Exited(0), logged("==1==WARNING: failed to allocate\n"), "", "Passed"),
            (Overdue, logged(ABORT), "", "timeout"),
            (Exited(1), logged(ABORT), "", "ABRT"),
            (Exited(1), logged(""), ERROR, "double-free"),
            (Exited(0), logged(""), ERROR, "Passed"),
            (Exited(1), logged(""), "", "Passed"),
            (Exited(77), logged(""), EXITED, "fuzz-target-exited"),
            (Exited(71), logged(""), LARGE, "out-of-memory"),
            (Exited(71), logged(""), "", "out-of-memory"),
            (Exited(23), logged(""), "", "memory-leak"),
            (Exited(77), logged(""), "", "exit-status-77"),
        ] {
            assert_eq!(verdict(end, recorded, stderr), expected, "{end:?} {stderr}");
        }
    }
}
