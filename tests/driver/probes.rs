//! What `configure` asks of a compiler.

use crate::project::project;

#[test]
fn questions_get_clangs_answers() {
    let project = project();
    for question in [
        "",
        "-v",
        "-V",
        "--version -v",
        "-qversion",
        "-dumpversion",
        "-dumpmachine",
        "-print-search-dirs",
        "-print-prog-name=ld",
        "-print-file-name=libc.so",
        "-c",
        "-c absent.c",
        "-fno-such-flag -c main.c",
        "main.c -o",
        "-Wl,--version",
    ] {
        let [ours, clangs] =
            ["$CC", "$LLVM/clang"].map(|compiler| project.shell(&format!("{compiler} {question}")));
        assert_eq!(ours, clangs, "{question}");
    }
}

#[test]
fn only_functions_that_the_c_library_has_can_be_linked() {
    let project = project();
    // A build would come to rely on any that only the runtime supplied.
    for function in [
        "memcpy",
        "getline",
        "reallocarray",
        "strlcpy",
        "strlcat",
        "wcslcpy",
        "free_sized",
        "cfree",
        "gets_s",
        "pow",
        "floor",
        "_Unwind_Resume",
        "no_such_function",
    ] {
        project.write(
            "probe.c",
            format!("char {function}(void);\nint main(void) {{ return {function}(); }}\n"),
        );
        let [ours, clangs] = ["$CC", "$LLVM/clang"].map(|compiler| {
            project.shell(&format!("{compiler} -w -fno-builtin probe.c")).status == Some(0)
        });
        assert_eq!(ours, clangs, "{function}");
    }
}

#[test]
fn preprocessing_gives_clangs_text() {
    let project = project();
    // These lines count the predefined macros, among which LLVM 22 has `__SANITIZE_ADDRESS__`.
    let without_built_ins = |text: String| {
        text.lines().filter(|line| !line.contains("<built-in>")).collect::<Vec<_>>().join("\n")
    };
    for arguments in ["-E main.c", "-E -P - <library.c", "-E macro.S", "-MM main.c"] {
        assert_eq!(
            without_built_ins(project.run_quietly(&format!("$CC {arguments}"))),
            without_built_ins(project.run(&format!("$LLVM/clang {arguments}"))),
            "{arguments}"
        );
    }
}

#[test]
fn code_can_tell_that_it_is_sanitized_but_is_not_told_to_change() {
    let project = project();
    project.write(
        "probe.c",
        "__has_feature(address_sanitizer) __AFL_COMPILER \
         FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION\n",
    );
    let expand = |flags| project.run_quietly(&format!("$CC -E -P {flags} probe.c"));
    assert_eq!(expand("").trim(), "1 1 FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION");
    assert!(expand("--memrezz-sanitizer=none").trim().starts_with("0 1"));
}
