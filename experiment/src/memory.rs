//! The memory of a target while a fuzzer runs it, seen from outside so that all are measured alike.

use crate::machine;
use std::fs;
use std::path::Path;

/// The highest resident size, in MiB, among the processes that run `program` inside `workspace`.
pub fn peak_mib(program: &Path, workspace: &Path) -> Option<f64> {
    let (program, workspace) = (program.canonicalize().ok()?, workspace.canonicalize().ok()?);
    fs::read_dir("/proc")
        .ok()?
        .flatten()
        .map(|entry| entry.path())
        .filter(|process| process.join("exe").read_link().is_ok_and(|path| path == program))
        .filter(|process| {
            process.join("cwd").read_link().is_ok_and(|path| path.starts_with(&workspace))
        })
        .filter_map(|process| {
            machine::number(&fs::read_to_string(process.join("status")).ok()?, "VmHWM")
        })
        .map(|kib| kib / 1024.0)
        .reduce(f64::max)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sees_this_process_only_in_its_own_folder() {
        let (program, folder) =
            (std::env::current_exe().unwrap(), std::env::current_dir().unwrap());
        let held = std::hint::black_box(vec![1_u8; 64 << 20]);
        assert!(peak_mib(&program, &folder).unwrap() >= 64.0);
        drop(held);
        assert_eq!(peak_mib(&program, &folder.join("src")), None);
    }
}
