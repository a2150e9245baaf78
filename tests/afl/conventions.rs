//! Files as AFL++ ships and names them.

use crate::workspace::{Workspace, expect};
use std::process::Command;

const DICTIONARIES: &str = "/usr/share/doc/afl++-doc/afl/dictionaries";

#[test]
fn every_dictionary_of_afl_loads() {
    let workspace = Workspace::with("word", "", "aaa");
    let unpack = format!("cp -r {DICTIONARIES} all && gunzip all/*.gz");
    expect(0, Command::new("sh").args(["-c", &unpack]).current_dir(workspace.path("")));
    let files = std::fs::read_dir(workspace.path("all")).unwrap().map(|it| it.unwrap().path());
    let files: Vec<_> = files.filter(|it| it.extension().is_some_and(|it| it == "dict")).collect();
    assert!(files.len() > 50);
    let mut fuzzer = workspace.memrezz_fuzz("-i in -E 1");
    files.iter().for_each(|file| _ = fuzzer.arg("-x").arg(file));
    let printed = expect(0, fuzzer.args(["--", "./target"]));
    assert!(printed.contains("atom.dict, line"), "{printed}");
}

#[test]
fn a_queue_that_is_named_by_hashes_is_imported() {
    let workspace = Workspace::with("word", "", "aaa");
    workspace.write("out/afl/queue/5b1e8c0e2b2d3f7a9c4d6e8f0a1b2c3d4e5f6a7b", "bux");
    crate::support::output(&mut workspace.memrezz_fuzz("-S ours -i in -E 200 -- ./target"));
    let queue = workspace.inputs("ours/queue");
    assert!(
        queue.iter().any(|(name, input)| name.contains("sync:afl") && input.starts_with(b"bu"))
    );
}
