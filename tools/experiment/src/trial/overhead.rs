//! What the fuzzer's own process costs, apart from its target.

use nix::time::ClockId;
use nix::unistd::Pid;
use procfs::process::Process;
use std::time::Duration;

#[derive(Clone, Copy)]
struct Sample {
    runs: f64,
    cpu: Duration,
}

#[derive(Default)]
pub struct Overhead {
    /// One for each count of runs that the fuzzer has published.
    samples: Vec<Sample>,
    pub private_kib: Option<u64>,
}

impl Overhead {
    pub fn sample(&mut self, fuzzer: Pid, runs: f64) {
        if self.samples.last().is_some_and(|last| last.runs == runs) {
            return;
        }
        let cpu = ClockId::pid_cpu_clock_id(fuzzer).and_then(ClockId::now);
        self.samples.extend(cpu.map(|cpu| Sample { runs, cpu: cpu.into() }));
        let status = Process::new(fuzzer.as_raw()).and_then(|process| process.status());
        self.private_kib = self.private_kib.max(status.ok().and_then(|status| status.rssanon));
    }

    /// Over the later half of the samples, since loading a large corpus takes the first seconds.
    pub fn microseconds_per_run(&self) -> Option<f64> {
        let (first, last) = (self.samples.get(self.samples.len() / 2)?, self.samples.last()?);
        let microseconds = last.cpu.saturating_sub(first.cpu).as_secs_f64() * 1e6;
        (last.runs > first.runs).then(|| microseconds / (last.runs - first.runs))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn loading_is_left_out_of_the_time_per_run() {
        let at = |runs, milliseconds| Sample { runs, cpu: Duration::from_millis(milliseconds) };
        let samples = vec![at(1.0, 0), at(1000.0, 900), at(2000.0, 902)];
        let time = Overhead { samples, private_kib: None }.microseconds_per_run().unwrap();
        assert!((time - 2.0).abs() < 1e-9, "{time}");
        assert_eq!(Overhead::default().microseconds_per_run(), None);
    }

    #[test]
    fn a_process_is_sampled_once_for_each_count_of_runs() {
        let mut overhead = Overhead::default();
        [5.0, 5.0, 6.0].into_iter().for_each(|runs| overhead.sample(Pid::this(), runs));
        assert_eq!(overhead.samples.len(), 2);
        assert!(overhead.private_kib.unwrap() > 0);
    }
}
