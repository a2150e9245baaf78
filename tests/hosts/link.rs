//! `--listen` and `--connect`.

use crate::network::Host;
use crate::node::{KEY, Node, contents};
use crate::support::{Running, finish, stdout, succeed, wait_until};
use std::fs;
use std::os::unix::fs::PermissionsExt;

const LISTEN: &str = "--listen 10.0.1.1:7000";
const CONNECT: &str = "--connect 10.0.1.1:7000";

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
    steady.await_note("lost 10.0.1.1:7000");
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
    node.await_note("lost 10.0.1.1:7000");
    fs::remove_dir_all(hub.work.path("out")).unwrap();
    node.give("second");
    hub.give("third");
    let _hub = hub.start(LISTEN);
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
    for bytes in
        ["GET / HTTP/1.0\\n", r"\xff\xff\xff\xffhello", r"MemRezz1\xff\xff", r"MemRezz1\0\0"]
    {
        let call = format!("exec 3<>/dev/tcp/10.0.1.1/7000; printf '{bytes}' >&3; head -c 1 <&3");
        succeed(node.host.command("bash").args(["-c", &call]));
    }
    let silent = "for _ in {1..200}; do exec {fd}<>/dev/tcp/10.0.1.1/7000; done; read -t 600 -u $fd; exec sleep 600";
    let _silent = Running::start(node.host.command("bash").args(["-c", silent]));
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
        finish(&mut node.fuzzer(options)).expect(2, cause);
        assert!(!node.work.path("out").exists());
    }
}

#[test]
fn only_a_host_with_the_key_and_the_same_program_gets_anything() {
    let [mut hub, mut node] = nodes();
    (hub.variables, node.variables) = (Vec::new(), Vec::new());
    hub.give("first");
    let _hub = hub.start(LISTEN);
    hub.await_queued("first");
    let key = hub.work.text("out/sync.key");
    assert_eq!(
        hub.work.path("out/sync.key").metadata().unwrap().permissions().mode() & 0o777,
        0o600
    );
    assert!(hub.log().contains("out/sync.key") && !hub.log().contains(key.trim()));

    finish(&mut node.fuzzer(CONNECT))
        .expect(2, "needs the listening host's key in MEMREZZ_SYNC_KEY");
    finish(node.fuzzer(&format!("--resume {CONNECT}")).env(KEY, "not the key of that host"))
        .expect(2, "refuses the key");
    hub.await_note("refused 10.0.1.2, which has another key");

    node.variables.push((KEY, format!("\u{feff}{}\r\n", key.trim())));
    node.work.build("tests/daily/fixtures/two_bugs.c", "-fsanitize=fuzzer");
    finish(&mut node.fuzzer(&format!("--resume {CONNECT}")))
        .expect(2, "another program, `target` from passwords.c");
    assert!(contents(&node.work.path("out/other.hosts/queue")).is_empty());

    node.work.build("tests/hosts/passwords.c", "-O2");
    let _node = node.start(&format!("--resume {CONNECT}"));
    node.await_queued("first");
}
