//! A program has one sanitizer.

use crate::project::{builds_a_sanitized_program, project};

const LINKS: [&str; 5] =
    ["-fuse-ld=bfd", "-fuse-ld=gold", "-fuse-ld=lld", "-flto", "-flto=thin -fuse-ld=lld"];

#[test]
fn objects_with_different_sanitizers_are_refused_by_name() {
    let project = project();
    for flags in LINKS {
        project.run_quietly(&format!(
            "$CC -Qunused-arguments {flags} --memrezz-sanitizer=tree -c main.c
             $CC -Qunused-arguments {flags} -c library.c"
        ));
        let link = format!("$CC {flags} main.o library.o");
        let errors = project.fails_with(&link, "cannot_mix_sanitizers_token_and_tree");
        assert!(errors.contains("main.o") && errors.contains("library.o"), "{errors}");
    }
}

#[test]
fn a_library_with_another_sanitizer_is_refused_by_name() {
    let project = project();
    project.run_quietly("$CC --memrezz-sanitizer=min-shadow -fPIC -shared library.c -o library.so");
    for sources in ["main.c ./library.so", "loader.c"] {
        project.run_quietly(&format!("$CC --memrezz-sanitizer=tree {sources} -o program"));
        project.fails_with(
            "./program heap 0",
            r#""library.c" was built with the sanitizer min-shadow, and the program "./program" with tree"#,
        );
    }
}

#[test]
fn the_objects_and_not_the_link_decide() {
    for flags in LINKS {
        builds_a_sanitized_program(&format!(
            "$CC -Qunused-arguments -O2 {flags} --memrezz-sanitizer=min-shadow -c main.c library.c
             $CC {flags} --memrezz-sanitizer=tree main.o library.o -o program"
        ));
    }
}

#[test]
fn bitcode_and_machine_code_with_one_sanitizer_link_in_any_order() {
    for flags in ["-flto", "-flto=thin", "-flto -fuse-ld=gold", "-flto=thin -fuse-ld=lld"] {
        builds_a_sanitized_program(&format!(
            "$CC -Qunused-arguments {flags} -c main.c; $CC -c library.c
             $CC {flags} main.o library.o; $CC {flags} library.o main.o -o program"
        ));
    }
}

#[test]
fn unsanitized_objects_and_partial_links_go_with_any() {
    builds_a_sanitized_program(
        "$CC --memrezz-sanitizer=none -c main.c
         echo 'int other;' >other.c
         export MEMREZZ_SANITIZER=tree
         $CC -r library.c -o library.o
         $CC main.o library.o other.c -o program",
    );
}

#[test]
fn the_link_decides_where_only_libraries_are_instrumented() {
    for (sanitizer, linker) in [("min-shadow", "bfd"), ("tree", "lld"), ("min-shadow", "gold")] {
        builds_a_sanitized_program(&format!(
            "export MEMREZZ_SANITIZER={sanitizer}
             $CC -O2 -fPIC -shared -Wl,--no-undefined library.c -o library.so
             $LLVM/clang -c loader.c
             $CC -fuse-ld={linker} -Wl,--gc-sections loader.o -o program"
        ));
    }
}
