//! Hosts as network namespaces. They need no privilege, and end with the test.

use crate::support::{Running, succeed, wait_until};
use std::ffi::OsStr;
use std::fs;
use std::process::{Command, Stdio};

/// The process that holds the namespace open, until its stdin closes.
pub struct Host(Running);

impl Host {
    pub fn new() -> Self {
        Self::hold(Command::new("unshare").args(["--user", "--map-root-user", "--net"]))
    }

    /// A host on a cable of its own, `cableN`: this end is 10.0.N.1, and the other 10.0.N.2.
    pub fn add_neighbour(&self, number: u8) -> Self {
        let neighbour = Self::hold(self.command("unshare").arg("--net"));
        let (cable, id) = (format!("cable{number}"), neighbour.0.id());
        self.ip(&format!("link add {cable} type veth peer name {cable} netns {id}"));
        for (host, end) in [(self, 1), (&neighbour, 2)] {
            host.ip(&format!("address add 10.0.{number}.{end}/24 dev {cable}"));
            host.ip(&format!("link set {cable} up"));
        }
        neighbour.ip(&format!("route add default via 10.0.{number}.1"));
        neighbour
    }

    fn hold(unshare: &mut Command) -> Self {
        let mut holder = Running::spawn(unshare.arg("cat").stdin(Stdio::piped()));
        let name = format!("/proc/{}/comm", holder.id());
        wait_until(|| {
            assert!(!holder.has_ended(), "this test needs user and network namespaces");
            fs::read_to_string(&name).unwrap() == "cat\n"
        });
        let host = Self(holder);
        host.ip("link set lo up");
        host
    }

    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new("nsenter");
        command.args(["--user", "--net", "--preserve-credentials", "--target"]);
        command.arg(self.0.id().to_string()).arg(program);
        command
    }

    pub fn ip(&self, arguments: &str) {
        succeed(self.command("ip").args(arguments.split(' ')));
    }
}
