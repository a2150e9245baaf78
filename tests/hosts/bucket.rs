//! `--sync s3://`, with SeaweedFS in a network namespace that has only loopback.

use crate::network::Host;
use crate::node::Node;
use crate::support::{Running, Workspace, finish, source, wait_until};
use serde_json::Value;
use std::fs::File;
use std::rc::Rc;

const SYNC: &str = "--sync s3://fuzzing/relay";
const KEY_ID: &str = "the-id-of-the-key";
const READER_ID: &str = "the-id-of-the-reader";
const SECRET: &str = "the-secret-of-the-key";

struct Server {
    host: Rc<Host>,
    work: Workspace,
    process: Option<Running>,
}

impl Server {
    fn new() -> Self {
        let mut server = Self { host: Host::new().into(), work: Workspace::empty(), process: None };
        let user = serde_json::json!({
            "name": "tests",
            "credentials": [{"accessKey": KEY_ID, "secretKey": SECRET}],
            "actions": ["Admin", "Read", "Write", "List"],
        });
        let reader = serde_json::json!({
            "name": "reader",
            "credentials": [{"accessKey": READER_ID, "secretKey": SECRET}],
            "actions": ["Read", "List"],
        });
        server
            .work
            .write("users.json", serde_json::json!({"identities": [user, reader]}).to_string());
        server.start();
        server
    }

    fn start(&mut self) {
        let program = source("target/tools/seaweedfs/bin/weed");
        assert!(program.exists(), "this test needs SeaweedFS; run scripts/install-seaweedfs");
        let log = File::create(self.work.path("log")).unwrap();
        let mut weed = self.host.command(program);
        weed.args(
            "server -dir=. -ip=127.0.0.1 -s3 -s3.config=users.json -master.volumeSizeLimitMB=64"
                .split(' '),
        );
        weed.args(["-master.telemetry=false", "-volume.minFreeSpace=1MiB"]);
        self.process = Some(Running::spawn(
            weed.current_dir(self.work.root()).stdout(log.try_clone().unwrap()).stderr(log),
        ));
        wait_until(|| {
            assert!(!self.process.as_mut().unwrap().has_ended(), "{}", self.work.text("log"));
            let mut curl = self.host.command("curl");
            curl.args(
                "-s --noproxy * -X PUT --aws-sigv4 aws:amz:us-east-1:s3 -w %{http_code} -u"
                    .split(' '),
            );
            curl.args([
                &format!("{KEY_ID}:{SECRET}"),
                "-H",
                "x-amz-content-sha256: UNSIGNED-PAYLOAD",
                "http://127.0.0.1:8333/fuzzing",
            ]);
            let status = finish(&mut curl).stdout;
            status.ends_with("200") || status.ends_with("409")
        });
    }

    fn node(&self, lock: u8) -> Node {
        let mut node = Node::on(self.host.clone());
        node.work.build("tests/hosts/relay.c", &format!("-fsanitize=fuzzer -DOWN_LOCK={lock}"));
        node.work.write("given/seed", [b'.'; 24]);
        let variables = [
            ("AWS_ENDPOINT_URL", "http://127.0.0.1:8333"),
            ("AWS_ACCESS_KEY_ID", KEY_ID),
            ("AWS_SECRET_ACCESS_KEY", SECRET),
        ];
        node.variables = variables.map(|(name, value)| (name, value.to_owned())).into();
        node
    }
}

fn status(node: &Node) -> Value {
    let ending = finish(&mut node.command("memrezz", "status --json s3://fuzzing/relay"));
    serde_json::from_str(&ending.expect(0, "").stdout).unwrap()
}

/// As `relay.c` spells it.
fn word(lock: u64) -> [u8; 8] {
    1099511628211u64.wrapping_pow(2).wrapping_mul(lock + 12345).to_le_bytes()
}

fn has_opened(node: &Node, locks: u64) -> bool {
    let words: Vec<_> = (0..locks).flat_map(word).collect();
    let queue = node.work.queue("out/default");
    queue.iter().any(|(_, input)| input.starts_with(&words))
}

