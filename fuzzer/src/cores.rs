//! Binds a thread, and the target it then starts, to one free core. A hand-over between two cores
//! costs several times as much as one within a core.

use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::unistd::Pid;
use std::collections::HashSet;
use std::fs::{self, File};

const THIS_THREAD: Pid = Pid::from_raw(0);

/// Other instances of MemRezz keep off the core while this lives.
pub struct Core {
    pub number: usize,
    _claim: Option<File>,
}

/// `None` if every core that this thread may use is taken.
pub fn bind_to_free_core() -> Option<Core> {
    let allowed = sched_getaffinity(THIS_THREAD).ok()?;
    let allowed: Vec<usize> =
        (0..CpuSet::count()).filter(|&n| allowed.is_set(n) == Ok(true)).collect();
    if let [number] = allowed[..] {
        return Some(Core { number, _claim: None });
    }
    let taken = cores_with_bound_processes();
    // The first core serves most interrupts, so it comes last.
    let core =
        allowed.into_iter().rev().filter(|number| !taken.contains(number)).find_map(claim)?;
    let mut only = CpuSet::new();
    only.set(core.number).ok()?;
    sched_setaffinity(THIS_THREAD, &only).ok()?;
    Some(core)
}

/// A lock on the core's folder in sysfs settles a race between instances, and leaves no file.
fn claim(number: usize) -> Option<Core> {
    let folder = File::open(format!("/sys/devices/system/cpu/cpu{number}")).ok();
    let is_claimed = folder
        .as_ref()
        .is_some_and(|folder| matches!(folder.try_lock(), Err(fs::TryLockError::WouldBlock)));
    (!is_claimed).then_some(Core { number, _claim: folder })
}

fn cores_with_bound_processes() -> HashSet<usize> {
    let processes = fs::read_dir("/proc").into_iter().flatten().flatten();
    let statuses =
        processes.filter_map(|entry| fs::read_to_string(entry.path().join("status")).ok());
    statuses.filter_map(|status| only_core(&status)).collect()
}

/// Kernel threads, which have no memory of their own, are bound to every core and do not count.
fn only_core(status: &str) -> Option<usize> {
    let field = |name| status.lines().find_map(|line| line.strip_prefix(name));
    field("VmSize:").and(field("Cpus_allowed_list:"))?.trim().parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_user_process_on_one_core_takes_it() {
        assert_eq!(only_core("VmSize:\t1 kB\nCpus_allowed_list:\t3\n"), Some(3));
        assert_eq!(only_core("VmSize:\t1 kB\nCpus_allowed_list:\t0-3\n"), None);
        assert_eq!(only_core("Cpus_allowed_list:\t3\n"), None);
    }
}
