//! The same options for an ASan build and for a MemRezz build.

use crate::pair::{Pair, kind, project};
use crate::support::{Ending, UNTIL_BUG};

const BUILD: &str = "$CXX -w -g -fno-builtin -D_GLIBCXX_SANITIZE_VECTOR -fsanitize=address,pointer-compare,pointer-subtract errors.cpp";

fn outcome(ending: &Ending, _: Vec<String>) -> (Option<i32>, Option<String>) {
    (ending.status, kind(ending))
}

#[test]
fn each_option_gives_the_same_verdict() {
    let pair = Pair::build(&format!("{BUILD} -o program"));
    for (how, options, status) in [
        ("mismatch", "", 1),
        ("mismatch", "alloc_dealloc_mismatch=0", 0),
        ("overflow", "exitcode=42", 42),
        ("overflow", "abort_on_error=1", 134),
        ("overflow", "include=more", 5),
        ("overflow", "include_if_exists=missing:redzone=64:halt_on_error=0:print_summary=0", 1),
        ("global", "", 1),
        ("global", "report_globals=0", 0),
        ("leak", "", 1),
        ("leak", "detect_leaks=0", 0),
        ("leak", "leak_check_at_exit=0", 0),
        ("leak", "' LSAN_OPTIONS='exitcode=23", 23),
        ("leak", "' LSAN_OPTIONS='suppressions=leaks", 0),
        ("leak", "fast_unwind_on_malloc=0' LSAN_OPTIONS='suppressions=other_leaks", 1),
        ("wrap", "allocator_may_return_null=0", 1),
        ("wrap", "allocator_may_return_null=1", 0),
        ("calloc", "allocator_may_return_null=0", 1),
        ("large", "allocator_may_return_null=0:max_allocation_size_mb=2", 1),
        ("strlen", "", 1),
        ("strlen", "intercept_strlen=0", 0),
        ("strlen", "suppressions=by_name", 0),
        ("strlen", "suppressions=by_caller", 0),
        ("strchr", "", 0),
        ("strchr", "strict_string_checks=1", 1),
        ("memcmp", "", 1),
        ("memcmp", "strict_memcmp=0", 0),
        ("return", "detect_stack_use_after_return=1", 1),
        ("return", "detect_stack_use_after_return=0", 0),
        ("container", "", 1),
        ("container", "detect_container_overflow=0", 0),
        ("abort", "", 134),
        ("abort", "handle_abort=1", 1),
        ("segv", "", 1),
        ("segv", "handle_segv=0", 139),
        ("poison", "", 1),
        ("poison", "allow_user_poisoning=0", 0),
        ("compare", "", 0),
        ("compare", "detect_invalid_pointer_pairs=2", 1),
        ("subtract", "detect_invalid_pointer_pairs=1", 1),
        ("inside", "detect_invalid_pointer_pairs=2", 0),
    ] {
        let script = format!(
            "echo exitcode=5 >more; echo leak:make_list >leaks; echo 'leak:^list' >other_leaks
             echo interceptor_name:strlen >by_name; echo interceptor_via_fun:measure >by_caller
             ASAN_OPTIONS='{options}' ../program {how}; exit"
        );
        assert_eq!(pair.agree(&script, outcome).0, Some(status), "{how} with {options}");
    }
}

#[test]
fn reports_go_to_the_same_place_with_the_same_token() {
    let pair = Pair::build(&format!("{BUILD} -o program"));
    let script = "ASAN_OPTIONS=log_path=log:log_exe_name=1:log_suffix=.txt:dedup_token_length=1:strip_path_prefix=memrezz-test- ../program overflow || :
                  grep -m 1 DEDUP_TOKEN log.program.*.txt; ! grep ' /.*errors.cpp' log.*";
    assert_eq!(
        pair.agree(script, |ending, _| ending.expect(0, "").text.clone()),
        "DEDUP_TOKEN: main\n"
    );
}

#[test]
fn the_programs_defaults_lose_to_asans_variable_and_that_to_memrezzs() {
    let pair = Pair::build(&format!("{BUILD} -DBUILT_IN -o program"));
    for (line, status) in [
        ("../program mismatch", 0),
        ("../program leak", 0),
        ("ASAN_OPTIONS=alloc_dealloc_mismatch=1 ../program mismatch", 9),
    ] {
        assert_eq!(pair.agree(line, outcome).0, Some(status));
    }
    pair.0[0]
        .shell("ASAN_OPTIONS=exitcode=3 MEMREZZ_OPTIONS=exitcode=4 ./program overflow")
        .expect(4, "");
}

#[test]
fn every_option_of_asan_is_known_and_one_that_cannot_be_honoured_is_named() {
    let pair = Pair::build(&format!("{BUILD} -o program"));
    let listed = pair.0[1].shell("ASAN_OPTIONS=help=1 ./program nothing").stderr;
    let names =
        listed.lines().filter_map(|line| line.strip_prefix('\t')).filter(|it| !it.contains(' '));
    let (work, names) =
        (&pair.0[0], names.filter(|it| !it.starts_with("test_only")).collect::<Vec<_>>());
    assert!(names.len() > 100);
    for name in names {
        let text = work.shell(&format!("ASAN_OPTIONS={name}=0 ./program nothing")).text;
        assert!(!text.contains("unknown option"), "{text}");
    }
    for (options, status, phrase) in [
        ("detect_leeks=0", 0, "the nearest is `detect_leaks`"),
        (
            "detect_leaks=maybe",
            2,
            "`maybe` is not a value for `detect_leaks` in ASAN_OPTIONS; give 0 or 1",
        ),
        ("poison_heap=0", 2, "cannot honour `poison_heap=0`"),
        ("coverage=1", 0, "`coverage=1` in ASAN_OPTIONS has no effect"),
        ("suppressions=errors.cpp", 2, "errors.cpp:1"),
    ] {
        work.shell(&format!("ASAN_OPTIONS={options} ./program nothing")).expect(status, phrase);
    }
    work.run(&format!("{BUILD} -fsanitize-recover=address -o program; ./program nothing"));
    work.shell("ASAN_OPTIONS=halt_on_error=0 ./program nothing").expect(2, "halt_on_error=0");
}

#[test]
fn a_campaign_honours_them_too() {
    let work = project();
    work.run("$CC -g -fsanitize=fuzzer -DFINDABLE='\"wrap\"' harness.c -o harness");
    work.fuzz("-o lenient -s 1 -E 20000 -- ./harness").expect(0, "");
    let line = format!(
        "ASAN_OPTIONS=allocator_may_return_null=0 memrezz-fuzz -o out {UNTIL_BUG} -- ./harness"
    );
    work.shell(&line).expect(1, "allocation-size-too-big");
    work.shell(&format!("{}/replay.sh", work.only_bug("out"))).and("allocation-size-too-big");
}
