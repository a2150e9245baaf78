//! `--socket`.

use crate::support::Workspace;

const WAYS: [&str; 14] = [
    "doze tcp",
    "console tcp",
    "block tcp",
    "poll tcp",
    "spin tcp",
    "select unix",
    "epoll tcp",
    "stdio tcp",
    "thread tcp",
    "fork tcp",
    "confined tcp",
    "block udp",
    "poll udp",
    "select udp",
];

fn server() -> Workspace {
    let work = Workspace::with("server", "-pthread");
    work.write("sound", "SET 1234567");
    work
}

#[test]
fn every_way_to_wait_gets_the_whole_input_and_then_ends() {
    let work = server();
    for way in WAYS {
        let padding = if way.ends_with("udp") { 60_000 } else { 1_000_000 };
        work.write("long", "a".repeat(padding) + "SET 12345678");
        work.memrezz(&format!("replay --socket sound -- ./target {way}")).expect(0, "1 passed");
        work.memrezz(&format!("replay --socket long -- ./target {way}")).expect(1, "in set_value");
    }
    assert!(!work.path("server.socket").exists());
}

#[test]
fn snapshots_and_forks_agree_on_a_server() {
    let work = server();
    [("a", "PING"), ("b", "SET 1"), ("c", "SET 123456789"), ("d", "")]
        .iter()
        .for_each(|(name, text)| work.write(&format!("corpus/{name}"), text));
    for way in ["block tcp", "epoll tcp", "select udp", "poll unix"] {
        work.memrezz(&format!("compare-executors --socket corpus -- ./target {way}"))
            .expect(0, "4 agree")
            .and("; 0 runs escaped");
    }
}

#[test]
fn a_bug_is_found_minimised_and_replayed() {
    let work = server();
    work.fuzz("--socket -i sound -o out --until-bug -- ./target poll tcp")
        .expect(1, "runs start at the first touch of the input");
    let bug = work.only_bug("out");
    assert_eq!(work.read(&format!("{bug}/input")).len(), "SET 12345678".len());
    work.shell(&format!("{bug}/replay.sh")).expect(1, "in set_value");
}

#[test]
fn each_run_gets_the_epoll_set_that_start_up_made() {
    let work = server();
    work.fuzz("--socket -i sound -o out --until-bug -- ./target epoll tcp")
        .expect(1, "runs start at the first touch of the input");
    assert_eq!(work.stat("out/default", "executor"), "snapshot");
}

#[test]
fn what_could_open_a_port_or_would_test_nothing_is_refused() {
    let work = server();
    work.fuzz("--socket -o out -- /bin/true").expect(2, "could open real ports");
    work.fuzz("--socket -o out -- ./target @@").expect(2, "leave out @@");
    work.fuzz("--socket -Q -o out -- ./target").expect(2, "does not work with -Q");
    work.memrezz("coverage --socket -o lines -i sound -- ./target poll tcp")
        .expect(2, "its lines cannot be counted");
    work.fuzz("--socket -w ./target -o out -- ./target").expect(2, "cannot be used with");
    work.build("tests/campaign/fixtures/start_up.c", "");
    work.fuzz("--socket -o out -- ./target none").expect(2, "never waits for a client");
    work.build("tests/campaign/fixtures/parser.c", "-fsanitize=fuzzer -DHARNESS");
    work.fuzz("--socket -o out -- ./target").expect(2, "leave out --socket");
}
