//! Binds a thread, and the target it then starts, to one free core. A hand-over between two cores
//! costs several times as much as one within a core.

use nix::fcntl::{FcntlArg, fcntl};
use nix::libc::{F_RDLCK, F_WRLCK, SEEK_SET, flock};
use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::unistd::Pid;
use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::time::Duration;

const THIS_THREAD: Pid = Pid::from_raw(0);
/// Containers have no folder in common, but seldom have all of these to themselves.
const NAMESPACES: [&str; 3] = ["user", "time", "cgroup"];
/// The inode of the namespace that holds every process, which Linux fixes.
const HOST_PID_NAMESPACE: u64 = 0xEFFF_FFFC;
/// Some ticks of the kernel's accounts.
const LOAD_SAMPLE: Duration = Duration::from_millis(100);

/// Other instances of MemRezz keep off the core while this lives.
pub struct Core {
    pub number: usize,
    _claims: Vec<File>,
}

/// `None` if every core that this thread may use is taken.
pub fn bind_to_free_core() -> Option<Core> {
    let allowed = sched_getaffinity(THIS_THREAD).ok()?;
    let allowed: Vec<usize> =
        (0..CpuSet::count()).filter(|&n| allowed.is_set(n) == Ok(true)).collect();
    if let [number] = allowed[..] {
        return claim(number).or(Some(Core { number, _claims: Vec::new() }));
    }
    let taken = cores_with_bound_processes();
    let free = allowed.into_iter().filter(|number| !taken.contains(number)).collect();
    let core = claim_best(free).next()?;
    let mut only = CpuSet::new();
    only.set(core.number).ok()?;
    sched_setaffinity(THIS_THREAD, &only).ok()?;
    Some(core)
}

/// Claims one of these cores for each item that is asked for.
pub fn claim_best(mut numbers: Vec<usize>) -> impl Iterator<Item = Core> {
    let busy = if sees_all_processes() { HashSet::new() } else { busy_cores() };
    // The first core serves most interrupts, so it comes late.
    numbers.sort_by_key(|&number| (busy.contains(&number), std::cmp::Reverse(number)));
    // Two instances that want a core at the same moment may both give way, so each gets two tries.
    numbers.repeat(2).into_iter().filter_map(claim)
}

/// A lock on the byte with the core's number, in a namespace's file, is seen by all who share that
/// namespace, and leaves nothing behind. Such a file takes only shared locks.
fn claim(number: usize) -> Option<Core> {
    let byte = |kind| flock {
        l_type: kind as i16,
        l_whence: SEEK_SET as i16,
        l_start: number as i64,
        l_len: 1,
        l_pid: 0,
    };
    let files =
        NAMESPACES.iter().filter_map(|name| File::open(format!("/proc/self/ns/{name}")).ok());
    let claims: Vec<File> =
        files.filter(|file| fcntl(file, FcntlArg::F_OFD_SETLK(&byte(F_RDLCK))).is_ok()).collect();
    let has_rival = |file: &File| {
        let mut obstacle = byte(F_WRLCK);
        fcntl(file, FcntlArg::F_OFD_GETLK(&mut obstacle)).is_ok()
            && obstacle.l_type == F_RDLCK as i16
    };
    (!claims.iter().any(has_rival)).then_some(Core { number, _claims: claims })
}

fn sees_all_processes() -> bool {
    fs::metadata("/proc/self/ns/pid").is_ok_and(|file| file.ino() == HOST_PID_NAMESPACE)
}

/// In a container, the load is the only sign of a fuzzer outside it that makes no claim.
fn busy_cores() -> HashSet<usize> {
    let read = || idle_ticks(&fs::read_to_string("/proc/stat").unwrap_or_default());
    let before = read();
    std::thread::sleep(LOAD_SAMPLE);
    let was_never_idle = |(number, ticks)| (before.get(&number) == Some(&ticks)).then_some(number);
    read().into_iter().filter_map(was_never_idle).collect()
}

/// For each core of `/proc/stat`.
fn idle_ticks(stat: &str) -> HashMap<usize, u64> {
    let of_core = |line: &str| {
        let mut fields = line.strip_prefix("cpu")?.split(' ');
        Some((fields.next()?.parse().ok()?, fields.nth(3)?.parse().ok()?))
    };
    stat.lines().filter_map(of_core).collect()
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

    #[test]
    fn idle_time_is_read_for_each_core() {
        let stat = "cpu  9 9 9 9 9\ncpu0 1 2 3 4 5\ncpu12 5 6 7 8 9\nintr 1 2 3 4 5\n";
        assert_eq!(idle_ticks(stat), [(0, 4), (12, 8)].into());
    }

    #[test]
    fn a_core_has_one_claim_at_a_time() {
        let beyond_any_machine = 1_000_000 + std::process::id() as usize;
        let first = claim(beyond_any_machine);
        assert!(first.is_some() && claim(beyond_any_machine).is_none());
    }
}
