//! The packages, as a user gets them.

#[path = "../support/mod.rs"]
mod support;

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use support::{Running, UNTIL_BUG, Workspace, cc, finish, source, stdout, succeed};

const NOBODY: u32 = 65534;
const HARNESS: &str = "#include <string>\n\
    extern \"C\" int LLVMFuzzerTestOneInput(const char *data, unsigned long size) {\n\
      return std::string(data, size) == \"bug\" ? data[size] & 1 : 0;\n}\n";

/// A home folder with a space in its path. If the test runs as root, it is another user's.
fn home() -> Workspace {
    let home = Workspace::named("a user's home ");
    fs::set_permissions(home.root(), fs::Permissions::from_mode(0o755)).unwrap();
    // Only root can give it away.
    let _ = std::os::unix::fs::chown(home.root(), Some(NOBODY), Some(NOBODY));
    home
}

impl Workspace {
    fn as_owner(&self, programs: &Path, line: &str) -> Command {
        let (owner, (program, args)) =
            (self.root().metadata().unwrap(), line.split_once(' ').unwrap());
        let mut command = self.command(program, args);
        let path = format!("{}:/usr/bin:/bin", programs.display());
        command.env_clear().env("HOME", self.root()).env("PATH", path);
        command.uid(owner.uid()).gid(owner.gid());
        command
    }

    /// With an empty cache, many compilers start at once; then a harness and the demo are fuzzed.
    fn compile_and_fuzz(&self, programs: &Path) {
        self.write("harness.cc", HARNESS);
        self.write("plain.c", "int main(void) { return 0; }");
        let start = |number| {
            let line = format!("memrezz-cc plain.c -o plain{number}");
            Running::start(&mut self.as_owner(programs, &line))
        };
        for compiler in Vec::from_iter((0..12).map(start)) {
            compiler.wait().expect(0, "");
        }
        succeed(
            &mut self.as_owner(programs, "memrezz-c++ -fsanitize=fuzzer harness.cc -o harness"),
        );
        let fuzz = format!("memrezz-fuzz -o out {UNTIL_BUG} -- ./harness");
        let ending = finish(&mut self.as_owner(programs, &fuzz));
        assert!(ending.expect(1, "").stdout.contains("harness.cc:3"), "{}", ending.text);
        finish(&mut self.as_owner(programs, "./harness -seed=1 -runs=1000000 -max_len=8"))
            .expect(1, "Test unit written to ./crash-");

        self.copy("targets/demo");
        succeed(&mut self.as_owner(programs, "memrezz-cc -O2 query.c -o query"));
        let fuzz = format!("memrezz-fuzz -i seeds -o demo {UNTIL_BUG} -- ./query @@");
        finish(&mut self.as_owner(programs, &fuzz)).expect(1, "heap-buffer-overflow in decode");
        succeed(&mut self.as_owner(programs, "memrezz emulate -- /bin/true"));
    }
}

#[test]
fn the_tarball_and_the_deb_hold_a_whole_install() {
    let (packages, home) = (Workspace::empty(), home());
    let mut package = Command::new(source("scripts/package"));
    let made = stdout(&succeed(package.arg(cc().parent().unwrap()).arg(packages.root())));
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
        let text = stdout(&succeed(&mut home.as_owner(&programs, &format!("man {page}"))));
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
    let home = home();
    succeed(&mut home.as_owner(Path::new("/bin"), "mkdir bin"));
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
        let mut command = Command::new(env!("CARGO_BIN_EXE_memrezz"));
        Running::spawn(command.args(line.split(' ')).stdout(writer)).wait().expect(0, "");
    }
}
