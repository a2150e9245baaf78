//! Campaigns that cannot see each other's processes or files.

use crate::support::{Running, Workspace, wait_until};

#[test]
fn containers_on_one_host_bind_different_cores() {
    let work = Workspace::with("parser", "");
    let fuzzer = env!("CARGO_BIN_EXE_memrezz-fuzz");
    work.write("inside", format!("mount -t sysfs none /sys; exec {fuzzer} -o $1 -- ./target"));
    let start = |output: &str| {
        let namespaces = "--map-root-user --pid --net --mount-proc --kill-child";
        Running::start(&mut work.command("unshare", &format!("{namespaces} sh -e inside {output}")))
    };
    let _running = ["one", "two"].map(start);
    let cores = || ["one/default", "two/default"].map(|it| work.stat(it, "cpu_affinity"));
    wait_until(|| !cores().contains(&String::new()));
    let [one, two] = cores();
    let has_one_core = std::thread::available_parallelism().unwrap().get() == 1;
    assert!(one != two || one == "-1" || has_one_core, "both are on core {one}");
}
