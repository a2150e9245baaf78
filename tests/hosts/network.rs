//! Hosts as network namespaces. They need no privilege, and end with the test.

use crate::support::succeed;
use std::io::Read;
use std::process::{Child, Command, Stdio};

/// The process that holds the namespace open, until its stdin closes.
pub struct Host(Child);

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
        unshare.args(["sh", "-c", "echo; exec cat"]).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut holder = unshare.spawn().unwrap();
        let ready = holder.stdout.as_mut().unwrap().read_exact(&mut [0]);
        ready.expect("this test needs user and network namespaces");
        let host = Self(holder);
        host.ip("link set lo up");
        host
    }

    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new("nsenter");
        command.args(["--user", "--net", "--preserve-credentials", "--target"]);
        command.arg(self.0.id().to_string()).arg(program);
        command
    }

    pub fn ip(&self, arguments: &str) {
        succeed(self.command("ip").args(arguments.split(' ')));
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        let _ = self.0.wait();
    }
}
