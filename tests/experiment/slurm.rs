//! Debian's Slurm, as a cluster of one node that listens on loopback and belongs to one test.

use crate::support::{output, stderr, stdout, succeed};
use crate::workspace::{MEMREZZ, OPENING, Workspace, assert_ends};
use std::fs;
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use tempfile::TempDir;

struct Cluster {
    daemons: Vec<Child>,
    folder: TempDir,
}

impl Cluster {
    fn start() -> Self {
        let mut cluster = Self { daemons: Vec::new(), folder: TempDir::new().unwrap() };
        let root = cluster.folder.path().display().to_string();
        let user = stdout(&succeed(Command::new("id").arg("-un")));
        let free = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let [control, node] = free.map(|listener| listener.local_addr().unwrap().port());
        // Three trials then take two arrays.
        let configuration = format!(
            "ClusterName=test\nSlurmctldHost=localhost(127.0.0.1)\nSlurmUser={user}SlurmdUser={user}\
             SlurmctldPort={control}\nSlurmdPort={node}\nMaxArraySize=2\n\
             CommunicationParameters=NoInAddrAny,NoCtldInAddrAny\n\
             AuthInfo=socket={root}/munge\nStateSaveLocation={root}\nSlurmdSpoolDir={root}/spool\n\
             SlurmctldPidFile={root}/control.pid\nSlurmdPidFile={root}/node.pid\n\
             ProctrackType=proctrack/linuxproc\nTaskPlugin=task/none\nMpiDefault=none\n\
             SelectType=select/cons_tres\nSelectTypeParameters=CR_CPU\n\
             SchedulerParameters=batch_sched_delay=0,sched_interval=1\n\
             SlurmdParameters=config_overrides\nNodeName=node NodeHostname=localhost NodeAddr=127.0.0.1 CPUs=2\n\
             PartitionName=all Nodes=node Default=YES\n"
        );
        fs::write(cluster.configuration(), configuration).unwrap();
        let key = cluster.folder.path().join("key");
        fs::write(&key, root.repeat(8)).unwrap();
        fs::set_permissions(&key, fs::Permissions::from_mode(0o600)).unwrap();

        let munge = ["socket=munge", "key-file=key", "pid-file=munge.pid", "seed-file=seed"]
            .map(|option| format!("--{}", option.replace('=', &format!("={root}/"))));
        cluster.spawn("munged", &format!("--foreground --force {}", munge.join(" ")));
        cluster.wait_until(|| cluster.folder.path().join("munge").exists());
        cluster.spawn("slurmctld", "-D");
        cluster.spawn("slurmd", "-D -N node");
        cluster.wait_until(|| cluster.ask("sinfo", "--noheader --format=%T") == "idle\n");
        cluster
    }

    fn configuration(&self) -> PathBuf {
        self.folder.path().join("slurm.conf")
    }

    fn spawn(&mut self, daemon: &str, arguments: &str) {
        let log =
            fs::File::options().create(true).append(true).open(self.folder.path().join("log"));
        let mut command = Command::new(format!("/usr/sbin/{daemon}"));
        command.args(arguments.split(' ')).env("SLURM_CONF", self.configuration());
        self.daemons.push(command.stdout(Stdio::null()).stderr(log.unwrap()).spawn().unwrap());
    }

    fn ask(&self, program: &str, arguments: &str) -> String {
        let mut command = Command::new(program);
        stdout(&output(command.args(arguments.split(' ')).env("SLURM_CONF", self.configuration())))
    }

    #[track_caller]
    fn wait_until(&self, condition: impl Fn() -> bool) {
        let started = Instant::now();
        while !condition() {
            let log = fs::read_to_string(self.folder.path().join("log")).unwrap();
            assert!(started.elapsed().as_secs() < 120, "it never happened:\n{log}");
            std::thread::sleep(Duration::from_millis(200));
        }
    }

    fn run(&self, workspace: &Workspace, options: &str) -> Command {
        let mut command = workspace.command(format!("run test.toml --slurm {options}").trim_end());
        command.env("SLURM_CONF", self.configuration());
        command
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        for daemon in self.daemons.iter_mut().rev() {
            // Unlike a kill, this lets a daemon end its own helpers.
            output(Command::new("sh").args(["-c", &format!("kill {}", daemon.id())]));
            let _ = daemon.wait();
        }
    }
}

#[test]
fn trials_run_once_each_as_job_arrays_whatever_interrupts_them() {
    let cluster = Cluster::start();
    let workspace = Workspace::new(&[OPENING, "trials = 3\nseconds = 60\nruns = 500\n", MEMREZZ]);
    let refused = output(&mut cluster.run(&workspace, "--sbatch=--partition=none"));
    assert_ends(&refused, 2, "invalid partition");

    let jobs = || cluster.ask("squeue", "--noheader --array --format=%i");
    let submit_held = || {
        let mut command = cluster.run(&workspace, "--sbatch=--hold");
        let follower = command.stderr(Stdio::piped()).spawn().unwrap();
        cluster.wait_until(|| jobs().lines().count() == 3);
        follower
    };
    let follower = submit_held();
    cluster.ask("scancel", "--me");
    assert_ends(&follower.wait_with_output().unwrap(), 2, "3 trials did not end");

    let mut follower = submit_held();
    follower.kill().and_then(|()| follower.wait()).unwrap();
    let held = jobs().trim().replace('\n', ",");
    cluster.ask("scontrol", &format!("release {held}"));
    let resumed = succeed(&mut cluster.run(&workspace, ""));
    assert!(!stderr(&resumed).contains("submitted"), "{}", stderr(&resumed));

    let trials = workspace.report();
    let ends: Vec<_> = trials.iter().map(|trial| [&trial["trial"], &trial["status"]]).collect();
    assert_eq!(ends, [["1", "finished"], ["2", "finished"], ["3", "finished"]]);
    assert_ends(&output(&mut cluster.run(&workspace, "")), 0, "0 trials to run");

    // A task that refuses to run must not hide the finished trials from the report.
    let jobs = fs::read_dir(workspace.path("cache/trials/test/_slurm")).unwrap();
    let job = jobs.flatten().next().unwrap().file_name().into_string().unwrap();
    workspace.write("demo/seeds/another", "c=d");
    let task = format!("task cache/trials/test/_slurm/{job} 0 0");
    assert_ends(&output(&mut workspace.command(&task)), 2, "has changed since");
    assert_eq!(workspace.report(), trials);
}

#[test]
fn without_slurm_nothing_is_built() {
    let workspace = Workspace::new(&[OPENING, "trials = 1\nseconds = 2\n", MEMREZZ]);
    let ending = output(workspace.command("run test.toml --slurm").env("PATH", ""));
    assert_ends(&ending, 2, "a host that can submit to Slurm");
    assert!(!workspace.path("cache/builds").exists());
}
