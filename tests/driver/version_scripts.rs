//! A program's version script keeps its meaning, and never hides the runtime.

use crate::project::project;
use crate::support::Workspace;

/// `program` opens an instrumented library, frees what the C library allocates, and has a `secret`.
fn with_loader() -> Workspace {
    let project = project();
    project.write(
        "more.c",
        "#include <stdio.h>
         #include <stdlib.h>
         void secret(void) {}
         __attribute__((constructor)) static void mix(void) { free(realpath(\".\", 0)); }",
    );
    project.write("anonymous.map", "{ global: main; local: *; };");
    project.write("named.map", "# {\nV1 { local: _*; m*; free; s*; };\nV2 { global: main; } V1;");
    project.write("versions.map", "V1 { global: *; local: secret; };");
    project.write("script.ld", "/* A linker script. */ VERSION { { local: *; }; }");
    project.write("options", "-O1 --version-script anonymous.map");
    project.write("names", "main\n");
    project.write("dynamic.list", "{ main; };");
    project.run_quietly("$CC -fPIC -shared library.c -o library.so; $CC -c loader.c more.c");
    project
}

fn check(linker: &str, more: &[&str]) {
    let project = with_loader();
    let common = [
        "-rdynamic -Wl,--version-script=anonymous.map",
        "-rdynamic -Wl,-version-script,named.map",
        "-rdynamic -Xlinker --version-script -Xlinker versions.map",
        "-rdynamic -Wl,@options",
        "-Wl,--dynamic-list=dynamic.list,--exclude-libs,ALL",
        "-Wl,--retain-symbols-file=names",
    ];
    for flags in common.iter().chain(more) {
        let exports = project.run_quietly(&format!(
            "$CC -fuse-ld={linker} loader.o more.o {flags} -o program; $LLVM/llvm-nm -D program"
        ));
        assert!(!exports.contains("secret"), "{flags}");
        project.detects_bugs("./program");
    }
}

#[test]
fn with_gnu_ld() {
    check("bfd", &["-rdynamic script.ld"]);
}

#[test]
fn with_gold() {
    check("gold", &[]);
}

#[test]
fn with_lld() {
    check("lld", &["-rdynamic script.ld", "-rdynamic -T script.ld"]);
}

#[test]
fn one_that_only_the_linker_finds_is_refused() {
    let project = with_loader();
    project.write("outer.ld", "INCLUDE script.ld");
    project.fails_with("$CC loader.o outer.ld", "hides MemRezz's runtime");
}

#[test]
fn the_list_of_dependencies_names_the_script_itself() {
    let project = with_loader();
    project.run_quietly(
        "$CC -fuse-ld=lld loader.o -Wl,--version-script=named.map,--dependency-file=link.d",
    );
    assert!(
        project.text("link.d").contains("named.map") && !project.text("link.d").contains("/proc")
    );
}
