//! Globals that are defined twice, or used before they are constructed.

use crate::pair::{Pair, kind, project};
use crate::support::Ending;

fn verdict(ending: &Ending, _: Vec<String>) -> (Option<i32>, Option<String>) {
    (ending.status, kind(ending))
}

const LIBRARIES: &str = "
    echo 'int table[16] = {VALUE}; int NAME(int at) { return table[at]; }' >library.c
    echo 'int first(int); int main(void) { return first(1); }' >main.c
    echo 'int table[SIZE];' >own.c";

#[test]
fn two_definitions_are_reported_when_asan_reports_them() {
    let pair = Pair::build(&format!(
        "{LIBRARIES}
         CC=\"$CC -fsanitize=address -Wl,-rpath,$PWD,--no-as-needed -L.\"
         $CC -DNAME=first -DVALUE=0 -shared -fPIC library.c -o libfirst.so
         $CC -DNAME=second -DVALUE=1 -shared -fPIC library.c -o libsecond.so
         $CC -DNAME=third -DVALUE=1 -shared -fPIC -fvisibility=hidden library.c -o libhidden.so
         $CC -DSIZE=2 main.c own.c -lfirst -o shorter
         $CC -DSIZE=16 main.c own.c -lfirst -o equal
         $CC main.c -lfirst -lsecond -o libraries
         $CC main.c -lfirst -lhidden -o hidden
         echo 'extern int table[]; int main(void) {{ return table[3]; }}' >user.c
         $CC -fno-pic -no-pie user.c -lfirst -o copied"
    ));
    for (program, options, is_reported) in [
        ("shorter", "", true),
        ("shorter", "detect_odr_violation=1", true),
        ("shorter", "detect_odr_violation=0", false),
        ("shorter", "suppressions=known", false),
        ("equal", "", true),
        ("equal", "detect_odr_violation=1", false),
        ("libraries", "", true),
        ("hidden", "", false),
        ("copied", "", false),
    ] {
        let script =
            format!("echo odr_violation:table >known; ASAN_OPTIONS={options} ../{program}");
        assert_eq!(
            pair.agree(&script, verdict).1.as_deref(),
            is_reported.then_some("odr-violation")
        );
    }
}

#[test]
fn without_asans_flag_only_different_sizes_are() {
    let work = project();
    work.run(&format!(
        "{LIBRARIES}\n$CC -DNAME=first -DVALUE=1 -shared -fPIC library.c -o first.so"
    ));
    work.run("$CC -DSIZE=16 main.c own.c ./first.so; ./a.out");
    work.shell("$CC -DSIZE=2 main.c own.c ./first.so; ./a.out")
        .expect(1, "size=64 'table' library.c");
}

#[test]
fn the_order_of_initialisation_is_checked_on_request() {
    for level in ["-O0", "-O2"] {
        let pair = Pair::build(&format!(
            r#"echo 'extern "C" int getpid(); int limit = getpid() > 0; static int own = getpid() > 0;
                     int get() {{ return own; }}' >limit.cpp
               echo 'extern int limit; int twice = 2 * limit; int main() {{ return limit - 1; }}' >direct.cpp
               echo 'int get(); int copy = get(); int main() {{ return get() - 1; }}' >called.cpp
               for use in direct called; do
                 $CXX {level} -fsanitize=address $use.cpp limit.cpp -o early-$use
                 $CXX {level} -fsanitize=address limit.cpp $use.cpp -o late-$use
               done"#
        ));
        for (program, options, is_reported) in [
            ("early-direct", "", false),
            ("early-direct", "check_initialization_order=1", true),
            ("early-called", "check_initialization_order=1", true),
            ("late-direct", "check_initialization_order=1", false),
            ("late-called", "check_initialization_order=1", false),
            ("late-direct", "strict_init_order=1", true),
        ] {
            let (status, kind) =
                pair.agree(&format!("ASAN_OPTIONS={options} ../{program}"), verdict);
            let wanted = is_reported.then_some("initialization-order-fiasco");
            assert_eq!((status, kind.as_deref()), (Some(is_reported.into()), wanted));
        }
    }
}
