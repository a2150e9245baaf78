//! The Debian packages that recipes and toolchains need.

use anyhow::{Result, ensure};
use std::process::Command;

/// Fails early, with the command to run, rather than deep inside a build.
/// Without `dpkg-query` this is not Debian, and the build has to speak for itself.
pub fn require(packages: &[String]) -> Result<()> {
    let lacks = |package: &&String| {
        let mut query = Command::new("dpkg-query");
        query.args(["--show", "--showformat=${db:Status-Status}\n", package]);
        query.output().is_ok_and(|output| {
            !String::from_utf8_lossy(&output.stdout).lines().any(|line| line == "installed")
        })
    };
    let missing: Vec<_> = packages.iter().filter(lacks).map(String::as_str).collect();
    ensure!(missing.is_empty(), "packages are missing; run: apt-get install {}", missing.join(" "));
    Ok(())
}
