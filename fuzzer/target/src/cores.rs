//! Binds a thread, and the target it then starts, to one free core. A hand-over between two cores
//! costs several times as much as one within a core.

use nix::fcntl::{FcntlArg, fcntl};
use nix::libc::{F_RDLCK, F_WRLCK, SEEK_SET, flock};
use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::unistd::Pid;
use procfs::process::{Process, all_processes};
use procfs::{CurrentSI, KernelStats};
use std::collections::HashSet;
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
    let allowed = allowed();
    if let [number] = allowed[..] {
        return claim(number).or(Some(Core { number, _claims: Vec::new() }));
    }
    let taken = cores_with_bound_processes();
    let free = allowed.into_iter().filter(|number| !taken.contains(number)).collect();
    let core = claim_best(free).next()?;
    bind_to(&[core.number]).ok().and(Some(core))
}

/// Those that this thread may use.
pub fn allowed() -> Vec<usize> {
    allowed_cores(THIS_THREAD)
}

pub fn bind_to(cores: &[usize]) -> nix::Result<()> {
    let mut set = CpuSet::new();
    cores.iter().try_for_each(|&core| set.set(core))?;
    sched_setaffinity(THIS_THREAD, &set)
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
    let cores = || KernelStats::current().map(|stats| stats.cpu_time).unwrap_or_default();
    let before = cores();
    std::thread::sleep(LOAD_SAMPLE);
    let samples = before.into_iter().zip(cores()).enumerate();
    samples.filter(|(_, (before, after))| before.idle == after.idle).map(|(core, _)| core).collect()
}

/// Kernel threads, which have no memory of their own, are bound to every core and do not count.
fn cores_with_bound_processes() -> HashSet<usize> {
    let only_core = |process: Process| match allowed_cores(Pid::from_raw(process.pid))[..] {
        [core] if process.statm().is_ok_and(|memory| memory.size > 0) => Some(core),
        _ => None,
    };
    all_processes().into_iter().flatten().flatten().filter_map(only_core).collect()
}

fn allowed_cores(process: Pid) -> Vec<usize> {
    let allowed = sched_getaffinity(process).unwrap_or_default();
    (0..CpuSet::count()).filter(|&core| allowed.is_set(core) == Ok(true)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_process_that_is_bound_to_one_core_takes_it() {
        let (core, mut only) = (allowed_cores(THIS_THREAD)[0], CpuSet::new());
        let mut child = std::process::Command::new("sleep").arg("100").spawn().unwrap();
        only.set(core)
            .and_then(|()| sched_setaffinity(Pid::from_raw(child.id() as i32), &only))
            .unwrap();
        let taken = cores_with_bound_processes();
        child.kill().and_then(|()| child.wait()).unwrap();
        assert!(taken.contains(&core), "{taken:?}");
    }

    #[test]
    fn a_core_has_one_claim_at_a_time() {
        let beyond_any_machine = 1_000_000 + std::process::id() as usize;
        let first = claim(beyond_any_machine);
        assert!(first.is_some() && claim(beyond_any_machine).is_none());
    }
}
