//! `memrezz-cc` and `memrezz-c++`: turn a compiler's command line into clang's, and run it.
//!
//! They are one program under two names, since Cargo allows no `+` in the name of a binary.

mod command;
mod memory_file;
mod request;
mod response_files;
mod settings;
mod toolchain;
mod version_scripts;

pub use toolchain::Toolchain;

use anyhow::{Context, Result};
use std::convert::Infallible;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};
use toolchain::Language;

/// Becomes clang, or returns with the reason that it cannot.
pub fn main(toolchain: &Toolchain) -> ExitCode {
    let language = Language::of_command(std::env::args_os().next().unwrap_or_default().as_ref());
    let Err(error) = run(toolchain, language);
    eprintln!("{}: error: {error:#}", language.command_name());
    ExitCode::FAILURE
}

fn run(toolchain: &Toolchain, language: Language) -> Result<Infallible> {
    let mut arguments = response_files::expand(std::env::args_os().skip(1).collect());
    let settings = settings::Settings::take(&mut arguments, |name| std::env::var_os(name))?;
    let mut request = request::Request::read(arguments)?;
    if request.links_program {
        version_scripts::keep_runtime_visible(&mut request.arguments)?;
    }
    let clang = toolchain.clang(language)?;
    let arguments = command::for_clang(request, &settings, &toolchain.unpack()?);
    let error = Command::new(&clang)
        .args(response_files::shorten(arguments)?)
        .envs(settings.for_pass())
        .exec();
    Err(error).with_context(|| format!("cannot run {}", clang.display()))
}
