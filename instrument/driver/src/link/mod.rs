//! Links. A linker can be told in many ways to hide the runtime or to do without it, so the driver
//! undoes those that it knows, and then judges what the linker has read and written.

mod allocator;
mod bitcode;
mod elf;
mod inputs;
mod linker_words;
mod version_scripts;

use crate::command::Order;
use crate::request::{Product, Request};
use anyhow::{Context, Result, bail};
use elf::Elf;
use inputs::InputList;
use memrezz_abi::module::Sanitizer;
use memrezz_abi::symbols::PREFIX;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::ExitStatus;

/// `exports` are the runtime's symbols, and `clang` runs a request.
pub fn run(
    mut request: Request,
    sanitizer: Sanitizer,
    exports: &[&str],
    clang: impl Fn(&Request, Order) -> Result<ExitStatus>,
) -> Result<ExitStatus> {
    let options = linker_words::Options::of(&request)?;
    let output = options.output.as_ref().unwrap_or(&request.output).clone();
    let is_program = request.product == Some(Product::Program);
    let _renamed_bitcode = bitcode::send_through_the_pass(&mut request)?;
    let copies = match is_program {
        true => version_scripts::keep_visible(&mut request, exports)?,
        false => Vec::new(),
    };
    let inputs = InputList::ask_for(&mut request, options.dependency_file)?;
    let has_checks = sanitizer != Sanitizer::None;
    let checks_heap = has_checks && request.product != Some(Product::Object);
    let vet_allocator = |elf: &Elf| match checks_heap {
        true => allocator::vet(elf, is_program, options.binds_symbolically),
        false => Ok(()),
    };

    let before = stamp(&output);
    let mut status = clang(&request, Order::OwnCodeFirst)?;
    // Flags such as `-###` and `-Wl,--version` link nothing.
    if !status.success() || stamp(&output).is_none_or(|after| Some(after) == before) {
        return Ok(status);
    }
    let mut judge = || {
        let mut elf = Elf::read(&output)?;
        if elf.as_ref().is_some_and(|elf| vet_allocator(elf).is_err()) && !request.reads_stdin {
            // An allocator in an archive stays out if its functions are defined by then.
            status = clang(&request, Order::AllocatorFirst)?;
            if !status.success() {
                return Ok(());
            }
            elf = Elf::read(&output)?;
        }
        let inputs = inputs.read(&copies)?;
        inputs.iter().filter(|_| has_checks).try_for_each(|input| bitcode::vet(input))?;
        let Some(elf) = elf else { return Ok(()) };
        if is_program {
            vet_exports(&elf, exports)?;
            elf.remove_versions(&output, exports)?;
        }
        vet_allocator(&elf)
    };
    // `make` would take a file that is left behind for a finished one.
    let verdict = judge().inspect_err(|_| _ = fs::remove_file(&output));
    verdict.with_context(|| format!("cannot link {}", output.display()))?;
    Ok(status)
}

/// Changes when a regular file is written.
fn stamp(path: &Path) -> Option<(u64, i64, i64)> {
    let file = fs::metadata(path).ok().filter(|file| file.is_file())?;
    Some((file.ino(), file.ctime(), file.ctime_nsec()))
}

fn vet_exports(elf: &Elf, exports: &[&str]) -> Result<()> {
    match exports.iter().find(|name| name.starts_with(PREFIX) && elf.export(name).is_none()) {
        None => Ok(()),
        Some(name) => bail!(
            "the linker hides MemRezz's runtime ({name}), so libraries could not use it. If a version script does \
             that, name it with -Wl,--version-script=FILE"
        ),
    }
}
