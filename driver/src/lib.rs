//! `memrezz-cc` and `memrezz-c++`: turn a compiler's command line into clang's, and run it.
//!
//! They are one program under two names, since Cargo allows no `+` in the name of a binary.

mod clang;
mod command;
pub mod help;
mod memory_file;
mod request;
mod response_files;
pub mod second_name;
mod settings;
mod toolchain;
mod version_scripts;

pub use toolchain::Toolchain;

use anyhow::{Context, Result};
use clang::Language;
use std::convert::Infallible;
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

/// Becomes clang, unless it is only asked about itself or cannot.
pub fn main(toolchain: &Toolchain) -> ExitCode {
    let line: Vec<_> = std::env::args_os().collect();
    let language = Language::of_command(line.first().cloned().unwrap_or_default().as_ref());
    second_name::try_beside_this_program();
    let description = || help::command(language.command_name());
    let result = match line.get(1..).unwrap_or_default() {
        [only] if only == "--help" => description().print_help().or(Ok(())),
        [only] if only == "--version" => show_versions(toolchain, language, &description()),
        _ => run(toolchain, language).map(|never| match never {}),
    };
    let Err(error) = result else { return ExitCode::SUCCESS };
    eprintln!("{}: error: {error:#}", language.command_name());
    ExitCode::FAILURE
}

/// Clang's comes first, since build systems take the first version that they see.
fn show_versions(toolchain: &Toolchain, language: Language, own: &clap::Command) -> Result<()> {
    let clang = clang::find(toolchain, language)?;
    let shown = Command::new(&clang).arg("--version").status();
    shown.with_context(|| format!("cannot run {}", clang.display()))?;
    // The reader may have wanted only the first line.
    let _ = std::io::stdout().write_all(own.render_version().as_bytes());
    Ok(())
}

fn run(toolchain: &Toolchain, language: Language) -> Result<Infallible> {
    let mut arguments = response_files::expand(std::env::args_os().skip(1).collect());
    let settings = settings::Settings::take(&mut arguments, |name| std::env::var_os(name))?;
    let mut request = request::Request::read(arguments)?;
    if request.links_program {
        version_scripts::keep_runtime_visible(&mut request.arguments)?;
    }
    let clang = clang::find(toolchain, language)?;
    let arguments =
        command::for_clang(request, &settings, toolchain.llvm_major, &toolchain.unpack()?);
    let error = Command::new(&clang)
        .args(response_files::shorten(arguments)?)
        .envs(settings.for_pass())
        .exec();
    Err(error).with_context(|| format!("cannot run {}", clang.display()))
}
