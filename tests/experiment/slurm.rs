//! Debian's Slurm, as a cluster of one node that listens on loopback and belongs to one test.

use crate::demo::{MEMREZZ, OPENING, demo};
use crate::support::{Running, Workspace, finish, stderr, stdout, succeed, wait_until};
use std::fs;
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};

struct Cluster {
    daemons: Vec<Running>,
    /// The daemons write to `log` in it.
    folder: Workspace,
}

impl Cluster {
    fn start() -> Self {
        let mut cluster = Self { daemons: Vec::new(), folder: Workspace::empty() };
        let root = cluster.folder.root().display().to_string();
        let user = stdout(&succeed(Command::new("id").arg("-un")));
        let free = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let [control, node] = free.map(|listener| listener.local_addr().unwrap().port());
        // Three trials then take two arrays.
        let configuration = format!(
            "ClusterName=test\nSlurmctldHost=localhost(127.0.0.1)\nSlurmUser={user}SlurmdUser={user}\
             SlurmctldPort={control}\nSlurmdPort={node}\nMaxArraySize=3\n\
             CommunicationParameters=NoInAddrAny,NoCtldInAddrAny\n\
             AuthInfo=socket={root}/munge\nStateSaveLocation={root}\nSlurmdSpoolDir={root}/spool\n\
             SlurmctldPidFile={root}/control.pid\nSlurmdPidFile={root}/node.pid\n\
             ProctrackType=proctrack/linuxproc\nTaskPlugin=task/none\nMpiDefault=none\n\
             SelectType=select/cons_tres\nSelectTypeParameters=CR_CPU\n\
             SchedulerParameters=batch_sched_delay=0,sched_interval=1,max_array_tasks=2\n\
             SlurmdParameters=config_overrides\nNodeName=node NodeHostname=localhost NodeAddr=127.0.0.1 CPUs=2\n\
             PartitionName=all Nodes=node Default=YES\n"
        );
        fs::write(cluster.configuration(), configuration).unwrap();
        let key = cluster.folder.path("key");
        fs::write(&key, root.repeat(8)).unwrap();
        fs::set_permissions(&key, fs::Permissions::from_mode(0o600)).unwrap();

        let munge = ["socket=munge", "key-file=key", "pid-file=munge.pid", "seed-file=seed"]
            .map(|option| format!("--{}", option.replace('=', &format!("={root}/"))));
        cluster.spawn("munged", &format!("--foreground --force {}", munge.join(" ")));
        wait_until(|| cluster.folder.path("munge").exists());
        cluster.spawn("slurmctld", "-D");
        cluster.spawn("slurmd", "-D -N node");
        wait_until(|| cluster.ask("sinfo", "--noheader --format=%T") == "idle\n");
        cluster
    }

    fn configuration(&self) -> PathBuf {
        self.folder.path("slurm.conf")
    }

    fn spawn(&mut self, daemon: &str, arguments: &str) {
        let log = fs::File::options().create(true).append(true).open(self.folder.path("log"));
        let mut command = Command::new(format!("/usr/sbin/{daemon}"));
        command.args(arguments.split(' ')).env("SLURM_CONF", self.configuration());
        self.daemons.push(Running::spawn(command.stdout(Stdio::null()).stderr(log.unwrap())));
    }

    fn ask(&self, program: &str, arguments: &str) -> String {
        let mut command = Command::new(program);
        finish(command.args(arguments.split(' ')).env("SLURM_CONF", self.configuration())).stdout
    }

    fn run(&self, work: &Workspace, options: &str) -> Command {
        let mut command = work.experiment(&format!("run test.toml --slurm {options}"));
        command.env("SLURM_CONF", self.configuration());
        command
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        while let Some(daemon) = self.daemons.pop() {
            // Unlike a kill, this lets a daemon end its own helpers.
            daemon.signal("TERM");
        }
    }
}

#[test]
fn trials_run_once_each_as_job_arrays_whatever_interrupts_them() {
    let cluster = Cluster::start();
    let work = demo(&[OPENING, "trials = 3\nseconds = 60\nruns = 500\n", MEMREZZ]);
    let refused = finish(&mut cluster.run(&work, "--sbatch=--partition=none"));
    refused.expect(2, "invalid partition");

    let jobs = || cluster.ask("squeue", "--noheader --array --format=%i");
    let submit_held = || {
        let follower = Running::start(&mut cluster.run(&work, "--sbatch=--hold"));
        wait_until(|| jobs().lines().count() == 3);
        follower
    };
    let follower = submit_held();
    cluster.ask("scancel", "--me");
    follower.wait().expect(2, "3 trials did not end");

    // As if it had been killed between two arrays, by a user whose own defaults hide the first.
    submit_held().signal("KILL");
    let last = jobs().lines().filter_map(|it| it.split('_').next()).max().unwrap().to_owned();
    cluster.ask("scancel", &last);
    let follower =
        Running::start(cluster.run(&work, "--sbatch=--hold").env("SQUEUE_PARTITION", "none"));
    wait_until(|| jobs().lines().count() == 3);
    follower.signal("KILL").and("under way already");
    assert_eq!(jobs().lines().count(), 3);
    let held = jobs().trim().replace('\n', ",");
    cluster.ask("scontrol", &format!("release {held}"));
    let resumed = succeed(&mut cluster.run(&work, ""));
    assert!(!stderr(&resumed).contains("submitted"), "{}", stderr(&resumed));

    let trials = work.report();
    let ends: Vec<_> = trials.iter().map(|trial| [&trial["trial"], &trial["status"]]).collect();
    assert_eq!(ends, [["1", "finished"], ["2", "finished"], ["3", "finished"]]);
    finish(&mut cluster.run(&work, "")).expect(0, "0 trials to run");

    // A task that refuses to run must not hide the finished trials from the report.
    let jobs = fs::read_dir(work.path("cache/trials/test/_slurm")).unwrap();
    let job = jobs.flatten().next().unwrap().file_name().into_string().unwrap();
    work.write("demo/seeds/another", "c=d");
    let task = format!("task cache/trials/test/_slurm/{job} 0");
    finish(&mut work.experiment(&task)).expect(2, "has changed since");
    assert_eq!(work.report(), trials);
}

#[test]
fn without_slurm_nothing_is_built() {
    let work = demo(&[OPENING, "trials = 1\nseconds = 2\n", MEMREZZ]);
    let ending = finish(work.experiment("run test.toml --slurm").env("PATH", ""));
    ending.expect(2, "a host that can submit to Slurm");
    assert!(!work.path("cache/builds").exists());
}
