//! `memrezz report`.

mod charts;
mod closest;
mod page;
mod positions;
mod sarif;

use crate::blockers;
use crate::campaign::Campaign;
use crate::text::{counted, one_line, say};
use anyhow::{Context, Result, ensure};
use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
pub struct Args {
    /// The output folder of a campaign or of `memrezz triage`, or the store that --sync names
    #[arg(value_name = "OUT")]
    output: PathBuf,
    /// Where to write the page [default: OUT/report.html, or report.html for a store, unless --sarif is given]
    #[arg(short = 'o', long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Write the bugs as SARIF 2.1.0, for code scanning
    #[arg(long, value_name = "FILE")]
    sarif: Option<PathBuf>,
    /// The folder that SARIF's paths are relative to: the root of the repository
    #[arg(long, value_name = "DIR", default_value = ".", requires = "sarif")]
    source_root: PathBuf,
    /// Leave out where the campaign is stuck, which takes running its corpus
    #[arg(long)]
    no_blockers: bool,
}

impl Args {
    /// The page and the SARIF file, both in `output`.
    pub fn with_both_files(output: &Path) -> Self {
        let [html, sarif] = ["report.html", "bugs.sarif"].map(|name| Some(output.join(name)));
        Self { output: output.to_owned(), html, sarif, source_root: ".".into(), no_blockers: true }
    }
}

pub fn run(args: &Args) -> Result<()> {
    let campaign = Campaign::read(&args.output)?;
    let save = |path: &Path, text: String| {
        let shown = one_line(&path.display().to_string());
        ensure!(
            may_replace(path),
            "{shown} exists, and is no report by MemRezz; remove it, or choose another file"
        );
        // The page quotes inputs, and so is as private as the folder that it is in.
        let is_private = path.starts_with(&args.output)
            || campaign.is_fleet && args.html.is_none() && args.sarif.is_none();
        write_whole(path, &text, if is_private { 0o600 } else { 0o666 })
            .with_context(|| format!("cannot write {shown}; choose another file"))?;
        say(&format!("wrote {shown}, with {}", counted(campaign.bugs.len(), "bug")));
        anyhow::Ok(())
    };
    campaign.untriaged_note().iter().for_each(|note| say(note));
    if let Some(path) = &args.sarif {
        let root = args.source_root.canonicalize().with_context(|| {
            format!("cannot find {}; check --source-root", args.source_root.display())
        })?;
        save(path, format!("{:#}\n", sarif::log(&campaign, &root)))?;
    }
    let usual_folder = if campaign.is_fleet { Path::new("") } else { &args.output };
    let usual_page = args.sarif.is_none().then(|| usual_folder.join("report.html"));
    match args.html.clone().or(usual_page) {
        Some(path) => {
            let blockers =
                (!args.no_blockers && !campaign.is_fleet).then(|| blockers::for_report(&campaign));
            save(&path, page::render(&campaign, &blockers.unwrap_or_default())?)
        }
        None => Ok(()),
    }
}

fn may_replace(path: &Path) -> bool {
    const MARKS: [&str; 2] = ["<title>MemRezz", "\"name\": \"MemRezz\""];
    let is_own = |text: String| text.is_empty() || MARKS.iter().any(|mark| text.contains(mark));
    !path.is_file() || fs::read_to_string(path).is_ok_and(is_own)
}

/// A file is replaced in one step, so that a full disk or a kill leaves no half of a report.
fn write_whole(path: &Path, text: &str, mode: u32) -> io::Result<()> {
    // Such as `/dev/stdout`, whatever that leads to.
    if path.exists() && (!path.is_file() || path.starts_with("/dev/") && path.is_symlink()) {
        return fs::write(path, text);
    }
    let path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    let permissions = path.metadata().map_or(Permissions::from_mode(mode), |it| it.permissions());
    let mut draft = memrezz_target::cleanup::draft()
        .permissions(permissions)
        .tempfile_in(path.with_file_name("."))?;
    draft.write_all(text.as_bytes())?;
    draft.as_file().sync_all()?;
    Ok(draft.persist(path).map(drop)?)
}
