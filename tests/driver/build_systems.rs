//! Build systems and caches, told nothing but the compiler.

use crate::project::project;

#[test]
fn meson() {
    let project = project();
    project
        .run("meson setup build -Db_lto=true -Db_sanitize=address -Dwerror=true; ninja -C build");
    project.detects_bugs("build/program");
}

#[test]
fn cmake() {
    let project = project();
    project.run("cmake -G Ninja -B build -DCMAKE_BUILD_TYPE=Release; ninja -C build");
    project.detects_bugs("build/program");
    assert_eq!(project.run_quietly("build/objects"), "caught\n");
}

#[test]
fn libtool_with_a_list_of_exports() {
    let project = project();
    project.run("autoreconf -i; ./configure; make");
    project.detects_bugs("./program");
    let exports = project.run("$LLVM/llvm-nm -D --defined-only -j .libs/libtouch.so");
    assert_eq!(exports, "touch\n");
}

#[test]
fn ccache_reuses_objects_and_tells_flags_apart() {
    let project = project();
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

#[test]
fn ccache_tells_variables_apart_in_every_mode() {
    let project = project();
    project.run(
        "mkdir links; ln -s $(command -v ccache) links/memrezz-cc; touch -d 2020-01-01 *.[ch]",
    );
    let sloppy = "CCACHE_SLOPPINESS=time_macros,include_file_mtime,include_file_ctime";
    for (number, compiler) in [
        "ccache $CC".to_owned(),
        "env PATH=$PWD/links:${CC%/*}:$PATH memrezz-cc".to_owned(),
        "env CCACHE_NODIRECT=1 ccache $CC".to_owned(),
        "env CCACHE_DEPEND=1 ccache $CC -MD".to_owned(),
        format!("env {sloppy} ccache $CC"),
        format!("env {sloppy} CCACHE_DEPEND=1 ccache $CC -MD"),
    ]
    .iter()
    .enumerate()
    {
        for sanitizer in ["none", "", "tree", "none", ""] {
            project.run_quietly(&format!(
                "export CCACHE_DIR=$PWD/cache{number} MEMREZZ_SANITIZER={sanitizer}
                 {compiler} -Wall -Werror -c library.c
                 $CC -c library.c -o expected.o
                 cmp library.o expected.o"
            ));
        }
    }
}

#[test]
fn ccache_needs_flags_for_preprocessed_source() {
    let project = project();
    let compile = "CCACHE_DIR=$PWD/cache MEMREZZ_SANITIZER=none ccache $CC -c library.i";
    project
        .run_quietly(&format!("$CC -E library.c -o library.i; {compile} --memrezz-sanitizer=none"));
    project.fails_with(compile, "give the settings as flags");
}
