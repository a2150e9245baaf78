//! The sanitizers' own functions, and their checks of the C library's.

use crate::pair::{Pair, kind, project};

#[test]
fn every_function_in_the_headers_links() {
    let count = project().run(
        r##"headers='asan_interface.h lsan_interface.h allocator_interface.h common_interface_defs.h'
           for header in $headers; do echo "#include <sanitizer/$header>"; done >all.c
           $LLVM/clang -E all.c | grep -oE '__(asan|lsan|sanitizer)_[a-z0-9_]+[(]' | tr '(' , | sort -u >names
           echo "void *volatile all[] = {$(cat names)}; int main(void) {}" >>all.c
           $CC -w all.c; ./a.out; wc -l <names"##,
    );
    assert!(count.trim().parse::<u32>().unwrap() > 80);
}

#[test]
fn they_give_the_same_answers_and_call_the_same_hooks() {
    let pair = Pair::build("$CC -w -g -fno-builtin -fsanitize=address interface.c -o program");
    let script = "../program || echo status $?; grep -o -m 1 \"8 bytes\\|4 bytes inside of global variable 'table'\" by-descriptor";
    let printed = pair.agree(script, |ending, _| ending.expect(0, "").stdout.clone());
    assert!(
        printed.ends_with("death\nstatus 1\n4 bytes inside of global variable 'table'\n"),
        "{printed}"
    );
}

#[test]
fn library_calls_may_fill_their_room_and_not_one_byte_more() {
    let pair = Pair::build("$CC -w -g -fno-builtin -fsanitize=address library_calls.c -o program");
    for line in pair.0[0].run("./program").lines() {
        let (name, needed) = line.split_once(' ').unwrap();
        let needed: usize = needed.parse().unwrap();
        for (room, error) in [(needed, None), (needed - 1, Some("heap-buffer-overflow".to_owned()))]
        {
            let script = format!("ASAN_OPTIONS=symbolize=0 ../program {name} {room}");
            assert_eq!(pair.agree(&script, |it, _| (it.status, kind(it))).1, error, "{name}");
        }
    }
}

#[test]
fn maths_works_where_the_linker_has_found_no_need_for_its_library() {
    let work = project();
    work.write("only.c", "#include <math.h>\nint main(int n, char **a) { int q; return remquo(n + 6, 3, &q) + q != 3; }");
    work.run("$CC -fno-builtin only.c -Wl,--as-needed -lm; ./a.out");
}

#[test]
fn python_tests_an_instrumented_library_under_the_preloaded_runtime() {
    let work = project();
    work.write(
        "poke.c",
        "#include <stdlib.h>\nvoid poke(int at) { volatile char *p = malloc(8); p[at] = 1; }",
    );
    work.run("$CC -g -shared -fPIC -fsanitize=address -shared-libsan poke.c -o poke.so");
    let python = |at| {
        let code =
            format!("import ctypes, os; os.system('true'); ctypes.CDLL('./poke.so').poke({at})");
        work.shell(&format!("LD_PRELOAD=$(memrezz path runtime) /usr/bin/python3 -c \"{code}\""))
    };
    assert_eq!(python(7).expect(0, "").text, "");
    python(8).expect(1, "heap-buffer-overflow").and("in poke ");
}
