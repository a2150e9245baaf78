//! One campaign on several hosts.

mod network;
#[path = "../support/mod.rs"]
mod support;

use network::Host;
use std::fs::{self, File};
use std::path::Path;
use support::{Running, Workspace, finish, stdout, succeed, wait_until};

const FUZZER: &str = env!("CARGO_BIN_EXE_memrezz-fuzz");
const LISTEN: &str = "--listen 10.0.1.1:7000";
const CONNECT: &str = "--connect 10.0.1.1:7000";

/// A host's folders.
struct Node {
    host: Host,
    /// The campaign writes to `log` in it.
    work: Workspace,
}

impl Node {
    fn on(host: Host) -> Self {
        let work = Workspace::with_source("tests/hosts/passwords.c", "-O0");
        fs::create_dir(work.path("given")).unwrap();
        Self { host, work }
    }

    fn start(&self, options: &str) -> Running {
        let log = File::create(self.work.path("log")).unwrap();
        let mut fuzzer = self.host.command(FUZZER);
        fuzzer.args(options.split(' ')).args("-o out -F given -- ./target".split(' '));
        fuzzer.current_dir(self.work.root()).stdout(log.try_clone().unwrap()).stderr(log);
        Running::spawn(&mut fuzzer)
    }

    fn give(&self, password: &str) {
        self.work.write(&format!("given/{password}"), format!("{password} password"));
    }

    fn log(&self) -> String {
        self.work.text("log")
    }

    #[track_caller]
    fn await_note(&self, note: &str) {
        wait_until(|| self.log().contains(note));
    }

    #[track_caller]
    fn await_queued(&self, password: &str) {
        let input = format!("{password} password").into_bytes();
        wait_until(|| contents(&self.work.path("out/default/queue")).contains(&input));
    }
}

fn contents(folder: &Path) -> Vec<Vec<u8>> {
    let files = fs::read_dir(folder).into_iter().flatten().flatten();
    files.filter_map(|file| fs::read(file.path()).ok()).collect()
}

/// The one that will listen comes first.
fn nodes<const N: usize>() -> [Node; N] {
    let hub = Host::new();
    let others: Vec<_> = (1..N as u8).map(|number| hub.add_neighbour(number)).collect();
    let mut hosts = std::iter::once(hub).chain(others);
    std::array::from_fn(|_| Node::on(hosts.next().unwrap()))
}

#[test]
fn a_node_that_is_lost_and_brought_back_misses_nothing_and_loses_nothing() {
    let [hub, steady, lost] = nodes();
    let (listener, _steady) = (hub.start(&format!("--until-bug {LISTEN}")), steady.start(CONNECT));
    let run = lost.start(CONNECT);
    lost.give("first");
    hub.await_queued("first");
    steady.await_queued("first");

    hub.host.ip("link set cable2 down");
    lost.give("second");
    lost.await_queued("second");
    drop(run);
    steady.give("third");
    hub.await_queued("third");
    hub.host.ip("link set cable2 up");

    let run = lost.start(&format!("-i - --until-bug {CONNECT}"));
    lost.await_queued("third");
    steady.await_queued("second");

    // The finder ends at once, so the crash travels while it ends.
    lost.give("fatal");
    assert_eq!(run.wait().status, Some(1), "{}", lost.log());
    assert_eq!(listener.wait().status, Some(1), "{}", hub.log());
    steady.await_note("bug: ");
    steady.await_note("its campaign has ended");
}

#[test]
fn a_node_waits_for_the_listening_host_and_outlasts_its_death() {
    let [hub, node] = nodes();
    let _node = node.start(CONNECT);
    node.await_note("cannot reach 10.0.1.1:7000");
    node.give("first");
    let run = hub.start(LISTEN);
    hub.await_queued("first");

    drop(run);
    fs::remove_dir_all(hub.work.path("out")).unwrap();
    node.give("second");
    hub.give("third");
    let _hub = hub.start(LISTEN);
    node.await_note("lost 10.0.1.1:7000");
    hub.await_queued("first");
    hub.await_queued("second");
    node.await_queued("third");
}

#[test]
fn only_the_named_address_is_open_and_a_stray_caller_does_no_harm() {
    let [hub, node] = nodes();
    let open_ports = |host: &Host| stdout(&succeed(host.command("ss").arg("-Hltun")));
    let alone = hub.start("-S alone");
    hub.await_note("using the");
    assert_eq!(open_ports(&hub.host), "");
    drop(alone);

    let _hub = hub.start(LISTEN);
    hub.await_note("listening for other hosts on 10.0.1.1:7000");
    let call = "exec 3<>/dev/tcp/10.0.1.1/7000; echo 'GET / HTTP/1.0' >&3; head -c 1 <&3";
    succeed(node.host.command("bash").args(["-c", call]));
    let _node = node.start(CONNECT);
    node.await_note("syncing with 10.0.1.1:7000");
    let ports = open_ports(&hub.host);
    assert!(ports.lines().count() == 1 && ports.contains("10.0.1.1:7000"), "{ports}");
    assert_eq!(open_ports(&node.host), "");
    assert!(!hub.log().contains("panicked"), "{}", hub.log());
}

#[test]
fn large_backlogs_cross_in_both_directions() {
    let [hub, node] = nodes();
    for (side, mark) in [(&hub, 1), (&node, 2)] {
        let queue = side.work.path("out/earlier/queue");
        fs::create_dir_all(&queue).unwrap();
        for number in 0..40 {
            let input = [[mark, number].as_slice(), &vec![0; 1 << 19]].concat();
            fs::write(queue.join(format!("id:{number:06}")), input).unwrap();
        }
    }
    let _runs = [hub.start(LISTEN), node.start(CONNECT)];
    for side in [&hub, &node] {
        let is_large = |file: &fs::DirEntry| file.metadata().unwrap().len() > 1 << 19;
        let received =
            || fs::read_dir(side.work.path("out/other.hosts/queue")).into_iter().flatten();
        wait_until(|| received().flatten().filter(is_large).count() >= 40);
    }
}

#[test]
fn an_address_that_cannot_be_used_is_refused_before_anything_runs() {
    let [node] = nodes();
    for (options, cause) in [
        ("--listen 7000", "such as 10.0.0.1:7000"),
        ("--connect hub", "give a host and a port"),
        ("--listen 127.0.0.1:7000 --connect hub:7000", "cannot be used with"),
        (LISTEN, "cannot listen on 10.0.1.1:7000"),
    ] {
        let mut fuzzer = node.host.command(FUZZER);
        fuzzer.current_dir(node.work.root()).args(options.split(' '));
        finish(fuzzer.args(["-o", "out", "--", "./target"])).expect(2, cause);
        assert!(!node.work.path("out").exists());
    }
}
