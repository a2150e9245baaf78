//! Files as AFL++ ships and names them.

use crate::support::finish;
use crate::targets::target;

const DICTIONARIES: &str = "/usr/share/doc/afl++-doc/afl/dictionaries";

#[test]
fn every_dictionary_of_afl_loads() {
    let work = target("word", "", "aaa");
    work.shell(&format!("cp -r {DICTIONARIES} all; gunzip all/*.gz")).expect(0, "");
    let files = std::fs::read_dir(work.path("all")).unwrap().map(|it| it.unwrap().path());
    let files: Vec<_> = files.filter(|it| it.extension().is_some_and(|it| it == "dict")).collect();
    assert!(files.len() > 50);
    let mut fuzzer = work.fuzzer("-i in -o out -E 1");
    files.iter().for_each(|file| _ = fuzzer.arg("-x").arg(file));
    finish(fuzzer.args(["--", "./target"])).expect(0, "atom.dict, line");
}

#[test]
fn a_queue_that_is_named_by_hashes_is_imported() {
    let work = target("word", "", "aaa");
    work.write("out/afl/queue/5b1e8c0e2b2d3f7a9c4d6e8f0a1b2c3d4e5f6a7b", "bux");
    work.fuzz("-o out -s 1 -S ours -i in -E 200 -- ./target");
    let queue = work.queue("out/ours");
    assert!(
        queue.iter().any(|(name, input)| name.contains("sync:afl") && input.starts_with(b"bu"))
    );
}
