//! What libFuzzer's flags do, where a comparison of files would not show it.

use crate::pair::project;
use crate::support::{Running, Workspace, wait_until};

fn harness(flags: &str) -> Workspace {
    let work = project();
    work.run(&format!(
        "$CC -g -O1 -fsanitize=fuzzer,address {flags} harness.c -o harness; mkdir c"
    ));
    work
}

#[test]
fn no_input_breaks_the_limits_on_length_and_bytes() {
    let work = harness("-DASCII -DLONGEST=20");
    work.write("c/long", "a seed that is longer than the limit");
    work.shell("./harness -seed=1 -runs=200000 -only_ascii=1 -max_len=20 c")
        .expect(0, "Done 200000 runs");
    work.shell("./harness -seed=1 -runs=200000 -max_len=20").expect(77, "deadly signal");
    work.shell("./harness -seed=1 -runs=200000 -only_ascii=1").expect(77, "deadly signal");
}

#[test]
fn a_string_is_matched_although_the_first_inputs_are_shorter() {
    let work = Workspace::empty();
    work.write(
        "harness.cc",
        r#"#include <string>
        extern "C" int LLVMFuzzerTestOneInput(const char *data, size_t size) {
          if (std::string(data, size).compare("open sesame") == 0) abort();
          return 0;
        }"#,
    );
    for level in ["-O0", "-O2"] {
        work.shell(&format!(
            "$CXX {level} -fsanitize=fuzzer harness.cc; ./a.out -seed=1 -runs=200000"
        ))
        .expect(77, "deadly signal");
    }
}

#[test]
fn a_dictionary_gives_its_words() {
    let work = harness("-DWORD");
    work.write("words", "\"dorstthinkin\"\n");
    work.shell("./harness -seed=1 -runs=100000").expect(0, "Done");
    work.shell("./harness -seed=1 -runs=100000 -dict=words").expect(77, "deadly signal");
}

#[test]
fn a_seed_and_a_count_repeat_a_campaign() {
    let work = harness("");
    work.run("mkdir d; for folder in c d; do ./harness -seed=5 -runs=50000 $folder; done");
    assert!(!work.names("c").is_empty());
    assert_eq!(work.names("c"), work.names("d"));
}

#[test]
fn a_forked_campaign_saves_what_it_ignores_and_goes_on() {
    for (how, flags, file) in [
        ("abort", "-ignore_crashes=1", "crash-"),
        ("hang", "-timeout=1", "timeout-"),
        ("greed", "-rss_limit_mb=99", "oom-"),
    ] {
        let work = harness(&format!("-DFINDABLE='\"{how}\"'"));
        let running = Running::start(
            &mut work.script(&format!("exec ./harness -fork=1 -stop_file=stop {flags} c 2>log")),
        );
        wait_until(|| work.names(".").iter().any(|name| name.starts_with(file)));
        work.write("stop", "");
        running.wait().expect(0, "");
        assert!(work.text("log").contains("INFO: exiting: 0"));
    }
    let work = harness("-DFINDABLE='\"hang\"'");
    work.shell("./harness -fork=1 -timeout=1 -ignore_timeouts=0").expect(70, "timeout-");
}

#[test]
fn a_hang_outlasts_the_time_limit_and_an_interruption_has_its_status() {
    let work = harness("-DFINDABLE='\"hang\"'");
    work.write("c/near", "OU");
    work.shell("./harness -max_total_time=3 -timeout=4 c").expect(70, "timeout after 4 seconds");
    let running = Running::start(
        &mut work.script("mkdir d; exec ./harness -max_len=1 -print_final_stats=1 2>log"),
    );
    wait_until(|| work.path("log").exists() && work.text("log").contains("INITED"));
    running.signal("INT").expect(72, "");
    assert!(work.text("log").contains("stat::peak_rss_mb"));
}

#[test]
fn a_flag_is_honoured_or_named() {
    let work = harness("");
    work.shell("./harness -runs=1 -use_value_profile=1")
        .expect(0, "-use_value_profile=1 is accepted");
    work.shell("./harness -runs=1 -print_coverage=1").expect(1, "cannot honour -print_coverage=1");
    work.shell("./harness -max_total_tme=1").expect(1, "the nearest is -max_total_time");
    work.shell("./harness -runs=many").expect(1, "-runs=many");
    work.shell("touch c/a; ./harness c").expect(0, "./harness -runs=-1 c");
}

#[test]
fn a_harness_needs_nothing_beside_it_but_the_driver_does() {
    let work = harness("-s -Wl,--gc-sections -DFINDABLE='\"abort\"'");
    work.shell("env -i ./harness -seed=1").expect(77, "crash-");
    work.run("cp $CC alone-cc; PATH=/usr/bin:/bin ./alone-cc -fsanitize=fuzzer harness.c -o harness; ./harness crash-*");
    work.shell("./harness -runs=1").expect(2, "put memrezz-fuzz beside memrezz-cc");
}
