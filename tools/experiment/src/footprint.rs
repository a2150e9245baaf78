//! The memory and page faults of a target while a fuzzer runs it, seen from outside so that all
//! are measured alike.

use crate::machine;
use std::fs;
use std::path::Path;

/// Among the fields of `/proc/PID/stat` after the name: minor and major faults, each of the process
/// and of the children that it has reaped.
const FAULT_FIELDS: std::ops::Range<usize> = 7..11;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Footprint {
    /// The highest resident size of any one process.
    pub peak_mib: f64,
    /// Of all processes, past and present.
    pub page_faults: f64,
}

impl Footprint {
    /// Of the processes that run any of `programs` inside `workspace`, if there are any.
    pub fn sample(programs: &[&Path], workspace: &Path) -> Option<Self> {
        let programs: Vec<_> = programs.iter().flat_map(|program| program.canonicalize()).collect();
        let workspace = workspace.canonicalize().ok()?;
        fs::read_dir("/proc")
            .ok()?
            .flatten()
            .map(|entry| entry.path())
            .filter(|process| {
                process.join("exe").read_link().is_ok_and(|path| programs.contains(&path))
            })
            .filter(|process| {
                process.join("cwd").read_link().is_ok_and(|path| path.starts_with(&workspace))
            })
            .filter_map(|process| Self::of(&process))
            .reduce(|all, next| Self {
                page_faults: all.page_faults + next.page_faults,
                ..all.max(next)
            })
    }

    fn of(process: &Path) -> Option<Self> {
        let read = |name| fs::read_to_string(process.join(name)).ok();
        let stat = read("stat")?;
        let fields: Vec<_> = stat.rsplit_once(')')?.1.split_whitespace().collect();
        Some(Self {
            peak_mib: machine::number(&read("status")?, "VmHWM")? / 1024.0,
            page_faults: fields
                .get(FAULT_FIELDS)?
                .iter()
                .flat_map(|count| count.parse::<f64>())
                .sum(),
        })
    }

    pub fn max(self, other: Self) -> Self {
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
