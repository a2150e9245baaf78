//! `memrezz-cc` and `memrezz-c++`: turn a compiler's command line into clang's, and run it.
//!
//! They are one program under two names, since Cargo allows no `+` in the name of a binary.

mod afl_macros;
mod clang;
mod command;
mod compiler_cache;
mod engine;
pub mod help;
mod link;
mod memory_file;
mod peers;
mod request;
mod response_files;
pub mod second_name;
mod settings;
mod toolchain;

pub use toolchain::Toolchain;

use anyhow::{Context, Result};
use clang::Language;
use command::Order;
use compiler_cache::Cache;

use request::{Product, Request};
use settings::Settings;
use std::io::Write;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitCode, ExitStatus};

/// Becomes clang, unless it links, is only asked about itself, or cannot.
pub fn main(toolchain: &Toolchain) -> ExitCode {
    let line: Vec<_> = std::env::args_os().collect();
    let language = Language::of_command(line.first().cloned().unwrap_or_default().as_ref());
    second_name::try_beside_this_program();
    let description = || help::command(language.command_name());
    let result = match line.get(1..).unwrap_or_default() {
        [only] if only == "--help" => description().print_help().or(Ok(())),
        [only] if only == "--version" => show_versions(toolchain, language, &description()),
        _ => match run(toolchain, language) {
            Ok(status) => return as_a_shell_reports(status),
            Err(error) => Err(error),
        },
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

fn as_a_shell_reports(status: ExitStatus) -> ExitCode {
    ExitCode::from(status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8)
}

fn run(toolchain: &Toolchain, language: Language) -> Result<ExitStatus> {
    let mut arguments = response_files::expand(std::env::args_os().skip(1).collect());
    let by_flags_alone = Settings::take(&mut arguments.clone(), |_| None)?;
    let settings = Settings::take(&mut arguments, |name| std::env::var_os(name))?;
    let mut request = Request::read(arguments)?;
    let (clang, files) = (clang::find(toolchain, language)?, toolchain.unpack()?);
    if std::env::var_os("AFL_USE_LSAN").is_some() {
        request.ask_for_leak_checks();
    }
    let is_program = request.product == Some(Product::Program);
    let engine = is_program.then(|| engine::archive(&files)).transpose()?;
    let parts = command::Parts {
        llvm_major: toolchain.llvm_major,
        files: &files,
        engine: engine.as_deref(),
    };
    let command = |request: &Request, order| {
        let arguments = command::for_clang(request, &settings, language, parts, order);
        let mut command = Command::new(&clang);
        command.args(response_files::shorten(arguments)?).envs(settings.for_pass());
        command.envs(request.for_pass());
        anyhow::Ok(command)
    };
    let failure = || format!("cannot run {}", clang.display());
    if request.product.is_some() {
        let run =
            |request: &Request, order| command(request, order)?.status().with_context(failure);
        return link::run(request, settings.sanitizer, &toolchain.exports(), run);
    }
    if let Some(cache) = request.has_source.then(Cache::find).flatten() {
        if settings != by_flags_alone {
            compiler_cache::vet_variables(&request)?;
        }
        request.arguments.extend(cache.arguments(&request, &settings, &clang, &files));
    }
    Err(command(&request, Order::OwnCodeFirst)?.exec()).with_context(failure)
}
