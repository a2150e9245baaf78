//! How to drive each fuzzer, behind one interface.

mod afl;
mod interface;
mod libfuzzer;
mod memrezz;
mod own_command;
mod replay;
pub mod workspace;

pub use interface::{Launch, Progress, Setup};

use crate::cache::Cache;
use crate::plan::{Contestant, Entry, FuzzerKind};
use crate::subject::{Builder, Toolchain};
use crate::{digest, process};
use anyhow::Result;
use interface::{BUILD_OPTION, Fuzzer};
use std::collections::BTreeMap;

pub fn set_up<'a>(
    cache: &Cache,
    toolchains: &'a BTreeMap<String, Toolchain>,
    entry: &Entry,
    contestant: &'a Contestant,
) -> Result<Setup<'a>> {
    let fuzzer: &dyn Fuzzer = match contestant.fuzzer {
        FuzzerKind::Memrezz => &memrezz::Memrezz,
        FuzzerKind::Afl => &afl::Afl,
        FuzzerKind::Libfuzzer => &libfuzzer::Libfuzzer,
        FuzzerKind::Command => &own_command::OwnCommand,
    };
    let build = |name: &String| {
        Builder::new(cache, &entry.recipe, &toolchains[name], 1).program(&entry.program)
    };
    let toolchain = &toolchains[contestant.toolchain.get_ref()];
    let target = build(contestant.toolchain.get_ref())?;
    let cmplog = contestant.cmplog.as_ref().map(|name| build(name.get_ref())).transpose()?;
    let builds = contestant.builds.iter().map(|name| (BUILD_OPTION, name));
    let others = builds.chain(contestant.companions.iter().map(|name| ("-w", name)));
    let others = others.map(|(option, name)| Ok((option, build(name.get_ref())?)));
    let others = others.collect::<Result<Vec<_>>>()?;
    let home = contestant.afl_from.as_ref().map_or(toolchain, |name| &toolchains[name.get_ref()]);
    let program = match contestant.fuzzer {
        // An emulated target's compiler has nothing to do with MemRezz.
        FuzzerKind::Memrezz if contestant.args.iter().any(|arg| arg == "-Q") => {
            process::find_program("memrezz-fuzz")?
        }
        FuzzerKind::Memrezz => home.sibling("memrezz-fuzz")?,
        FuzzerKind::Afl => home.sibling("afl-fuzz")?,
        FuzzerKind::Libfuzzer => target.path.clone(),
        FuzzerKind::Command => process::find_program(&contestant.args[0])?,
    };
    let plugin = contestant.plugin.then(|| afl::plugin(toolchain)).transpose()?;
    let identity = digest::key(&(
        contestant.fuzzer,
        digest::of_file(&program)?,
        &target.identity,
        cmplog.as_ref().map(|target| &target.identity),
        &contestant.args,
        &contestant.env,
    ));
    let identity = match &plugin {
        Some(plugin) => digest::key(&(identity, digest::of_file(plugin)?)),
        None => identity,
    };
    let identity = match contestant.busy_loops {
        0 => identity,
        loops => digest::key(&(identity, loops)),
    };
    let identity = others
        .iter()
        .fold(identity, |all, (option, other)| digest::key(&(all, option, &other.identity)));
    Ok(Setup { fuzzer, contestant, toolchain, target, cmplog, others, program, plugin, identity })
}
