//! Code that brings an allocator: the heap keeps its checks, or the link is refused.

use crate::project::project;
use crate::support::Workspace;

const LINKERS: [&str; 4] = ["-fuse-ld=bfd", "-fuse-ld=gold", "-fuse-ld=lld -s", "-flto"];

fn with_allocator() -> Workspace {
    let project = project();
    project.run_quietly(
        "$LLVM/clang -fPIC -c allocator.c
         ar rc libstatic.a allocator.o
         $LLVM/clang -shared allocator.o -o shared.so
         $CC -fPIC -c main.c library.c",
    );
    project
}

#[test]
fn one_in_a_library_is_left_unused() {
    let project = with_allocator();
    for linker in LINKERS {
        for library in ["-L. -lstatic", "./shared.so"] {
            project.run_quietly(&format!("$CC {linker} main.o library.o {library} -o program"));
            project.detects_bugs("./program");
        }
    }
}

#[test]
fn a_shared_library_does_not_keep_one_to_itself() {
    let project = with_allocator();
    for flag in ["--version-script=library.map", "-Bsymbolic", "--exclude-libs,ALL"] {
        project.run_quietly(&format!(
            "$CC -shared -Wl,{flag} library.o libstatic.a -o library.so; $CC main.o ./library.so -o program"
        ));
        project.detects_bugs("./program");
    }
    project.fails_with("$CC -shared -Wl,-Bsymbolic library.o allocator.o", "its own malloc");
    project.run_quietly("$CC -fPIC -shared allocator.c");
}

#[test]
fn one_that_cannot_be_left_out_is_refused_and_leaves_no_program() {
    let project = with_allocator();
    for linker in LINKERS {
        for input in ["allocator.c", "-Wl,--whole-archive libstatic.a -Wl,--no-whole-archive"] {
            let link = format!("$CC {linker} main.o library.o {input} -oprogram");
            project.fails_with(&link, "its own malloc");
            project.run("test ! -e program");
        }
    }
    project.run_quietly("MEMREZZ_SANITIZER=none $CC main.c library.c allocator.c; ./a.out heap 0");
}

#[test]
fn a_probe_for_its_own_functions_fails() {
    let project = with_allocator();
    project.write("probe.c", "char mallocx(void); int main(void) { return mallocx(); }");
    project.fails_with("$CC probe.c ./shared.so", "it calls mallocx");
    project.fails_with("$CC probe.c libstatic.a", "its own malloc");
}

#[test]
fn functions_that_are_built_on_malloc_may_be_replaced() {
    let project = project();
    project.write(
        "own.cpp",
        r#"#include <cstdio>
           #include <cstdlib>
           void *operator new(size_t size) { return puts("own"), malloc(size); }
           void operator delete(void *object) noexcept { free(object); }
           extern "C" void *valloc(size_t size) noexcept { return aligned_alloc(4096, size); }"#,
    );
    project.write("user.cpp", "int main() { delete new int; }");
    let output = project.run("$CXX -c own.cpp; ar rc own.a own.o; $CXX user.cpp own.a; ./a.out");
    assert!(output.contains("own"));
}

#[test]
fn a_file_that_the_link_did_not_write_is_not_judged() {
    with_allocator().run(
        "$LLVM/clang -c main.c library.c; $LLVM/clang main.o library.o
         $CC main.o library.o -Wl,--version; $CC main.o library.o -o /dev/null; test -e a.out",
    );
}
