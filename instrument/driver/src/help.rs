//! What the compilers say about themselves. They pass their arguments on, so clap only describes them.

use clap::{Arg, ArgAction, Command};
use memrezz_abi::module::{Feedback, Sanitizer};

const EXAMPLES: &str = "\
Examples:
  memrezz-cc -O2 parser.c -o parser
  memrezz-c++ -O2 -fsanitize=fuzzer harness.cc -o harness
  ./configure CC=memrezz-cc CXX=memrezz-c++ && make

Each setting is a variable too: MEMREZZ_SANITIZER, MEMREZZ_FEEDBACK, MEMREZZ_STATIC_FILTER,
MEMREZZ_KEEP_BRANCHES, MEMREZZ_STATS and MEMREZZ_COVERAGE. A flag wins over its variable.
`--help-hidden` lists clang's own options.";

pub fn command(name: &'static str) -> Command {
    let flag = |name: &'static str, help: &'static str| Arg::new(name).long(name).help(help);
    let choice = |name, help, values: &'static [&'static str]| {
        let flag = flag(name, help).value_name("VALUE").require_equals(true);
        flag.default_value(values[0]).value_parser(values.to_vec())
    };
    let switch = |name, help| flag(name, help).action(ArgAction::SetTrue);
    Command::new(name)
        .about("Compiles C and C++ with MemRezz's checks and feedback")
        .version(env!("CARGO_PKG_VERSION"))
        .disable_help_flag(true)
        .disable_version_flag(true)
        .after_help(EXAMPLES)
        .args([
            Arg::new("ARGUMENT").num_args(0..).help("As for clang"),
            choice("memrezz-sanitizer", "How accesses are checked", Sanitizer::NAMES),
            choice("memrezz-feedback", "What a logged access turns into", Feedback::NAMES),
            choice("memrezz-static-filter", "With 0, log every access", &["1", "0"]),
            choice("memrezz-keep-branches", "With 0, let the optimiser merge tests", &["1", "0"]),
            switch("memrezz-stats", "Print how many accesses were checked, logged and skipped"),
            switch("memrezz-coverage", "Build for `memrezz coverage`"),
            switch("help", "Print help"),
            switch("version", "Print the versions of clang and MemRezz"),
        ])
}
