//! `-jobs`: the same command several times, each with a log of its own.

use crate::Job;
use anyhow::{Context, Result};
use nix::sys::{prctl, signal::Signal};
use std::ffi::OsString;
use std::fs::File;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

pub fn run(job @ Job { flags, .. }: &Job) -> Result<u8> {
    let (jobs, next) = (flags.count("jobs").unwrap_or(0), AtomicUsize::new(0));
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let workers = flags.count("workers").unwrap_or(cores / 2).clamp(1, jobs);
    tell!("Running {workers} workers");
    let work = || {
        let numbers =
            std::iter::repeat_with(|| next.fetch_add(1, Relaxed)).take_while(|&it| it < jobs);
        numbers.map(|number| run_one(job, number)).collect::<Result<Vec<_>>>()
    };
    let passed: Result<Vec<_>> = std::thread::scope(|scope| {
        let threads: Vec<_> = (0..workers).map(|_| scope.spawn(work)).collect();
        threads.into_iter().map(|it| it.join().expect("no worker panics")).collect()
    });
    Ok(passed?.concat().contains(&false).into())
}

/// Returns whether it has passed.
fn run_one(Job { harness, .. }: &Job, number: usize) -> Result<bool> {
    let name = format!("fuzz-{number}.log");
    let log = File::create(&name).with_context(|| format!("cannot write {name}"))?;
    let is_for_jobs = |it: &&OsString| {
        ["-jobs=", "-workers="].iter().any(|flag| it.to_string_lossy().starts_with(flag))
    };
    let mut command = Command::new(&harness.path);
    // Some flag must be left, or it would only replay.
    command
        .arg0(&harness.name)
        .args(harness.first_arguments.iter().filter(|it| !is_for_jobs(it)))
        .arg("-jobs=0");
    // SAFETY: the closure only makes a system call, which is safe between fork and exec.
    unsafe { command.pre_exec(|| Ok(prctl::set_pdeathsig(Signal::SIGTERM)?)) };
    let status =
        command.stdout(log.try_clone()?).stderr(log).status().context("cannot start a job")?;
    let code = status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1);
    let mut stderr = std::io::stderr().lock();
    tell!("================== Job {number} exited with exit code {code} ============");
    // The log stays where it is.
    let _ = File::open(&name).and_then(|mut log| std::io::copy(&mut log, &mut stderr));
    Ok(status.success())
}
