//! Start-up checks: what they refuse or warn of, and what they leave alone.

use crate::support::{Ending, Workspace, finish, output};
use std::os::unix::process::ExitStatusExt;

#[track_caller]
fn assert_quiet(ending: &Ending) {
    assert!(!ending.text.contains("warning"), "{}", ending.text);
}

#[test]
fn a_libtool_wrapper_is_fuzzed_and_replayed_with_the_builds_own_library() {
    let work = Workspace::copy_of("tests/campaign/fixtures");
    // The symbolizer needs the system's library of this name, and must not get the build's.
    // Debian's `libtool` links libraries with gcc, so the library is linked again.
    let build = r#"
        cp linked.c library.c; cp linked.c main.c; touch Makefile
        libtool --tag=CC --mode=compile "$CC" -DLIBRARY -c library.c
        libtool --tag=CC --mode=compile "$CC" -c main.c
        "$CC" -shared -Wl,-soname,libz.so.1 .libs/library.o -o instrumented.so
        libtool --tag=CC --mode=link "$CC" -rpath /usr/local/lib -version-info 1 library.lo -o libz.la
        mv instrumented.so .libs/libz.so.1.0.0
        libtool --tag=CC --mode=link "$CC" main.lo libz.la -o program"#;
    work.shell(build).expect(0, "");
    assert!(work.read("program").starts_with(b"#!"));
    work.write("seeds/plain", "a");
    work.write("seeds/crashing", "X");
    let campaign = work.fuzz("-i seeds -o out -s 1 -E 100 -- ./program @@");
    assert_quiet(campaign.expect(1, "heap-buffer-overflow in store_letter at library.c:"));
    let script = work.path("out/bugs").join(&work.names("out/bugs")[0]).join("replay.sh");
    finish(work.command(script, "").current_dir("/")).expect(1, "library.c:11");

    // Where a run path wins over LD_LIBRARY_PATH, the wrapper links its program on first use.
    let relink = r#"
        sed -e 's/^fast_install=.*/fast_install=yes/' -e 's/^\(shlibpath_overrides_runpath\)=.*/\1=no/' \
            "$(command -v libtool)" > relinking
        bash relinking --tag=CC --mode=link "$CC" main.lo libz.la -o late"#;
    work.shell(relink).expect(0, "");
    assert!(!work.path(".libs/lt-late").exists());
    work.memrezz("replay seeds -- ./late @@").expect(1, "1 passed, 1 failed");
    assert!(work.path(".libs/lt-late").exists());
}

#[test]
fn a_plain_copy_of_an_instrumented_library_is_named_with_the_remedy() {
    let work = Workspace::copy_of("tests/campaign/fixtures");
    let build = r#"
        mkdir -p system build/lib build/tools; touch build/Makefile build/tools/Makefile
        cc -shared -fPIC -DLIBRARY linked.c -o system/libletter.so
        "$CC" linked.c -Lsystem -lletter -Wl,--enable-new-dtags,-rpath,"$PWD/system" -o build/tools/program"#;
    work.shell(build).expect(0, "");
    work.write("seed", "a");
    assert_quiet(
        work.fuzz("-i seed -o plain -s 1 -E 1 -- build/tools/program @@").expect(0, "finished"),
    );

    work.shell(r#""$CC" -shared -fPIC -DLIBRARY linked.c -o build/lib/libletter.so"#).expect(0, "");
    let own = work.path("build/lib").canonicalize().unwrap();
    work.fuzz("-i seed -o wrong -E 1 -- build/tools/program @@")
        .expect(2, "system/libletter.so, which is not instrumented")
        .and(&format!("LD_LIBRARY_PATH={}", own.display()));
    let mut fuzzer = work.fuzzer("-i seed -o right -s 1 -E 1 -- build/tools/program @@");
    assert_quiet(finish(fuzzer.env("LD_LIBRARY_PATH", own)).expect(0, "finished"));
}

#[test]
fn a_target_that_never_reads_its_input_is_told_from_one_that_does() {
    let work = Workspace::with("habits", "");
    for (index, (args, remedy)) in [
        ("-- ./target reads-file", Some("put @@")),
        ("-- ./target reads-stdin @@", Some("leave out @@")),
        ("-- ./target reads-stdin", None),
        ("-- ./target reads-file @@", None),
        ("-- ./target maps-file @@", None),
        ("-f in.dat -- ./target reads-file in.dat", None),
    ]
    .into_iter()
    .enumerate()
    {
        let campaign = work.fuzz(&format!("-o out{index} -E 1 {args}"));
        match remedy {
            Some(remedy) => _ = campaign.expect(2, "ignores its input").and(remedy),
            None => assert_quiet(campaign.expect(0, "finished")),
        }
    }
}

#[test]
fn unstable_runs_are_warned_of_and_a_steady_harness_is_not() {
    let work = Workspace::with("habits", "");
    work.fuzz("-o coins -E 1 --executor fork --allow-untested -- ./target tosses-coins")
        .expect(0, "warning: runs are unstable");
    work.build("tests/campaign/fixtures/parser.c", "-DHARNESS -fsanitize=fuzzer");
    assert_quiet(work.fuzz("-o harness -E 1 -- ./target").expect(0, "persistent"));
}

/// Of all limits, only 1 stops a piped `core_pattern`. A hard limit of 0 rules that out, so the
/// runtime must prevent the dump as well.
#[test]
fn a_crash_under_a_fuzzer_never_reaches_the_core_pattern() {
    let work = Workspace::with("habits", "");
    let with_cores =
        |command| work.script(&format!(r#"ulimit -Sc "$(ulimit -Hc)"; exec {command}"#));
    let may_dump = work.shell("ulimit -Hc").text.trim() != "0";
    finish(&mut with_cores(
        "memrezz-fuzz -o out -E 1 --allow-untested -- ./target needs-tiny-core",
    ))
    .expect(if may_dump { 0 } else { 2 }, "");

    let crash = output(with_cores("./target overflows").env("__AFL_SHM_ID", "none"));
    assert_eq!((crash.status.signal(), crash.status.core_dumped()), (Some(6), false));
}
