//! `memrezz report`.

mod charts;
mod closest;
mod page;
mod positions;
mod sarif;
mod source;

use crate::campaign::Campaign;
use crate::text::{counted, one_line, say};
use anyhow::{Context, Result};
use std::fs;
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
pub struct Args {
    /// The output folder of a campaign, or of `memrezz triage`
    #[arg(value_name = "OUT")]
    output: PathBuf,
    /// Where to write the page [default: OUT/report.html, unless --sarif is given]
    #[arg(short = 'o', long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Write the bugs as SARIF 2.1.0, for code scanning
    #[arg(long, value_name = "FILE")]
    sarif: Option<PathBuf>,
    /// The folder that SARIF's paths are relative to: the root of the repository
    #[arg(long, value_name = "DIR", default_value = ".", requires = "sarif")]
    source_root: PathBuf,
}

pub fn run(args: &Args) -> Result<()> {
    let campaign = Campaign::read(&args.output)?;
    let save = |path: &Path, text: String| {
        let shown = one_line(&path.display().to_string());
        fs::write(path, text)
            .with_context(|| format!("cannot write {shown}; choose another file"))?;
        say(&format!("wrote {shown}, with {}", counted(campaign.bugs.len(), "bug")));
        anyhow::Ok(())
    };
    if let Some(path) = &args.sarif {
        let root = args.source_root.canonicalize().with_context(|| {
            format!("cannot find {}; check --source-root", args.source_root.display())
        })?;
        save(path, format!("{:#}\n", sarif::log(&campaign.bugs, &root)))?;
    }
    let usual_page = args.sarif.is_none().then(|| args.output.join("report.html"));
    match args.html.clone().or(usual_page) {
        Some(path) => save(&path, page::render(&campaign)?),
        None => Ok(()),
    }
}
