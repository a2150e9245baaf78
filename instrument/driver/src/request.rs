//! Reads what a command line asks of the compiler.

use crate::clang::Language;
use crate::peers;
use anyhow::{Result, bail, ensure};
use memrezz_abi::module::{COVERAGE_LISTS, DECLINES_CHECKS, POINTER_CHECKS};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// Options whose value is the next argument, which is therefore no input file.
#[rustfmt::skip]
const TAKE_A_VALUE: &[&str] = &[
    "-o", "-x", "-D", "-U", "-I", "-L", "-B", "-F", "-T", "-A", "-e", "-u", "-z", "-l", "-MF", "-MT", "-MQ", "-MJ",
    "-include", "-include-pch", "-imacros", "-isystem", "-isystem-after", "-idirafter", "-iquote", "-iprefix",
    "-isysroot", "-iwithprefix", "-iwithprefixbefore", "-iwithsysroot", "-ivfsoverlay", "-cxx-isystem",
    "-Xclang", "-Xlinker", "-Xassembler", "-Xpreprocessor", "-Xanalyzer", "-mllvm", "-target", "-arch", "-rpath",
    "-resource-dir", "-working-directory", "-dumpdir", "-serialize-diagnostics", "--serialize-diagnostics",
    "--sysroot", "--param", "--config", "--output", "--language", "--include",
];
/// With one of these, clang runs no linker.
#[rustfmt::skip]
const LINK_NOTHING: &[&str] = &[
    "-c", "-S", "-E", "-M", "-MM", "--compile", "--assemble", "--preprocess", "--dependencies", "--user-dependencies",
    "-fsyntax-only", "--precompile", "-fmodule-header", "--analyze", "-emit-ast", "-extract-api", "--emit-static-lib",
];
#[rustfmt::skip]
const SOURCE_EXTENSIONS: &[&str] = &[
    "c", "i", "C", "cc", "CC", "cp", "cpp", "CPP", "cxx", "CXX", "c++", "C++", "ii", "ccm", "cppm", "cxxm", "c++m", "iim",
];
/// MemRezz does the work of these.
const OWN_SANITIZERS: &[&str] =
    &["address", "leak", "pointer-compare", "pointer-subtract", "fuzzer", "fuzzer-no-link"];
/// These own the heap or the address space, as the runtime does.
const RIVAL_SANITIZERS: &[&str] = &[
    "memory",
    "thread",
    "hwaddress",
    "kernel-address",
    "kernel-memory",
    "kernel-hwaddress",
    "dataflow",
    "scudo",
    "safe-stack",
];
/// Flags that start so tune ASan or libFuzzer, neither of which is there.
const NEEDLESS: &[&str] = &[
    "-fsanitize-address-",
    "-fno-sanitize-address-",
    "-fsanitize-coverage",
    "-fno-sanitize-coverage",
    "-shared-libasan",
    "-shared-libsan",
    "-static-libasan",
];

/// What a link makes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Product {
    Program,
    Library,
    Object,
}

