//! The packages, as a user gets them.

#[path = "../support/mod.rs"]
mod support;

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use support::{cc, output, source, stderr, stdout, succeed};
use tempfile::TempDir;

const NOBODY: u32 = 65534;
const HARNESS: &str = "#include <string>\n\
    extern \"C\" int LLVMFuzzerTestOneInput(const char *data, unsigned long size) {\n\
      return std::string(data, size) == \"bug\" ? data[size] & 1 : 0;\n}\n";

/// A home folder with a space in its path. If the test runs as root, it is another user's.
struct Home(TempDir);

impl Home {
    fn new() -> Self {
        let home = tempfile::Builder::new().prefix("a user's home ").tempdir().unwrap();
        fs::set_permissions(&home, fs::Permissions::from_mode(0o755)).unwrap();
        // Only root can give it away.
        let _ = std::os::unix::fs::chown(&home, Some(NOBODY), Some(NOBODY));
        Self(home)
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn command(&self, programs: &Path, line: &str) -> Command {
        let (owner, mut words) = (self.0.path().metadata().unwrap(), line.split(' '));
        let mut command = Command::new(words.next().unwrap());
        command.args(words).current_dir(&self.0).uid(owner.uid()).gid(owner.gid());
        let path = format!("{}:/usr/bin:/bin", programs.display());
        command.env_clear().env("HOME", self.0.path()).env("PATH", path);
        command
    }

    /// With an empty cache, many compilers start at once; then one of their programs is fuzzed.
    fn compile_and_fuzz(&self, programs: &Path) {
        fs::write(self.path("harness.cc"), HARNESS).unwrap();
        fs::write(self.path("plain.c"), "int main(void) { return 0; }").unwrap();
        let start = |number| {
            let line = format!("memrezz-cc plain.c -o plain{number}");
            self.command(programs, &line).stderr(Stdio::piped()).spawn().unwrap()
        };
        for compiler in Vec::from_iter((0..12).map(start)) {
            let ending = compiler.wait_with_output().unwrap();
            assert!(ending.status.success(), "{}", stderr(&ending));
        }
        succeed(&mut self.command(programs, "memrezz-c++ -fsanitize=fuzzer harness.cc -o harness"));
        let fuzz = "memrezz-fuzz -o out --until-bug -V 120 -- ./harness";
        let ending = output(&mut self.command(programs, fuzz));
        assert_eq!(ending.status.code(), Some(1), "{}", stderr(&ending));
        assert!(stdout(&ending).contains("harness.cc:3"), "{}", stdout(&ending));
        succeed(&mut self.command(programs, "memrezz emulate -- /bin/true"));
    }
}

#[test]
fn the_tarball_and_the_deb_hold_a_whole_install() {
    let (packages, home) = (TempDir::new().unwrap(), Home::new());
    let mut package = Command::new(source("scripts/package"));
    let made = stdout(&succeed(package.arg(cc().parent().unwrap()).arg(packages.path())));
    let [tarball, deb] = made.lines().collect::<Vec<_>>()[..] else { panic!("{made}") };

    fs::create_dir(home.path("my tools")).unwrap();
    let unpack = ["--strip-components=1", "-xf", tarball, "-C"];
    succeed(Command::new("tar").args(unpack).arg(home.path("my tools")));
    let programs = home.path("my tools/bin");
    home.compile_and_fuzz(&programs);

    for (page, phrase) in [
        ("memrezz", "memrezz-triage(1)"),
        ("memrezz-experiment-run", "--slurm"),
        ("memrezz-fuzz", "--until-bug"),
        ("memrezz-c++", "--memrezz-sanitizer"),
    ] {
        let text = stdout(&succeed(&mut home.command(&programs, &format!("man {page}"))));
        assert!(text.contains(phrase) && text.contains("Example"), "{text}");
    }
    let complete = ". \"$0\"; COMP_WORDS=(memrezz tri); COMP_CWORD=1; _memrezz memrezz tri memrezz; echo $COMPREPLY";
    let script = home.path("my tools/share/bash-completion/completions/memrezz");
    assert_eq!(
        stdout(&succeed(Command::new("bash").args(["-c", complete]).arg(script))),
        "triage\n"
    );

    let listing = stdout(&succeed(Command::new("dpkg-deb").args(["--contents", deb])));
    assert!(
        listing.contains("./usr/bin/memrezz-c++ -> memrezz-cc") && listing.contains("memrezz.1.gz")
    );
    let depends = stdout(&succeed(Command::new("dpkg-deb").args(["--field", deb, "Depends"])));
    let clang = concat!("clang-", env!("MEMREZZ_LLVM_MAJOR"));
    assert!(depends.contains("libc6 (>= ") && depends.contains(clang), "{depends}");
}

#[test]
fn the_three_programs_that_cargo_installs_are_enough() {
    let home = Home::new();
    succeed(&mut home.command(Path::new("/bin"), "mkdir bin"));
    for name in ["memrezz", "memrezz-cc", "memrezz-fuzz"] {
        // By another process, so that no child of this one inherits it open for writing.
        succeed(Command::new("cp").arg(cc().with_file_name(name)).arg(home.path("bin")));
    }
    home.compile_and_fuzz(&home.path("bin"));
}

#[test]
fn every_command_has_help_with_an_example_and_a_version_and_obeys_no_color() {
    for name in ["memrezz", "memrezz-cc", "memrezz-c++", "memrezz-fuzz"] {
        let ask = |flag| {
            let mut command = Command::new(cc().with_file_name(name));
            stdout(&succeed(command.arg(flag).env("CLICOLOR_FORCE", "1").env("NO_COLOR", "1")))
        };
        assert!(ask("--help").contains("Example") && !ask("--help").contains('\x1b'), "{name}");
        assert!(ask("--help").matches("\n  -V").count() <= 1, "{name}");
        assert!(ask("--version").ends_with(&format!("{name} {}\n", env!("CARGO_PKG_VERSION"))));
    }
}

#[test]
fn a_closed_stdout_is_no_error() {
    for line in ["subject list", "path afl-plugin"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        succeed(Command::new(env!("CARGO_BIN_EXE_memrezz")).args(line.split(' ')).stdout(writer));
    }
}
