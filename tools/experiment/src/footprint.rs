//! The memory and page faults of a target while a fuzzer runs it, seen from outside so that all
//! are measured alike.

use procfs::process::{Process, all_processes};
use std::path::Path;
use std::time::Duration;

/// Between two looks at a running fuzzer.
pub const POLL: Duration = Duration::from_millis(50);

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Footprint {
    /// The highest resident size of any one process.
    pub peak_mib: f64,
    /// Of all processes, past and present.
    pub page_faults: f64,
}

impl Footprint {
    /// The greatest of the `earlier` samples and a new one.
    pub fn peak(earlier: Option<Self>, programs: &[&Path], workspace: &Path) -> Option<Self> {
        Self::sample(programs, workspace).into_iter().chain(earlier).reduce(Self::max)
    }

    /// Of the processes that run any of `programs` inside `workspace`, if there are any.
    fn sample(programs: &[&Path], workspace: &Path) -> Option<Self> {
        let programs: Vec<_> = programs.iter().flat_map(|program| program.canonicalize()).collect();
        let workspace = workspace.canonicalize().ok()?;
        let is_ours = |process: &Process| {
            process.exe().is_ok_and(|path| programs.contains(&path))
                && process.cwd().is_ok_and(|path| path.starts_with(&workspace))
        };
        all_processes().ok()?.flatten().filter(is_ours).filter_map(Self::of).reduce(Self::and)
    }

    /// The faults include those of the children that it has reaped.
    fn of(process: Process) -> Option<Self> {
        let (stat, peak_kib) = (process.stat().ok()?, process.status().ok()?.vmhwm?);
        let faults = stat.minflt + stat.majflt + stat.cminflt + stat.cmajflt;
        Some(Self { peak_mib: peak_kib as f64 / 1024.0, page_faults: faults as f64 })
    }

    /// With that of other processes.
    pub fn and(self, other: Self) -> Self {
        Self { page_faults: self.page_faults + other.page_faults, ..self.max(other) }
    }

    /// With another sample of the same processes.
    fn max(self, other: Self) -> Self {
        Self {
            peak_mib: self.peak_mib.max(other.peak_mib),
            page_faults: self.page_faults.max(other.page_faults),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sees_this_process_only_in_its_own_folder() {
        let (program, folder) =
            (std::env::current_exe().unwrap(), std::env::current_dir().unwrap());
        let programs = [Path::new("/bin/false"), &program];
        let before = Footprint::sample(&programs, &folder).unwrap();
        let held = std::hint::black_box(vec![1_u8; 64 << 20]);
        let after = Footprint::sample(&programs, &folder).unwrap();
        drop(held);
        // Huge pages would make it as few as 32.
        assert!(after.peak_mib >= 64.0 && after.page_faults >= before.page_faults + 32.0);
        assert_eq!(Footprint::sample(&programs, &folder.join("src")), None);
    }
}
