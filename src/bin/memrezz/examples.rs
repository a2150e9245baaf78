//! The examples in `memrezz --help`. Each command shows those that begin with its name.

use clap::Command;

const EXAMPLES: &[&str] = &[
    "memrezz batch -o out -V 600 -j 4 fuzz-build",
    "memrezz blockers out",
    "memrezz compare-executors out/default/queue -- ./parser @@",
    "memrezz coverage -i out -o coverage -- ./parser-coverage @@",
    "memrezz distill -i out -o corpus -- ./parser @@",
    "memrezz distill --add -i out -o corpus -- ./parser @@",
    "memrezz doctor",
    "memrezz doctor -- ./parser @@",
    "memrezz emulate -- xmllint --noout page.xml",
    "memrezz experiment run mine.toml",
    "memrezz experiment run mine.toml --slurm --sbatch=--partition=long",
    "memrezz experiment report mine.toml",
    "memrezz minimize -i crash -o small -- ./parser @@",
    "memrezz path afl-plugin",
    "memrezz replay corpus crash -- ./parser @@",
    "memrezz report out",
    "memrezz report out --sarif bugs.sarif",
    "memrezz setup ~/.local",
    "memrezz status out",
    "memrezz status s3://bucket/parser",
    "memrezz subject list",
    "memrezz subject unpack cjson cjson-source",
    "memrezz subject build zlib",
    "memrezz subject test zlib",
    "memrezz subject reproduce cjson",
    "memrezz throughput --executor fork corpus -- ./parser @@",
    "memrezz triage -i afl-out -o out -- ./parser @@",
];

/// From source to report, for the top of the help.
const OVERVIEW: &str = "\
Example:
  memrezz-cc -O2 parser.c -o parser
  memrezz-fuzz -i seeds -o out --until-bug -- ./parser @@
  memrezz report out";

pub fn add(memrezz: Command) -> Command {
    memrezz.after_help(OVERVIEW).mut_subcommands(|inner| add_below("memrezz", inner))
}

fn add_below(parent: &str, command: Command) -> Command {
    let name = format!("{parent} {}", command.get_name());
    let is_own = |example: &&&str| format!("{example} ").starts_with(&format!("{name} "));
    let own: Vec<_> = EXAMPLES.iter().filter(is_own).copied().collect();
    let title = if own.len() == 1 { "Example" } else { "Examples" };
    let command = match command.get_after_help() {
        None => command.after_help(format!("{title}:\n  {}", own.join("\n  "))),
        Some(_) => command,
    };
    command.mut_subcommands(|inner| add_below(&name, inner))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assert_has_examples(command: &Command) {
        let text = command.get_after_help().unwrap().to_string();
        assert!(command.is_hide_set() || text.contains("  memrezz "), "{}", command.get_name());
        command.get_subcommands().for_each(assert_has_examples);
    }

    #[test]
    fn every_command_has_an_example_and_every_example_parses() {
        assert_has_examples(&crate::command());
        for example in EXAMPLES {
            let parsed = crate::command().try_get_matches_from(example.split(' '));
            assert!(parsed.is_ok(), "{example}: {}", parsed.unwrap_err());
        }
    }
}
