//! Shows a campaign in libFuzzer's lines, and saves what it finds.

use crate::Job;
use crate::artifacts::add_to_corpus;
use crate::finding::{Class, Finding};
use anyhow::{Error, Result};
use memrezz_engine::{Audience, Event};
use memrezz_output::stats::Stats;
use memrezz_target::inputs::Listing;
use memrezz_target::stop;
use std::collections::BTreeMap;
use std::path::Path;
use std::time::Instant;

pub struct Progress<'a> {
    job: &'a Job,
    started: Instant,
    max_len: usize,
    /// Smallest first.
    seed_sizes: Vec<u64>,
    instances: BTreeMap<usize, Stats>,
    added: u64,
    corpus_bytes: u64,
    longest: usize,
    next_pulse: u64,
    /// Runs over the memory limit, time-outs and crashes, under `-fork`.
    ignored: [usize; 3],
    error: Option<Error>,
}

impl Audience for Progress<'_> {
    fn show(&mut self, instance: usize, event: Event) {
        match event {
            Event::Note(text) if self.is_verbose() => tell!("INFO: {text}"),
            Event::Note(_) => {}
            Event::Stats(stats) => self.take_stats(instance, *stats),
            Event::Loaded(stats) => {
                self.instances.insert(instance, *stats);
                if instance == 0 {
                    self.say("INITED", "");
                }
                self.next_pulse = (2 * self.runs()).next_power_of_two();
            }
            Event::Entry { input, operation, runs, edges } => {
                let stats = self.instances.entry(instance).or_default();
                (stats.totals.runs, stats.edges, stats.corpus) = (runs, edges, stats.corpus + 1);
                self.add(&input, operation);
            }
            Event::Bug { bug, inputs, .. } => {
                self.take_finding(&Finding { inputs, report: bug.report }, bug.is_new)
            }
        }
    }
}

impl<'a> Progress<'a> {
    pub fn new(job: &'a Job, seed: u32, max_len: usize, seeds: &Listing) -> Self {
        tell!("INFO: Seed: {seed}");
        if !job.flags.is_on("max_len") {
            tell!(
                "INFO: -max_len is not provided; libFuzzer will not generate inputs larger than {max_len} bytes"
            );
        }
        let seed_sizes: Vec<_> = seeds.files.iter().map(|&(size, _)| size).collect();
        Self {
            job,
            started: Instant::now(),
            max_len,
            corpus_bytes: seed_sizes.iter().sum(),
            longest: seed_sizes.last().map_or(0, |&size| max_len.min(size as usize)),
            seed_sizes,
            instances: BTreeMap::new(),
            added: 0,
            next_pulse: u64::MAX,
            ignored: [0; 3],
            error: None,
        }
    }

    /// For a campaign that no finding has ended.
    pub fn finish(mut self) -> Result<u8> {
        self.error.take().map_or(Ok(()), Err)?;
        let seconds = self.started.elapsed().as_secs();
        if !stop::is_interrupted() {
            self.say("DONE  ", "");
            if self.job.flags.is_on("fork") {
                tell!("INFO: exiting: 0 time: {seconds}s");
            } else if self.is_verbose() {
                tell!("Done {} runs in {seconds} second(s)", self.runs());
            }
        }
        self.print_final_stats();
        Ok(0)
    }

    /// Returns the status.
    pub fn end_with(&self, finding: &Finding) -> u8 {
        finding.print(self.job);
        finding.save(self.job);
        self.print_final_stats();
        finding.status(self.job)
    }

    fn take_finding(&mut self, finding: &Finding, is_new: bool) {
        let (flag, count) = match finding.class(self.job) {
            Class::OutOfMemory => ("ignore_ooms", 0),
            Class::Timeout => ("ignore_timeouts", 1),
            _ => ("ignore_crashes", 2),
        };
        if !self.job.flags.is_on("fork") || !self.job.flags.is_on(flag) {
            // Nothing that the instances still do is wanted, and the clean-up needs no orderly end.
            std::process::exit(self.end_with(finding).into());
        }
        if is_new {
            self.ignored[count] += 1;
            finding.print(self.job);
            finding.save(self.job);
        }
    }

