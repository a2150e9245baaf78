//! The libraries of libFuzzer, AFL++ and ASan that a link may name. The runtime takes their place.

/// How their names start, after `lib`, and whether each has a harness's `main`.
const LIBRARIES: [(&str, bool); 9] = [
    ("clang_rt.fuzzer_no_main", false),
    ("clang_rt.fuzzer_interceptors", false),
    ("clang_rt.fuzzer", true),
    ("clang_rt.asan", false),
    ("clang_rt.lsan", false),
    ("Fuzzer.", true),
    ("FuzzingEngine.", true),
    ("AFLDriver.", true),
    ("asan.", false),
];

/// For one of them, as a path or after `-l`: whether it has that `main`.
pub fn has_main(word: &str) -> Option<bool> {
    let searched = word.strip_prefix("-l").filter(|name| !name.starts_with(':'));
    let file = match searched {
        Some(name) => format!("lib{name}.a"),
        None if word.starts_with('-') && !word.starts_with("-l:") => return None,
        None => word.trim_start_matches("-l:").rsplit('/').next()?.to_owned(),
    };
    let name = file.strip_prefix("lib").filter(|it| it.ends_with(".a") || it.ends_with(".so"))?;
    LIBRARIES.iter().find(|(start, _)| name.starts_with(start)).map(|&(_, has_main)| has_main)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_library_is_known_however_it_is_named() {
        let mains = ["/l/libclang_rt.fuzzer-x86_64.a", "-lFuzzingEngine", "-l:libFuzzer.a"];
        assert_eq!(mains.map(has_main), [Some(true); 3]);
        assert_eq!(["libclang_rt.fuzzer_no_main.a", "-lasan"].map(has_main), [Some(false); 2]);
        let others = ["-lFuzzerTools", "-L/l/libFuzzer.a", "libFuzzer.o", "-lasanify"];
        assert_eq!(others.map(has_main), [None; 4]);
    }
}
