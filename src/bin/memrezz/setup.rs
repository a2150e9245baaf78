//! `memrezz setup`: what an install needs beside the three programs.

use anyhow::{Context, Result};
use clap::Command;
use clap_complete::Shell;
use clap_mangen::Man;
use memrezz_driver::second_name;
use memrezz_target::terminal::say;
use std::fs;
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
pub struct Args {
    /// The folder that gets share/ [default: the one above this program's]
    prefix: Option<PathBuf>,
}

pub fn run(args: &Args, memrezz: Command) -> Result<()> {
    let own = std::env::current_exe().context("cannot tell where this program is")?;
    let programs = own.parent().unwrap_or(&own);
    second_name::link_in(programs)
        .with_context(|| format!("cannot make memrezz-c++ in {}", programs.display()))?;
    let share = args.prefix.as_deref().or(programs.parent()).unwrap_or(programs).join("share");

    let manual = share.join("man/man1");
    for name in ["memrezz-cc", "memrezz-c++"] {
        write_man_pages(&memrezz_driver::help::command(name), &manual)?;
    }
    for command in [memrezz, memrezz_engine::command()] {
        let mut command = command.disable_help_subcommand(true);
        command.build();
        write_man_pages(&command, &manual)?;
        let name = command.get_name().to_owned();
        for (shell, file) in [
            (Shell::Bash, format!("bash-completion/completions/{name}")),
            (Shell::Fish, format!("fish/vendor_completions.d/{name}.fish")),
            (Shell::Zsh, format!("zsh/site-functions/_{name}")),
        ] {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut command, &name, &mut script);
            write(&share.join(file), &script)?;
        }
    }
    say(&format!("memrezz-c++ is in {}", programs.display()));
    say(&format!("man pages and shell completions are in {}", share.display()));
    Ok(())
}

fn write_man_pages(command: &Command, folder: &Path) -> Result<()> {
    let man = Man::new(command.clone()).source(concat!("MemRezz ", env!("CARGO_PKG_VERSION")));
    let mut page = Vec::new();
    man.render(&mut page)?;
    write(&folder.join(man.get_filename()), &page)?;
    let mut shown = command.get_subcommands().filter(|inner| !inner.is_hide_set());
    shown.try_for_each(|inner| write_man_pages(inner, folder))
}

fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    let written = fs::create_dir_all(path.with_file_name("")).and_then(|()| fs::write(path, bytes));
    written.with_context(|| format!("cannot write {}; name a folder of yours", path.display()))
}
