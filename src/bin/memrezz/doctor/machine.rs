//! What the machine's settings mean for a campaign. None is changed.

use super::finding::Finding;
use std::fs;

const GOVERNOR: &str = "/sys/devices/system/cpu/cpu0/cpufreq/scaling_governor";

fn setting(path: &str) -> String {
    fs::read_to_string(path).unwrap_or_default().trim().to_owned()
}

pub fn cores() -> Finding {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let advice = format!("{cores}; use them with memrezz-fuzz -j {cores}");
    match setting(GOVERNOR).as_str() {
        "" | "performance" => Finding::Fine(advice),
        other => Finding::Note(format!("{advice}. The governor `{other}` may slow them")),
    }
}

pub fn core_pattern() -> Finding {
    let pattern = setting("/proc/sys/kernel/core_pattern");
    Finding::Fine(format!("`{pattern}` can stay, since targets dump no core"))
}

pub fn shared_memory() -> Finding {
    match tempfile::tempdir_in("/dev/shm") {
        Ok(_) => Finding::Fine("input files stay in memory".to_owned()),
        Err(_) => Finding::Note(
            "not writable, so input files go to TMPDIR, which may be slower".to_owned(),
        ),
    }
}