#[test]
fn three_hosts_solve_what_none_does_alone_whatever_dies_meanwhile() {
    let mut server = Server::new();
    let nodes = [0, 1, 2].map(|lock| server.node(lock));
    let [first, second, third] = &nodes;
    for node in &nodes {
        finish(&mut node.fuzzer("-s 1 -E 5000")).expect(0, "0 bugs");
    }

    // The second lock is opened while the store is away, by a host that is then killed.
    let options = format!("--resume --until-bug {SYNC}");
    let (runs_first, runs_third) = (first.start(&options), third.start(&options));
    wait_until(|| has_opened(third, 1));
    server.process.take().unwrap().signal("TERM");
    first.await_note("lost s3://fuzzing/relay");
    second.work.write("given/opener", [word(0), [b'.'; 8], [b'.'; 8]].concat());
    let runs_second = second.start(&options);
    second.await_note("cannot reach s3://fuzzing/relay");
    wait_until(|| has_opened(second, 2));
    runs_second.signal("KILL");
    server.start();
    let runs_second = second.start(&options);

    for (run, node) in [runs_third, runs_first, runs_second].into_iter().zip([third, first, second])
    {
        assert_eq!(run.wait().status, Some(1), "{}", node.log());
        assert!(!node.log().contains(SECRET) && !node.log().contains(KEY_ID));
    }
    let fleet = status(first);
    assert_eq!(fleet["instances"].as_array().unwrap().len(), 3, "{fleet}");
    assert_eq!(
        (fleet["bugs"].as_array().unwrap().len(), &fleet["running"]),
        (1, &0.into()),
        "{fleet}"
    );
    finish(&mut first.command("memrezz", "report s3://fuzzing/relay"))
        .expect(0, "wrote report.html, with 1 bug");

    let late = server.node(0);
    finish(&mut late.fuzzer(&options)).expect(1, "from another host");
    let arrived = crate::node::contents(&late.work.path("out/other.hosts/queue"));
    for node in &nodes {
        // An entry that was trimmed after it had been sent has since become shorter.
        let mut own = node
            .work
            .queue("out/default")
            .into_iter()
            .filter(|(name, _)| !name.contains("sync:other"));
        let is_part = |short: &[u8], long: &[u8]| {
            let mut rest = long.iter();
            short.iter().all(|byte| rest.any(|it| it == byte))
        };
        assert_eq!(own.find(|(_, input)| !arrived.iter().any(|it| is_part(input, it))), None);
    }

    let reader = server.node(0);
    finish(reader.fuzzer("-E 1 --sync s3://fuzzing/empty").env("AWS_ACCESS_KEY_ID", READER_ID))
        .expect(0, "lack a right");

    let stranger = server.node(0);
    for (url, variable, value, cause) in [
        ("s3://missing/relay", "UNUSED", "", "the bucket of s3://missing/relay does not exist"),
        (
            "s3://fuzzing/relay",
            "AWS_SECRET_ACCESS_KEY",
            "a-wrong-secret",
            "refuses the credentials",
        ),
        ("s3://fuzzing/relay", "AWS_ACCESS_KEY_ID", "a-wrong-id", "refuses the credentials"),
    ] {
        let ending =
            finish(stranger.fuzzer(&format!("--resume --sync {url}")).env(variable, value));
        assert!(!ending.expect(2, cause).text.contains("a-wrong"), "{}", ending.text);
        assert!(!stranger.work.path("out/other.hosts").exists());
    }
}

#[test]
fn a_url_that_cannot_work_is_refused_before_anything_is_sent() {
    let node = Node::on(Host::new());
    for (url, variables, cause) in [
        ("s3://bucket", &[][..], "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"),
        (
            "s3://bucket",
            &[("AWS_ACCESS_KEY_ID", ""), ("AWS_SECRET_ACCESS_KEY", "")],
            "there are no credentials",
        ),
        ("gs://bucket/path", &[], "set GOOGLE_APPLICATION_CREDENTIALS"),
        ("az://container", &[], "set AZURE_STORAGE_ACCOUNT and AZURE_STORAGE_KEY"),
        (
            "s3://bucket",
            &[("AWS_ACCESS_KEY_ID", "hidden"), ("AWS_ENDPOINT_URL", "http://10.0.0.1")],
            "unencrypted",
        ),
        ("s3://me:hidden@bucket", &[], "put credentials in the provider's variables"),
        ("az://container?sig=hidden", &[], "put credentials in the provider's variables"),
        ("ftp://host/path", &[], "ftp:// is no kind of store"),
        ("s3:/bucket", &[], "such as s3://bucket/path"),
        ("not/mounted", &[], "the folder not/mounted does not exist"),
        ("out", &[], "--sync and -o name one folder"),
    ] {
        let ending = finish(node.fuzzer(&format!("--sync {url}")).envs(variables.iter().copied()));
        assert!(
            !ending.expect(2, cause).text.contains("hidden") && !node.work.path("out").exists(),
            "{url}"
        );
    }
}
