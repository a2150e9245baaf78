//! Choosing what is checked.

use crate::project::{builds_a_sanitized_program, project};

#[test]
fn undefined_behaviour_is_reported_beside_memory_errors() {
    for flags in
        ["-fsanitize=undefined", "-O2 -fsanitize=address,undefined -shared-libsan -fuse-ld=lld"]
    {
        let project =
            builds_a_sanitized_program(&format!("$CC {flags} main.c library.c -o program"));
        project.write("sum.c", "int main(int count, char **) { return 2147483647 + count; }");
        project.run_quietly(&format!("$CC {flags} -std=c23 -fno-sanitize-recover=all sum.c"));
        project.fails_with("./a.out", "runtime error: signed integer overflow");
    }
}

#[test]
fn undefined_behaviour_checks_suit_cxx() {
    let project = project();
    assert_eq!(project.run_quietly("$CXX -fsanitize=undefined objects.cpp; ./a.out"), "caught\n");
}

#[test]
fn a_function_can_decline_checks() {
    let project = project();
    for level in ["-O0", "-O2"] {
        project.run_quietly(&format!("$CC {level} exempt.c; ./a.out attribute"));
        project.fails_with("./a.out listed", "heap-buffer-overflow");
    }
}

#[test]
fn an_ignore_list_exempts_what_it_names() {
    let project = project();
    project.write("functions.txt", "[address]\nfun:read_listed\n");
    project.run_quietly("$CC -O2 -fsanitize-ignorelist=functions.txt exempt.c; ./a.out listed");
    project.fails_with("./a.out plain", "heap-buffer-overflow");
    project.write("files.txt", "src:*exempt.c\n");
    project.run_quietly("$CC -fsanitize-ignorelist=files.txt exempt.c; ./a.out plain");
    project.run_quietly("$CC -fsanitize-ignorelist=files.txt -fno-sanitize-ignorelist exempt.c");
    project.fails_with("./a.out plain", "heap-buffer-overflow");
    project.fails_with("$CC -fsanitize-ignorelist=absent.txt exempt.c", "absent.txt");
}

#[test]
fn a_file_can_decline_checks() {
    let project = project();
    for flags in ["-fno-sanitize=address", "-fno-sanitize=all", "--memrezz-sanitizer=none"] {
        project.run_quietly(&format!("$CC {flags} exempt.c; ./a.out plain"));
    }
    project.run_quietly("$CC -fno-sanitize=all -fsanitize=address exempt.c");
    project.fails_with("./a.out plain", "heap-buffer-overflow");
}

#[test]
fn every_kind_of_feedback_keeps_the_checks() {
    for setting in ["MEMREZZ_FEEDBACK=address", "MEMREZZ_FEEDBACK=none", "MEMREZZ_STATIC_FILTER=0"]
    {
        builds_a_sanitized_program(&format!("{setting} $CC -O2 main.c library.c -o program"));
    }
}

#[test]
fn a_link_that_asks_for_leak_checks_tells_the_runtime() {
    let project = project();
    project.write(
        "asks.c",
        "extern char __memrezz_checks_leaks __attribute__((weak));
         int main(void) { return !&__memrezz_checks_leaks; }",
    );
    project.run_quietly("$LLVM/clang -fPIC -c asks.c; $CC asks.o; ! ./a.out");
    for flags in ["-fuse-ld=bfd", "-fuse-ld=gold", "-fuse-ld=lld", "-no-pie -Wl,--gc-sections"] {
        project.run_quietly(&format!("$CC -fsanitize=leak {flags} asks.o; ./a.out"));
    }
}
