//! Build systems and caches, told nothing but the compiler.

use crate::project::Project;

#[test]
fn meson() {
    let project = Project::new();
    project
        .run("meson setup build -Db_lto=true -Db_sanitize=address -Dwerror=true; ninja -C build");
    project.detects_bugs("build/program");
}

#[test]
fn cmake() {
    let project = Project::new();
    project.run("cmake -G Ninja -B build -DCMAKE_BUILD_TYPE=Release; ninja -C build");
    project.detects_bugs("build/program");
    assert_eq!(project.run_quietly("build/objects"), "caught\n");
}

#[test]
fn libtool_with_a_list_of_exports() {
    let project = Project::new();
    project.run("autoreconf -i; ./configure; make");
    project.detects_bugs("./program");
    let exports = project.run("$LLVM/llvm-nm -D --defined-only -j .libs/libtouch.so");
    assert_eq!(exports, "touch\n");
}

#[test]
fn ccache_reuses_objects_and_tells_flags_apart() {
    let project = Project::new();
    let statistics = project.run_quietly(
        "export CCACHE_DIR=$PWD/cache
         ccache $CC --memrezz-sanitizer=none -c library.c
         ccache $CC -c library.c
         rm library.o
         ccache $CC -c library.c
         ccache $CC main.c library.o -o program
         ccache --print-stats",
    );
    assert!(statistics.lines().any(|line| line == "cache_miss\t2"), "{statistics}");
    project.detects_bugs("./program");
}
