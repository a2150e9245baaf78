//! `memrezz coverage`.

mod objects;
mod profiling;
mod totals;

use crate::llvm::Llvm;
use crate::text::{counted, say};
use anyhow::{Context, Result, ensure};
use memrezz_output::finder::{self, Wanted};
use memrezz_target::terminal::shown;
use memrezz_target::tool::{Setup, TargetArgs, output_of};
use profiling::Fault;
use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use xxhash_rust::xxh3::xxh3_128;

const MAX_NOTES: usize = 10;

const EXAMPLE: &str = "\
Example:
  memrezz-cc --memrezz-coverage parser.c -o parser-coverage
  memrezz coverage -i out -o coverage -- ./parser-coverage @@";

#[derive(clap::Args)]
#[command(after_help = EXAMPLE)]
pub struct Args {
    /// A folder of inputs, one input, or a campaign's output folder. Repeatable
    #[arg(short = 'i', value_name = "CORPUS", required = true)]
    corpora: Vec<PathBuf>,
    /// The folder for coverage.lcov and html/
    #[arg(short = 'o', value_name = "DIR", default_value = "coverage")]
    output: PathBuf,
    /// Also cover this library, which the target opens with dlopen. Repeatable
    #[arg(long = "object", value_name = "FILE")]
    objects: Vec<PathBuf>,
    #[command(flatten)]
    target: TargetArgs,
}

pub fn run(args: &Args, llvm: &Llvm) -> Result<()> {
    let inputs = distinct_inputs(&args.corpora)?;
    let setup = Setup::for_any_build(&args.target, &inputs, None)?;
    // LLVM derives most counts on the assumption that functions return.
    ensure!(
        !setup.target.uses_socket,
        "a server's run ends while it waits, so its lines cannot be counted; `memrezz blockers` shows what it does not reach"
    );
    let objects = objects::find(&setup.target, &args.objects)?;
    let (profdata, cov) = (llvm.tool("llvm-profdata")?, llvm.tool("llvm-cov")?);
    let cannot_write = || format!("cannot write to {}; choose another -o", args.output.display());
    fs::create_dir_all(&args.output).with_context(cannot_write)?;

    let profile = args.output.join("coverage.profdata");
    let left_out = profiling::profile(&setup, &inputs, &profdata, &profile)?;
    note_left_out(&left_out);
    ensure!(
        left_out.len() < inputs.len(),
        "no input ran to its end; run the target by hand to see why, and check its arguments"
    );

    let llvm_cov = |verb: &str| {
        let mut command = Command::new(&cov);
        command.arg(verb).arg("-instr-profile").arg(&profile);
        command.args(objects.iter().flat_map(|object| [Path::new("-object"), object]));
        command
    };
    let (lcov_file, pages) = (args.output.join("coverage.lcov"), args.output.join("html"));
    let lcov = fs::File::create(&lcov_file).with_context(cannot_write)?;
    output_of(llvm_cov("export").arg("-format=lcov").stdout(lcov))?;
    let mut show = llvm_cov("show");
    show.args(["-format=html", "-show-branches=count", "-show-instantiations=false"]);
    output_of(show.arg("-output-dir").arg(&pages))?;

    say(&format!("{} of {}", inputs.len() - left_out.len(), counted(inputs.len(), "input")));
    say(&totals::of(&String::from_utf8_lossy(&fs::read(&lcov_file)?)));
    say(&format!("wrote {} and {}", shown(&lcov_file), shown(&pages.join("index.html"))));
    Ok(())
}

/// The instances of a campaign hold many of the same inputs, which must count once.
fn distinct_inputs(corpora: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let (mut distinct, mut seen) = (Vec::new(), HashSet::new());
    for path in finder::find(corpora, Wanted::Corpus)? {
        if seen.insert(xxh3_128(&finder::read(&path)?)) {
            distinct.push(path);
        }
    }
    Ok(distinct)
}

fn note_left_out(left_out: &[(&PathBuf, Fault)]) {
    for (input, fault) in left_out.iter().take(MAX_NOTES) {
        say(&format!("left out {}, which {fault}", shown(input)));
    }
    if left_out.len() > MAX_NOTES {
        say(&format!("and {} more", left_out.len() - MAX_NOTES));
    }
}
