//! The limit on a run's memory.

use nix::unistd::Pid;
use procfs::process::Process;
use std::fs;
use std::path::Path;
use std::str::FromStr;

/// libFuzzer's, so that both find fault with the same inputs.
const USUAL_MEGABYTES: u32 = 2048;
const LEAST_DEFAULT_MEGABYTES: u32 = 128;
/// Redzones and the quarantine are resident too, but are not the program's doing.
const LEAST_OVERHEAD: u64 = 256 << 20;

/// What a run may hold allocated, in MiB. 0 is no limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct MemoryLimit(pub u32);

impl MemoryLimit {
    /// With this many runs at once, the machine or the container keeps half of its memory.
    pub fn protective(jobs: usize) -> Self {
        let share = (available_bytes().unwrap_or(u64::MAX) >> 20) / (2 * jobs as u64);
        Self(share.clamp(LEAST_DEFAULT_MEGABYTES.into(), USUAL_MEGABYTES.into()) as u32)
    }

    /// For memory that the runtime does not count: mappings, and all of a build that lacks it.
    pub fn is_passed_by(self, resident: u64) -> bool {
        let limit = u64::from(self.0) << 20;
        limit != 0 && resident > limit + LEAST_OVERHEAD.max(limit / 2)
    }
}

impl FromStr for MemoryLimit {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (number, unit) = match text.strip_suffix('G') {
            Some(gigabytes) => (gigabytes, 1024),
            None if text == "none" => ("0", 1),
            None => (text.strip_suffix('M').unwrap_or(text), 1),
        };
        let megabytes = number.parse::<u32>().ok().and_then(|number| number.checked_mul(unit));
        megabytes.map(Self).ok_or("give megabytes, such as 512 or 2G, or none")
    }
}

/// Without the pages of files, which the kernel can drop. 0 if it is not known.
pub fn resident_bytes(process: Pid) -> u64 {
    let pages = Process::new(process.as_raw()).and_then(|process| process.statm());
    pages.map_or(0, |pages| procfs::page_size() * pages.resident.saturating_sub(pages.shared))
}

/// The least of the machine's memory and the limits of this process's control groups.
fn available_bytes() -> Option<u64> {
    let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let own = groups.lines().find_map(|line| line.strip_prefix("0::/")).unwrap_or_default();
    let files = Path::new(own).ancestors().map(|group| group.join("memory.max"));
    let read = |file| fs::read_to_string(Path::new("/sys/fs/cgroup").join(file)).ok();
    let limits = files.chain(["memory/memory.limit_in_bytes".into()]).filter_map(read);
    let machine = nix::sys::sysinfo::sysinfo().ok().map(|machine| machine.ram_total());
    limits.filter_map(|limit| limit.trim().parse().ok()).chain(machine).min()
}
