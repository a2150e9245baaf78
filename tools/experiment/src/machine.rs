//! The hardware and kernel that a trial ran on.

use std::fs;

pub fn describe() -> String {
    let read = |path| fs::read_to_string(path).unwrap_or_default();
    let (processors, memory) = (read("/proc/cpuinfo"), read("/proc/meminfo"));
    let cores = processors.lines().filter(|line| line.starts_with("processor")).count();
    let virtualized = field(&processors, "flags").is_some_and(|flags| flags.contains("hypervisor"));
    format!(
        "{}, {cores} {}cores, {:.0} GiB, Linux {}",
        field(&processors, "model name").unwrap_or(std::env::consts::ARCH),
        if virtualized { "virtual " } else { "" },
        number(&memory, "MemTotal").unwrap_or(0.0) / f64::from(1 << 20),
        read("/proc/sys/kernel/osrelease").trim(),
    )
}

/// The value of the first `name : value` line, as in `/proc` and in `fuzzer_stats`.
pub fn field<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    let mut pairs = text.lines().filter_map(|line| line.split_once(':'));
    pairs.find(|(key, _)| key.trim() == name).map(|(_, value)| value.trim())
}

/// A field's number, without any unit after it.
pub fn number(text: &str, name: &str) -> Option<f64> {
    field(text, name)?.split_whitespace().next()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fields_match_whole_names() {
        let text = "logged_execs : 5\nexecs : 7\nVmHWM:\t  2048 kB\n";
        assert_eq!(number(text, "execs"), Some(7.0));
        assert_eq!(number(text, "VmHWM"), Some(2048.0));
        assert_eq!(number(text, "absent"), None);
    }
}
