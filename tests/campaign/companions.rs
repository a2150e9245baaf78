//! `-w`: builds with MSan, UBSan or ASan beside the target.

use crate::support::{SEEDED, UNTIL_BUG, Workspace, finish, llvm_tool, source, wait_until};

const SOURCE: &str = "tests/campaign/fixtures/subtle.c";
const HARNESS: &str = "-DHARNESS -fsanitize=fuzzer";
const UNINITIALISED: &str = "use-of-uninitialized-value";
const LOOK_UP_BUG: &[u8] = b"lookup\xF0 and more";

impl Workspace {
    /// As the manual says.
    fn clang(&self, name: &str, file: &str, flags: &str) {
        let line = format!("-g -O1 -fno-optimize-sibling-calls -w -o {name} {flags}");
        finish(self.command(llvm_tool("clang"), &line).arg(source(file))).expect(0, "");
    }

    fn afl_clang(&self, name: &str, variable: &str, flags: &str) {
        let mut compiler = self.command("afl-clang-fast", &format!("-g -w -o {name} {flags}"));
        finish(compiler.env(variable, "1").arg(source(SOURCE))).expect(0, "");
    }

    /// Without their hashes.
    fn bugs(&self, output: &str) -> Vec<String> {
        let names = self.names(&format!("{output}/bugs"));
        names.iter().map(|name| name.rsplit_once('-').unwrap().0.to_owned()).collect()
    }

    /// Fuzzes until there is a bug whose name starts with each of `wanted`. Companions get a share
    /// of the time, so no count of runs says when that is.
    fn fuzz_for(&self, wanted: &[&str], output: &str, args: &str) {
        let campaign = self.start(&format!("-o {output} {SEEDED} --companion-share 50 {args}"));
        let has = |wanted: &&str| self.bugs(output).iter().any(|bug| bug.starts_with(wanted));
        wait_until(|| wanted.iter().all(has));
        campaign.signal("INT").expect(1, "bugs");
    }

    /// Returns what the script of the bug whose name starts with `start` prints.
    fn replay(&self, output: &str, start: &str) -> String {
        let names = self.names(&format!("{output}/bugs"));
        let id = names.iter().find(|name| name.starts_with(start)).unwrap();
        let script = self.path(&format!("{output}/bugs/{id}/replay.sh"));
        let ending = finish(self.command(script, "").current_dir("/"));
        assert_ne!(ending.status, Some(0), "{}", ending.text);
        ending.text
    }
}

#[test]
fn an_uninitialised_read_is_reported_and_replays_however_the_input_arrives() {
    let work = Workspace::with("subtle", "");
    work.clang("msan", SOURCE, "-fsanitize=memory -fsanitize-memory-track-origins");
    work.write("seed", LOOK_UP_BUG);
    let deliveries = ["-- ./target @@", "-- ./target", "-f in.dat -- ./target in.dat"];
    for (index, delivery) in deliveries.into_iter().enumerate() {
        let output = format!("out{index}");
        work.fuzz(&format!("-i seed -o {output} -s 1 -E 1 -w msan {delivery}"))
            .expect(1, "bug: use-of-uninitialized-value in look_up at subtle.c:")
            .and("(MSan, fork)");
        let id = &work.names(&format!("{output}/bugs"))[0];
        assert_eq!(work.read(&format!("{output}/bugs/{id}/input")), b"lookup\xF00");
        assert!(work.replay(&output, id).contains("created by a heap allocation"));
    }
    work.memrezz("report out0 --sarif bugs.sarif").expect(0, "");
    assert!(work.text("bugs.sarif").contains("cwe-457"));
}

#[test]
fn on_one_core_a_companions_bug_is_still_minimised_in_the_end() {
    let work = Workspace::with("subtle", "");
    work.clang("msan", SOURCE, "-fsanitize=memory");
    work.write("seed", LOOK_UP_BUG);
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let cores = status.split_once("Cpus_allowed_list:").unwrap().1.trim_start();
    let mut pinned = work.command("taskset", "-c");
    pinned
        .arg(cores.split(['-', ',', '\n']).next().unwrap())
        .arg(env!("CARGO_BIN_EXE_memrezz-fuzz"));
    finish(pinned.args("-i seed -o out -s 1 -E 1 -w msan -- ./target".split(' ')))
        .expect(1, "1 bug\n");
    assert_eq!(work.read(&format!("out/bugs/{}/input", work.names("out/bugs")[0])).len(), 8);
}

#[test]
fn a_read_that_takes_no_new_edge_is_found() {
    let work = Workspace::with("subtle", "");
    work.clang("msan", SOURCE, "-fsanitize=memory");
    // These take every edge on the way to both bugs.
    for (index, seed) in ["lookup00", "pairedS0", "paired0U"].into_iter().enumerate() {
        work.write(&format!("seeds/{index}"), seed);
    }
    let wanted = [format!("{UNINITIALISED}-combine"), format!("{UNINITIALISED}-look_up")];
    work.fuzz_for(&[&wanted[0], &wanted[1]], "out", "-i seeds --strategy e -w msan -- ./target");
    assert!(work.count("out/default", "companion_patterns") > 0);
    work.memrezz("status out").expect(0, "checked in");
}

