//! Asks git which lines have changed.

use anyhow::{Context, Result, ensure};
use std::collections::HashSet;
use std::ffi::OsStr;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};

/// They hold whatever the user's configuration says. Each file is listed once, and has one patch.
const DIFF: &str = "-c diff.autoRefreshIndex=true diff --no-ext-diff --no-textconv --no-color \
                    --text --no-relative --ignore-submodules --find-renames --diff-filter=AMRC";

pub struct Diff {
    /// Of the checkout.
    pub root: PathBuf,
    pub files: Vec<ChangedFile>,
    /// All that git tracks, by their whole paths.
    pub tracked: HashSet<PathBuf>,
}

pub struct ChangedFile {
    /// From the root.
    pub path: PathBuf,
    /// The lines as they are now. Where some were only deleted, it is empty and at the next line.
    pub hunks: Vec<Range<u32>>,
}

impl Diff {
    /// Of the current folder's checkout, with what has not been committed.
    pub fn since(revision: &str) -> Result<Self> {
        let root = line_from(&["rev-parse", "--show-toplevel"])?;
        let commit = format!("{revision}^{{commit}}");
        let commit = line_from(&["rev-parse", "--verify", "--quiet", "--end-of-options", &commit])
            .ok()
            .with_context(|| format!("git knows no commit `{revision}`; check it, or fetch it"))?;
        // What a branch has gained since the fork is no change of ours. A shallow clone may have no fork.
        let fork = line_from(&["merge-base", &commit.to_string_lossy(), "HEAD"]).unwrap_or(commit);
        let diff = |flags: &str| {
            let line = format!("{DIFF} {flags} {} --", fork.display());
            git(&line.split(' ').collect::<Vec<_>>())
        };
        let names = diff("--name-only -z")?;
        let paths: Vec<_> = names.split(|&byte| byte == 0).filter(|it| !it.is_empty()).collect();
        let patches = hunks(&String::from_utf8_lossy(&diff("-U0 --inter-hunk-context=0")?));
        ensure!(paths.len() == patches.len(), "the checkout changed while git compared it");
        let file = |(path, hunks)| ChangedFile { path: OsStr::from_bytes(path).into(), hunks };
        let tracked = git(&["ls-files", "-z", "--full-name", ":/"])?;
        let tracked =
            tracked.split(|&byte| byte == 0).map(|it| root.join(OsStr::from_bytes(it))).collect();
        Ok(Self { root, tracked, files: paths.into_iter().zip(patches).map(file).collect() })
    }
}

fn line_from(arguments: &[&str]) -> Result<PathBuf> {
    let output = git(arguments)?;
    Ok(OsStr::from_bytes(output.strip_suffix(b"\n").unwrap_or(&output)).into())
}

fn git(arguments: &[&str]) -> Result<Vec<u8>> {
    let output = Command::new("git")
        .args(arguments)
        .env_remove("GIT_DIFF_OPTS")
        .stdin(Stdio::null())
        .output()
        .context("cannot run git; install it")?;
    ensure!(
        output.status.success(),
        "git says: {}",
        String::from_utf8_lossy(&output.stderr).trim()
    );
    Ok(output.stdout)
}

/// For each file of a patch.
fn hunks(patch: &str) -> Vec<Vec<Range<u32>>> {
    let of_file = |text: &str| text.lines().filter_map(new_lines).collect();
    format!("\n{patch}").split("\ndiff --git ").skip(1).map(of_file).collect()
}

/// From a line such as `@@ -7,2 +7,3 @@`.
fn new_lines(header: &str) -> Option<Range<u32>> {
    let new = header.strip_prefix("@@ -")?.split(' ').nth(1)?;
    let (first, count) = new.split_once(',').unwrap_or((new, "1"));
    let (first, count): (u32, u32) = (first.parse().ok()?, count.parse().ok()?);
    let first = first + u32::from(count == 0);
    Some(first..first + count)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_headers_count_whatever_the_lines_hold() {
        let patch = "diff --git a/a b/a\n--- a/a\n+++ b/a\n@@ -1 +1 @@ f()\n-@@ -5 +5 @@\n+diff --git x\n\
                     @@ -9,2 +8,0 @@\n-a\n-b\ndiff --git a/b b/c\nrename from b\n\
                     diff --git a/d b/d\n@@ -0,0 +1,2 @@\n+a\n+b\n@@ -7 +9 @@\n";
        assert_eq!(hunks(patch), [vec![1..2, 9..9], vec![], vec![1..3, 9..10]]);
    }
}
