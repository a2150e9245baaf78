//! The hardware and kernel that a trial ran on.

use procfs::{CpuInfo, Current, Meminfo};

/// It is part of each fingerprint, so other words would start every experiment afresh.
pub fn describe() -> String {
    let processors = CpuInfo::current().ok();
    let of_first = |name| processors.as_ref()?.get_field(0, name);
    let is_virtual = of_first("flags").is_some_and(|flags| flags.contains("hypervisor"));
    format!(
        "{}, {} {}cores, {:.0} GiB, Linux {}",
        of_first("model name").unwrap_or(std::env::consts::ARCH),
        processors.as_ref().map_or(0, CpuInfo::num_cores),
        if is_virtual { "virtual " } else { "" },
        Meminfo::current().map_or(0, |memory| memory.mem_total) as f64 / f64::from(1 << 30),
        std::fs::read_to_string("/proc/sys/kernel/osrelease").unwrap_or_default().trim(),
    )
}