#[test]
fn harnesses_in_c_and_cxx_run_persistently_and_stop_a_campaign_at_their_bug() {
    let work = Workspace::with("subtle", HARNESS);
    work.clang("ubsan", SOURCE, "-DHARNESS -fsanitize=undefined,fuzzer");
    work.write("seed", b"summed\xFF0");
    work.fuzz(&format!("-i seed -o c {UNTIL_BUG} -w ubsan -- ./target"))
        .expect(1, "(UBSan, persistent)");
    assert!(work.replay("c", "signed-integer-overflow-add").contains("cannot be represented"));

    let file = "tests/campaign/fixtures/strings.cpp";
    work.build(file, "--driver-mode=g++ -fsanitize=fuzzer");
    work.clang("msan", file, "--driver-mode=g++ -fsanitize=memory,fuzzer");
    work.fuzz(&format!("-o cxx {UNTIL_BUG} --deep-checks none -w msan -- ./target"))
        .expect(1, "WARNING: MemorySanitizer: use-of-uninitialized-value")
        .and("(MSan, persistent)")
        .and("libstdc++.so");
    let original = work.read(&format!("cxx/bugs/{}/original", work.names("cxx/bugs")[0]));
    assert!(original.starts_with(b"skip"));
}

#[test]
fn what_the_target_finds_too_is_one_bug_and_is_the_targets() {
    let work = Workspace::with("subtle", "");
    work.clang("ubsan", SOURCE, "-fsanitize=undefined");
    work.clang("asan", SOURCE, "-fsanitize=address");
    work.write("inside", b"stored\x050");
    work.fuzz("-i inside -o out -s 1 -E 1 -w ubsan -w asan -- ./target").expect(1, " 1 bug\n");
    assert_eq!(work.bugs("out"), ["out-of-bounds-index-store"]);

    work.fuzz_for(&["heap-buffer-overflow-store"], "out", "-i - -w ubsan -w asan -- ./target");
    let of_store: Vec<_> =
        work.bugs("out").into_iter().filter(|bug| bug.ends_with("store")).collect();
    assert_eq!(of_store, ["heap-buffer-overflow-store"]);
    assert!(work.replay("out", &of_store[0]).contains("ERROR: MemRezz"));
}

#[test]
fn a_resume_confirms_what_a_companion_found_and_repeats_no_check() {
    let work = Workspace::with("subtle", "");
    work.clang("msan", SOURCE, "-fsanitize=memory");
    work.write("seed", LOOK_UP_BUG);
    let fuzz = |line| work.fuzz(&format!("-o out -s 1 -E 1 --deep-checks none {line} -- ./target"));
    fuzz("-i seed -w msan").expect(1, "1 bug\n");
    // As if the campaign had been killed before its verdict.
    let crash = format!("out/default/crashes/{}", work.names("out/default/crashes")[0]);
    std::fs::rename(work.path(&crash), work.path(crash.split(",bug:").next().unwrap())).unwrap();
    std::fs::remove_dir_all(work.path("out/bugs")).unwrap();

    fuzz("-i -").expect(0, "resume with the -w");
    fuzz("-i - -w msan").expect(1, "1 bug\n");
    assert_eq!(work.count("out/default", "companion_execs"), 1);
    assert!(work.replay("out", UNINITIALISED).contains("MemorySanitizer"));
}

#[test]
fn the_tools_name_and_group_what_msan_and_ubsan_report() {
    let work = Workspace::with("subtle", "");
    work.clang("msan", SOURCE, "-fsanitize=memory");
    work.clang("ubsan", SOURCE, "-fsanitize=undefined");
    let inputs: [&[u8]; 5] =
        [LOOK_UP_BUG, b"lookup\xFF0", b"pairedSU", b"summed\xFF0", b"lookup00"];
    for (index, input) in inputs.into_iter().enumerate() {
        work.write(&format!("inputs/{index}"), input);
    }
    let replay = work.memrezz("replay inputs -- ./msan @@");
    assert!(!replay.expect(1, "2 passed, 3 failed, 2 bugs").text.contains("no sanitizer"));
    work.memrezz("triage -i inputs -o out -- ./ubsan").expect(1, "signed-integer-overflow in add");
    work.memrezz("minimize -i inputs/0 -o small -- ./msan").expect(0, "8 bytes");
}

#[test]
fn builds_by_afls_compiler_serve_too() {
    let work = Workspace::with("subtle", HARNESS);
    work.afl_clang("msan", "AFL_USE_MSAN", HARNESS);
    work.afl_clang("ubsan", "AFL_USE_UBSAN", HARNESS);
    work.write("seeds/unset", LOOK_UP_BUG);
    work.write("seeds/sum", b"summed\xFF0");
    let wanted = ["ILL-add", &format!("{UNINITIALISED}-look_up")];
    work.fuzz_for(&wanted, "out", "-i seeds -w msan -w ubsan -- ./target");
    assert!(work.replay("out", wanted[0]).contains("in add"));
    assert!(work.replay("out", wanted[1]).contains("in look_up"));
}

#[test]
fn a_campaign_makes_the_same_inputs_with_a_companion_that_hangs_or_has_no_sanitizer() {
    let work = Workspace::with("moods", "");
    work.clang("plain", "tests/campaign/fixtures/moods.c", "");
    work.write_program("sleeper", "#!/bin/sh\nexec sleep 100\n");
    let args = "-s 1 -E 3000 -t 1000 --strategy e";
    work.fuzz(&format!("-o alone {args} -- ./target @@")).expect(0, "finished");
    work.fuzz(&format!("-o both {args} -w plain -w sleeper -- ./target @@"))
        .expect(0, "plain has none of clang's sanitizers")
        .and("sleeper did not finish an input");
    assert_eq!(work.queue("both/default"), work.queue("alone/default"));
}

#[test]
fn a_companion_that_cannot_run_is_refused_by_name() {
    let work = Workspace::with("subtle", "");
    work.fuzz("-o out -w ./absent -- ./target")
        .expect(2, "after -w")
        .and("./absent does not exist");
    work.clang("static", SOURCE, "-static");
    work.fuzz("-o out -w static -- ./target").expect(2, "static died at start");
    assert!(!work.path("out").exists());
}
