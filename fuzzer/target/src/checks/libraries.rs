//! Whether the target loads a plain copy of a library that its build instrumented.

use crate::loaded::is_instrumented;
use std::path::{Path, PathBuf};
use walkdir::WalkDir;

/// Most targets load nothing else, and then no folder is searched.
const TOOLCHAIN_LIBRARIES: [&str; 5] = ["ld-linux-x86-64", "libc", "libm", "libgcc_s", "libstdc++"];
const BUILD_FILES: [&str; 4] = ["Makefile", "build.ninja", "cmake_install.cmake", "libtool"];
/// How far above the program the top of its build may be, and how far below that a library.
const MAX_DEPTH: usize = 4;
const MAX_SEARCHED_FILES: usize = 50_000;

pub fn check(program: &Path, loaded: &[PathBuf]) -> Option<String> {
    let is_plain = |file: &&PathBuf| {
        library_name(file).is_some_and(|name| !TOOLCHAIN_LIBRARIES.contains(&name))
            && !is_instrumented(file)
    };
    let plain: Vec<_> = loaded.iter().filter(is_plain).collect();
    if plain.is_empty() {
        return None;
    }
    let built = libraries_built_with(program);
    let cause = |plain: &PathBuf| {
        let mut namesakes = built.iter().filter(|own| library_name(own) == library_name(plain));
        let own = namesakes.find(|own| is_instrumented(own))?.canonicalize().ok()?;
        Some(format!(
            "the target loads {}, which is not instrumented, instead of {}; set \
             LD_LIBRARY_PATH={}, or link the library statically",
            plain.display(),
            own.display(),
            own.parent()?.display()
        ))
    };
    plain.into_iter().find_map(cause)
}

/// `libz` for `libz.so.1.2`.
fn library_name(file: &Path) -> Option<&str> {
    let (name, version) = file.file_name()?.to_str()?.rsplit_once(".so")?;
    version.chars().all(|c| c == '.' || c.is_ascii_digit()).then_some(name)
}

/// Those in the program's build tree. Failing that, those beside it or installed with it.
fn libraries_built_with(program: &Path) -> Vec<PathBuf> {
    let program = program.canonicalize().unwrap_or_else(|_| program.to_owned());
    let is_in_build = |folder: &&Path| BUILD_FILES.iter().any(|name| folder.join(name).is_file());
    let folders = program.ancestors().skip(1).take(MAX_DEPTH);
    let top = folders.skip_while(|folder| !is_in_build(folder)).take_while(is_in_build).last();
    let near = [(program.with_file_name(""), 1), (program.with_file_name("../lib"), 1)];
    let roots = near.into_iter().chain(top.map(|top| (top.to_owned(), MAX_DEPTH)));
    let entries = roots.flat_map(|(root, depth)| {
        let walk = WalkDir::new(root).max_depth(depth).into_iter();
        walk.filter_entry(|entry| !["queue", ".git"].iter().any(|name| entry.file_name() == *name))
    });
    let files = entries.take(MAX_SEARCHED_FILES).flatten().map(|entry| entry.into_path());
    files.filter(|file| library_name(file).is_some() && file.is_file()).collect()
}
