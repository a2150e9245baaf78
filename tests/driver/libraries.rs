//! Shared libraries, which use the program's runtime.

use crate::project::{builds_a_sanitized_program, project};
use crate::support::Workspace;

/// One test for each set of flags for the library.
macro_rules! modes {
    ($($name:ident: $flags:literal,)*) => {$(
        #[test]
        fn $name() {
            builds_a_sanitized_program(concat!(
                "$CC -O2 -fPIC -shared library.c -o library.so ", $flags,
                "; $CC main.c ./library.so -o program"
            ));
        }
    )*};
}

modes! {
    no_undefined_symbols_with_gnu_ld: "-Wl,--no-undefined",
    no_undefined_symbols_with_lld: "-fuse-ld=lld -Wl,-z,defs",
    version_script: "-Wl,--version-script=library.map,--no-undefined",
    symbolic_binding: "-Wl,-Bsymbolic,-z,now",
    unused_sections_dropped: "-ffunction-sections -fdata-sections -Wl,--gc-sections",
    full_lto: "-flto -Wl,--no-undefined",
    thin_lto: "-flto=thin -fuse-ld=lld -Wl,--no-undefined,--version-script=library.map",
}

fn with_library() -> Workspace {
    let project = project();
    project.run_quietly("$CC -fPIC -shared library.c -o library.so");
    project
}

#[test]
fn a_library_holds_no_runtime_and_exports_only_its_own() {
    let symbols =
        with_library().run("$LLVM/llvm-nm --dynamic --defined-only --just-symbol-name library.so");
    assert_eq!(symbols, "touch\n");
}

#[test]
fn a_missing_function_still_fails_the_link() {
    project().fails_with(
        "$CC -fPIC -shared -Wl,--no-undefined main.c",
        "undefined reference to `touch'",
    );
}

#[test]
fn a_library_may_be_opened_closed_and_opened_again() {
    let project = with_library();
    for flags in
        ["", "-fuse-ld=lld -Wl,--gc-sections", "-O2 -flto -fvisibility=hidden -fno-pie -no-pie"]
    {
        project.run_quietly(&format!("$CC {flags} loader.c -o program"));
        project.detects_bugs("./program");
    }
    project.locates_bug("./program");
}

#[test]
fn a_program_needs_only_to_be_linked_by_the_driver() {
    let project = with_library();
    project.run_quietly("$LLVM/clang -c main.c; $CC main.o ./library.so -o program");
    project.detects_bugs("./program");
}

#[test]
fn a_program_without_the_runtime_is_told_what_to_do() {
    let project = with_library();
    for sources in ["main.c ./library.so", "loader.c"] {
        project.run_quietly(&format!("$LLVM/clang {sources} -o program"));
        project.fails_with("./program heap 0", "link the program with memrezz-cc");
    }
}