    fn take_stats(&mut self, instance: usize, stats: Stats) {
        if self.instances.is_empty() {
            self.introduce(&stats);
        }
        self.instances.insert(instance, stats);
        if self.runs() >= self.next_pulse {
            self.next_pulse = (self.runs() + 1).next_power_of_two();
            self.say("pulse ", "");
        }
        if self.job.flags.text("stop_file").is_some_and(|path| Path::new(path).exists()) {
            stop::request();
        }
    }

    fn introduce(&self, stats: &Stats) {
        if self.job.flags.text("dict").is_some() {
            tell!("Dictionary: {} entries", stats.given_words);
        }
        tell!(
            "INFO: Loaded 1 modules   ({} inline 8-bit counters): on MemRezz's engine",
            stats.total_edges
        );
        match &self.seed_sizes[..] {
            [] => tell!("INFO: A corpus is not provided, starting from an empty corpus"),
            all @ [least, ..] => tell!(
                "INFO: seed corpus: files: {} min: {least}b max: {}b total: {}b rss: {}Mb",
                all.len(),
                all[all.len() - 1],
                self.corpus_bytes,
                stats.peak_resident_kib >> 10
            ),
        }
    }

    fn add(&mut self, input: &[u8], operation: &str) {
        let corpus = self.job.flags.paths.first();
        if let Some(Err(error)) = corpus.map(|folder| add_to_corpus(folder, input)) {
            self.error.get_or_insert(error);
            stop::request();
        }
        (self.added, self.longest) = (self.added + 1, self.longest.max(input.len()));
        self.corpus_bytes += input.len() as u64;
        self.say("NEW   ", &format!(" L: {}/{} MS: 1 {operation}-", input.len(), self.longest));
    }

    fn is_verbose(&self) -> bool {
        self.job.flags.is_on("verbosity")
    }

    fn most(&self, of: fn(&Stats) -> u64) -> u64 {
        self.instances.values().map(of).max().unwrap_or(0)
    }

    fn runs(&self) -> u64 {
        self.instances.values().map(|stats| stats.totals.runs).sum()
    }

    /// Over the time of fuzzing, without the checks that follow it.
    fn runs_per_second(&self) -> u64 {
        let milliseconds = self.most(|stats| stats.totals.milliseconds);
        (1000 * self.runs()).checked_div(milliseconds).unwrap_or(0)
    }

    fn megabytes(&self) -> u64 {
        self.most(|stats| u64::from(stats.peak_resident_kib) >> 10)
    }

    fn say(&self, event: &str, more: &str) {
        let (runs, speed, inputs) =
            (self.runs(), self.runs_per_second(), self.most(|it| it.corpus as u64));
        let features = self.most(|it| (it.edges + it.elements + it.records) as u64);
        let counts =
            format!("cov: {} ft: {features} corp: {inputs}", self.most(|it| it.edges as u64));
        let (bytes, limit, resident) = (self.corpus_bytes, self.max_len, self.megabytes());
        if self.job.flags.is_on("fork") {
            let ([ooms, timeouts, crashes], seconds) =
                (self.ignored, self.started.elapsed().as_secs());
            let job = self.instances.len();
            tell!(
                "#{runs}: {counts} exec/s: {speed} oom/timeout/crash: {ooms}/{timeouts}/{crashes} time: {seconds}s job: {job} dft_time: 0"
            );
        } else if self.is_verbose() {
            tell!(
                "#{runs}\t{event} {counts}/{bytes}b lim: {limit} exec/s: {speed} rss: {resident}Mb{more}"
            );
        }
    }

    fn print_final_stats(&self) {
        let rows = [
            ("number_of_executed_units:", self.runs()),
            ("average_exec_per_sec:", self.runs_per_second()),
            ("new_units_added:", self.added),
            ("slowest_unit_time_sec:", self.most(|stats| stats.slowest_entry.as_secs())),
            ("peak_rss_mb:", self.megabytes()),
        ];
        for (name, value) in rows.into_iter().filter(|_| self.job.flags.is_on("print_final_stats"))
        {
            tell!("stat::{name:25} {value}");
        }
    }
}
