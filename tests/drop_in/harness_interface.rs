//! What a harness may call or define under libFuzzer.

use crate::pair::project;
use crate::support::UNTIL_BUG;

const OWN_MAIN: &str = r#"
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
int LLVMFuzzerRunDriver(int *count, char ***arguments, int (*test)(const uint8_t *, size_t));
static int test(const uint8_t *data, size_t size) {
  if (size < 4 || memcmp(data, "gate", 4)) return -1;
  return size > 4 && data[4] == '!' ? data[size] : 0;
}
int main(int count, char **arguments) {
  LLVMFuzzerRunDriver(&count, &arguments, test);
  abort();
}"#;

#[test]
fn a_program_hands_its_test_to_the_driver_and_may_reject_nearly_everything() {
    let work = project();
    work.write("main.c", OWN_MAIN);
    for flags in ["-fsanitize=fuzzer-no-link", "-lFuzzer -fuse-ld=lld -flto"] {
        work.run(&format!(
            "rm -rf c out; mkdir c; $CC -O1 -g {flags} main.c -o program; ./program main.c"
        ));
        work.shell("./program -seed=1 -runs=2000000 c").expect(1, "heap-buffer-overflow");
        assert!(
            work.names("c").iter().all(|name| work.read(&format!("c/{name}")).starts_with(b"gate"))
        );
        work.write("c/seed", "gate");
        work.fuzz(&format!("-i c -o out {UNTIL_BUG} -- ./program"))
            .expect(1, "heap-buffer-overflow");
    }
}

#[test]
fn initialization_may_add_flags_and_take_its_own() {
    let work = project();
    work.write(
        "initialize.c",
        r#"#include <stdlib.h>
           #include <string.h>
           int LLVMFuzzerInitialize(int *count, char ***arguments) {
             if (strcmp((*arguments)[1], "own")) abort();
             (*arguments)[1] = "-max_len=3";
             return 0;
           }"#,
    );
    work.run("$CC -fsanitize=fuzzer -DLONGEST=3 harness.c initialize.c");
    work.shell("./a.out own -seed=1 -runs=20000 -own_option=1")
        .expect(0, "Done 20000 runs")
        .and("-own_option");
}

#[test]
fn extra_counters_and_comparison_hooks_guide_the_search() {
    let work = project();
    for (way, status) in [("NOTHING", 0), ("COUNTERS", 1), ("INTEGERS", 1), ("BYTES", 1)] {
        work.run(&format!("$CC -O1 -fsanitize=fuzzer -D{way} guided.c"));
        work.shell("./a.out -seed=1 -runs=1000000")
            .expect(status, ["Done", "FPE"][status as usize]);
    }
}

#[test]
fn a_protobuf_harness_gets_only_its_own_mutants_and_the_compared_values() {
    let work = project();
    work.run(
        "protoc --cpp_out=. message.proto
         $CXX -O1 -g -fsanitize=fuzzer,address structured.cpp message.pb.cc -lprotobuf -o harness",
    );
    work.shell("./harness -seed=1 -runs=1000000").expect(1, "stack-buffer-overflow");
    work.fuzz(&format!("-o out {UNTIL_BUG} -- ./harness")).expect(1, "stack-buffer-overflow");
    assert_eq!(work.names("out/bugs").len(), 1);
}

#[test]
fn the_data_provider_splits_inputs() {
    let work = project();
    work.write(
        "provided.cpp",
        r#"#include <fuzzer/FuzzedDataProvider.h>
           extern "C" int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
             FuzzedDataProvider provider(data, size);
             auto index = provider.ConsumeIntegralInRange<int>(0, 4);
             auto bytes = provider.ConsumeBytes<uint8_t>(4);
             return bytes.size() == 4 ? bytes.data()[index] & 0x7F : 0;
           }"#,
    );
    work.run("$CC -O1 -fsanitize=fuzzer provided.cpp");
    work.shell("./a.out -seed=1 -runs=1000000").expect(1, "heap-buffer-overflow");
}
