//! Mistakes in a companion's build, after which it would find nothing, or bugs that are none.

use memrezz_target::executor::{ChannelExecutor, Companion};
use memrezz_target::{Sanitizer, loaded};
use std::path::{Path, PathBuf};

/// MSan knows what the functions of these do.
const UNDERSTOOD_LIBRARIES: [&str; 4] = ["ld-linux-x86-64.so", "libc.so", "libm.so", "libgcc_s.so"];

pub fn check(companion: &Companion, target: &ChannelExecutor) -> Vec<String> {
    let program = companion.target().program.display();
    match companion.sanitizer {
        None => vec![format!(
            "{program} has none of clang's sanitizers, so it adds little; \
             build it with clang and -fsanitize=memory, undefined or address"
        )],
        Some(Sanitizer::Memory) => {
            let warning = |library: PathBuf| {
                format!(
                    "{program} loads {}, which was not built with MSan, so what it writes will be \
                     reported as uninitialised; build it with -fsanitize=memory too",
                    library.display()
                )
            };
            libraries_without_msan(companion, target).into_iter().map(warning).collect()
        }
        Some(_) => Vec::new(),
    }
}

/// Only those that the target loads too: the sanitizer and libFuzzer bring others of their own.
fn libraries_without_msan(companion: &Companion, target: &ChannelExecutor) -> Vec<PathBuf> {
    let name = |file: &Path| file.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let used: Vec<String> = target.loaded_files().iter().map(|file| name(file)).collect();
    let mut libraries = companion.loaded_files();
    libraries.retain(|library| {
        let name = name(library);
        name.contains(".so")
            && used.contains(&name)
            && !UNDERSTOOD_LIBRARIES.iter().any(|known| name.starts_with(known))
            && !loaded::imports(library, "__msan_")
    });
    libraries
}