impl Product {
    fn asked_of_linker(word: &str) -> Option<Self> {
        match word {
            "-r" | "-i" | "-Ur" | "--relocatable" => Some(Self::Object),
            "-shared" | "--shared" | "-Bshareable" => Some(Self::Library),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Request {
    /// What clang gets, up to any `--`.
    pub arguments: Vec<OsString>,
    /// The `--` and the files after it.
    pub trailing: Vec<OsString>,
    pub ignore_lists: Vec<String>,
    /// The allow lists, and the ignore lists.
    pub coverage_lists: [Vec<String>; 2],
    /// For comparisons, and for subtractions.
    pub checks_pointer_pairs: [bool; 2],
    /// Whether some input is C or C++, not assembly or an object.
    pub has_source: bool,
    /// Which of the arguments are files that go straight to the linker.
    pub linker_files: Vec<usize>,
    pub reads_stdin: bool,
    pub only_preprocesses: bool,
    /// `None` if nothing is linked.
    pub product: Option<Product>,
    /// Where a link puts that.
    pub output: PathBuf,
    pub links_harness: bool,
    /// By its file, rather than by `-fsanitize=fuzzer`.
    pub names_libfuzzer: bool,
    pub omits_default_libraries: bool,
    pub saves_temporaries: bool,
    /// `-fno-sanitize=address` came last.
    pub declines_checks: bool,
    /// `-fsanitize-recover=address` came last.
    pub recovers: bool,
    asks_for_address: bool,
    asks_for_leak: bool,
}

#[derive(PartialEq)]
enum Input {
    Source,
    Header,
    Other,
}

impl Input {
    fn of(path: &str, language: &str) -> Self {
        let extension =
            Path::new(path).extension().and_then(|extension| extension.to_str()).unwrap_or("");
        match (language, extension) {
            ("none", "h" | "H" | "hh" | "hpp" | "hxx") => Self::Header,
            ("none", _) if SOURCE_EXTENSIONS.contains(&extension) => Self::Source,
            _ if language.ends_with("header") => Self::Header,
            _ if language.starts_with('c') => Self::Source,
            _ => Self::Other,
        }
    }
}

impl Request {
    pub fn read(arguments: Vec<OsString>) -> Result<Self> {
        let (mut request, mut arguments) = (Self::default(), arguments.into_iter());
        let (mut inputs, mut language) = (Vec::new(), String::from("none"));
        let (mut links, mut product) = (true, Product::Program);
        let (mut static_flag, mut narrow_flag) = (None, None);
        request.output = "a.out".into();
        while let Some(argument) = arguments.next() {
            let Some(argument) = request.without_peers(argument, &mut arguments) else {
                inputs.push(Input::Other);
                continue;
            };
            let flag = argument.to_string_lossy().into_owned();
            let value = TAKE_A_VALUE.contains(&flag.as_str()).then(|| arguments.next()).flatten();
            // Clang must report the missing value, not take an added argument for it.
            links &= value.is_some() || !TAKE_A_VALUE.contains(&flag.as_str());
            let text = value.as_deref().unwrap_or_default().to_string_lossy().into_owned();
            if let Some(path) = output_in(&argument, value.as_deref()) {
                request.output = path.into();
            }
            request.only_preprocesses |= flag == "-E";
            match flag.split_once('=').unwrap_or((&flag, &text)) {
                ("--", _) => {
                    let paths = arguments.as_slice().iter().map(|path| path.to_string_lossy());
                    inputs.extend(paths.map(|path| Input::of(&path, &language)));
                    request.trailing = [argument].into_iter().chain(arguments).collect();
                    break;
                }
                (kind @ ("-fsanitize" | "-fno-sanitize"), list) => {
                    request.read_sanitizers(kind, list)?;
                    continue;
                }
                ("-fsanitize-ignorelist" | "-fsanitize-blacklist", path) => {
                    request.ignore_lists.push(path.to_owned());
                    continue;
                }
                ("-fno-sanitize-ignorelist" | "-fno-sanitize-blacklist", _) => {
                    request.ignore_lists.clear()
                }
                ("-fsanitize-coverage-allowlist" | "-fsanitize-coverage-whitelist", path) => {
                    request.coverage_lists[0].push(path.to_owned());
                    continue;
                }
                ("-fsanitize-coverage-ignorelist" | "-fsanitize-coverage-blacklist", path) => {
                    request.coverage_lists[1].push(path.to_owned());
                    continue;
                }
                (kind @ ("-fsanitize-recover" | "-fno-sanitize-recover"), list)
                    if list.split(',').any(|name| name == "address" || name == "all") =>
                {
                    request.recovers = kind == "-fsanitize-recover";
                }
                _ if NEEDLESS.iter().any(|start| flag.starts_with(start)) => continue,
                ("-x" | "--language", name) => name.clone_into(&mut language),
                (name, _) if name.starts_with("-x") => name[2..].clone_into(&mut language),
                ("-target" | "--target", target) => ensure!(
                    target.starts_with("x86_64") && target.contains("linux"),
                    unsupported(target)
                ),
                ("-m32" | "-mx32" | "-m16", _) => narrow_flag = Some(flag.clone()),
                ("-m64", _) => narrow_flag = None,
                ("-save-temps" | "--save-temps", _) => request.saves_temporaries = true,
                ("-static" | "--static" | "-static-pie", _) => static_flag = Some(flag.clone()),
                ("-nostdlib" | "--no-standard-libraries" | "-nodefaultlibs" | "-nolibc", _) => {
                    request.omits_default_libraries = true
                }
                (name, _) if LINK_NOTHING.contains(&name) => links = false,
                ("-shared" | "--shared", _) => product = Product::Library,
                ("-r", _) => product = Product::Object,
                _ if flag == "-Xlinker" || flag.starts_with("-Wl,") => {
                    let mut words = flag.split(',').chain([text.as_str()]);
                    product = words.find_map(Product::asked_of_linker).unwrap_or(product);
                    inputs.push(Input::Other);
                }
                _ if flag.starts_with("-l") => inputs.push(Input::Other),
                _ if flag == "-" || !flag.starts_with('-') => {
                    let input = Input::of(&flag, &language);
                    if input == Input::Other && language == "none" {
                        request.linker_files.push(request.arguments.len());
                    }
                    request.reads_stdin |= flag == "-" || flag == "/dev/stdin";
                    inputs.push(input)
                }
                _ => {}
            }
            request.arguments.extend([argument].into_iter().chain(value));
        }
        if let Some(flag) = narrow_flag {
            bail!(unsupported(&flag));
        }
        request.has_source = inputs.iter().any(|input| *input != Input::Other);
        links &= inputs.iter().any(|input| *input != Input::Header);
        request.product = links.then_some(product);
        if let Some(flag) = static_flag.filter(|_| request.product == Some(Product::Program)) {
            bail!(
                "{flag} cannot work: MemRezz checks calls into the C library by standing in for its functions, which takes \
                 dynamic linking. Drop {flag}; your own libraries can stay static"
            );
        }
        Ok(request)
    }

    /// Takes the [`peers`] out of an argument, and of the value that may be next among the `rest`.
    fn without_peers(
        &mut self,
        argument: OsString,
        rest: &mut std::vec::IntoIter<OsString>,
    ) -> Option<OsString> {
        let mut is_peer = |word: &[u8]| {
            let has_main = peers::has_main(&String::from_utf8_lossy(word));
            self.names_libfuzzer |= has_main == Some(true);
            self.links_harness |= has_main == Some(true);
            has_main.is_some()
        };
        let value = rest.as_slice().first().map(|value| value.as_bytes()).unwrap_or_default();
        match argument.as_bytes() {
            b"-Xlinker" if is_peer(value) => rest.next().and(None),
            b"-l" if is_peer(&[b"-l", value].concat()) => rest.next().and(None),
            list if list.starts_with(b"-Wl,") => {
                let words: Vec<_> =
                    list.split(|&byte| byte == b',').filter(|it| !is_peer(it)).collect();
                (words.len() > 1).then(|| OsStr::from_bytes(&words.join(&b',')).to_owned())
            }
            word => (!is_peer(word)).then(|| argument.clone()),
        }
    }

    /// As for AFL++'s compiler, the variable `AFL_USE_LSAN` stands for `-fsanitize=leak`.
    pub fn ask_for_leak_checks(&mut self) {
        self.asks_for_leak = true;
    }

    pub fn has(&self, flag: &str) -> bool {
        self.arguments.iter().any(|argument| argument == flag)
    }

    /// The variables that tell the pass of flags which clang does not.
    pub fn for_pass(&self) -> impl Iterator<Item = (&'static str, String)> {
        let switches = [DECLINES_CHECKS, POINTER_CHECKS[0], POINTER_CHECKS[1]]
            .into_iter()
            .zip([self.declines_checks].into_iter().chain(self.checks_pointer_pairs));
        let lists =
            COVERAGE_LISTS.into_iter().zip(self.coverage_lists.each_ref().map(|it| it.join("\n")));
        switches.map(|(name, is_on)| (name, u8::from(is_on).to_string())).chain(lists)
    }

    pub fn linker_files_mut(&mut self) -> impl Iterator<Item = &mut OsString> {
        let is_file = |index: &usize| self.linker_files.binary_search(index).is_ok();
        let arguments = self.arguments.iter_mut().enumerate();
        arguments.filter_map(move |(index, argument)| is_file(&index).then_some(argument))
    }

    /// Whether the link has a C++ library that may be an archive.
    pub fn has_static_cxx_library(&self, language: Language) -> bool {
        let names_it = |argument: &OsString| {
            let ends = ["-lstdc++", "-lc++", "libstdc++.a", "libc++.a"];
            let is_library = |word: &str| ends.iter().any(|end| word.ends_with(end));
            argument.to_string_lossy().split(',').any(is_library)
        };
        let is_implied = matches!(language, Language::Cxx)
            && !self.omits_default_libraries
            && !self.has("-nostdlib++");
        is_implied && self.has("-static-libstdc++") || self.arguments.iter().any(names_it)
    }

    /// As for clang, either sanitizer brings leak checks, whatever is said of the other.
    pub fn checks_leaks(&self) -> bool {
        self.asks_for_address || self.asks_for_leak
    }

    /// Passes on the sanitizers that are clang's to provide, such as `undefined`.
    fn read_sanitizers(&mut self, flag: &str, list: &str) -> Result<()> {
        let is_on = flag == "-fsanitize";
        for name in list.split(',') {
            match name {
                "address" => (self.asks_for_address, self.declines_checks) = (is_on, !is_on),
                "leak" => self.asks_for_leak = is_on,
                "all" if !is_on => {
                    (self.declines_checks, self.links_harness) = (true, false);
                    (self.asks_for_address, self.asks_for_leak) = (false, false);
                }
                "fuzzer" => self.links_harness = is_on,
                "pointer-compare" => self.checks_pointer_pairs[0] = is_on,
                "pointer-subtract" => self.checks_pointer_pairs[1] = is_on,
                _ => ensure!(
                    !is_on || !RIVAL_SANITIZERS.contains(&name),
                    "-fsanitize={name} cannot share a program with MemRezz's runtime; make that build with clang itself"
                ),
            }
        }
        let others: Vec<_> =
            list.split(',').filter(|name| !OWN_SANITIZERS.contains(name)).collect();
        if !others.is_empty() {
            self.arguments.push(format!("{flag}={}", others.join(",")).into());
        }
        Ok(())
    }
}

/// The path that an argument, with the `value` after it, gives for the output.
fn output_in<'a>(argument: &'a OsStr, value: Option<&'a OsStr>) -> Option<&'a OsStr> {
    match argument.as_bytes() {
        b"-o" | b"--output" => value,
        flag if flag.starts_with(b"-objc") || flag.starts_with(b"-object") => None,
        flag => flag.strip_prefix(b"--output=").or(flag.strip_prefix(b"-o")).map(OsStr::from_bytes),
    }
}

fn unsupported(what: &str) -> String {
    format!("cannot build for {what}: MemRezz supports x86-64 Linux only")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(line: &str) -> Result<Request> {
        Request::read(line.split(' ').map(OsString::from).collect())
    }

    #[test]
    fn only_a_link_of_a_program_gets_the_runtime() {
        for line in [
            "a.c",
            "a.o -o b",
            "-xc - -o a",
            "-lmain",
            "-- a.c",
            "-MD -MF a.d a.c",
            "-Wl,--whole-archive,a.a",
        ] {
            assert_eq!(read(line).unwrap().product, Some(Product::Program), "{line}");
        }
        let others = [
            "-c a.c",
            "-v",
            "--version",
            "-o a -I b",
            "a.h",
            "-x c++-header a",
            "-shared a.o",
            "-r a.o",
            "-Wl,-r a.o",
            "-Xlinker -r a.o",
            "-Wl,-Bshareable a.o",
            "-MM a.c",
            "--assemble a.c",
            "--dependencies a.c",
            "-fmodule-header=user a",
            "a.c -o",
        ];
        for line in others {
            assert_ne!(read(line).unwrap().product, Some(Product::Program), "{line}");
        }
    }

    #[test]
    fn its_own_sanitizers_are_taken_out_and_others_stay() {
        let request = read("-fsanitize=address,undefined,fuzzer -fsanitize-address-use-after-scope -fsanitize=leak a.c").unwrap();
        assert_eq!(request.arguments, ["-fsanitize=undefined", "a.c"]);
        assert!(request.links_harness && !request.declines_checks);
        assert!(!read("-fsanitize=fuzzer-no-link a.c").unwrap().links_harness);
        assert!(read("-fsanitize=address -fno-sanitize=address a.c").unwrap().declines_checks);
    }

    #[test]
    fn address_and_leak_each_bring_leak_checks_until_they_are_declined() {
        for (line, checks_leaks) in [
            ("-fsanitize=fuzzer", false),
            ("-fsanitize=fuzzer,address", true),
            ("-fsanitize=leak -fno-sanitize=address", true),
            ("-fsanitize=address -fno-sanitize=leak", true),
            ("-fsanitize=address -fno-sanitize=undefined,address", false),
            ("-fsanitize=address,leak -fno-sanitize=all", false),
            ("-fno-sanitize=all -fsanitize=leak", true),
        ] {
            assert_eq!(read(line).unwrap().checks_leaks(), checks_leaks, "{line}");
        }
    }

    #[test]
    fn only_asans_own_library_is_dropped() {
        assert_eq!(read("a.o -lasan -lasana").unwrap().arguments, ["a.o", "-lasana"]);
    }

    #[test]
    fn sources_are_known_by_clangs_extensions() {
        for file in ["a.c", "a.CC", "a.CXX", "a.C++", "a.ccm", "a.cxxm"] {
            assert!(read(file).unwrap().has_source, "{file}");
        }
        assert!(!read("a.s a.o").unwrap().has_source);
    }

    #[test]
    fn the_last_word_size_counts() {
        assert!(read("-m32 -m64 a.c").is_ok());
        assert!(read("-m64 -m32 a.c").is_err());
    }

    #[test]
    fn a_value_is_never_read_as_a_flag() {
        let request = read("-o -static -Xclang -c a.c").unwrap();
        assert_eq!((request.product, request.output), (Some(Product::Program), "-static".into()));
        assert_eq!(request.arguments.len(), 5);
    }

    #[test]
    fn what_cannot_work_is_refused_with_the_reason() {
        for (line, reason) in [
            ("-static a.c", "dynamic linking"),
            ("-m32 -c a.c", "x86-64"),
            ("-fsanitize=thread a.c", "clang itself"),
        ] {
            assert!(read(line).unwrap_err().to_string().contains(reason), "{line}");
        }
        assert!(read("-static -c a.c").is_ok());
    }
}
