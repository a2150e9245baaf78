//! Reduces the runtime to one object, whose only global symbols are its interface. A Rust archive
//! would also replace parts of the target's libm.

use crate::command::{library, run, static_library};
use crate::llvm::Llvm;
use anyhow::Result;
use std::fs;
use std::path::Path;
use std::process::Command;

const OWN_PREFIX: &str = "__memrezz_";
/// Marks a function that takes the place of a library's.
const EXPORT_PREFIX: &str = "__memrezz_export_";
/// Only the small objects in `rt/native/entries` call these.
const ENTRIES: [&str; 2] = ["__memrezz_harness_main", "__memrezz_run_driver"];
/// Linkers export this by themselves where libgcc_s has it too. With `-static-libgcc` it is local,
/// and gold would warn that it cannot.
const UNLISTED: &str = "_Unwind_SetIP";
/// What the Rust compiler calls by itself must not reach the checked copies.
const UNCHECKED: [&str; 6] = ["memcpy", "memmove", "memset", "memcmp", "bcmp", "strlen"];

/// All code goes in one section, so that reports can tell the runtime's frames from the program's.
/// Data goes in few, and code that ordinary runs never reach goes first: a forked run pays a fault
/// for each 64 KiB that it touches.
const SCRIPT: &str = "SECTIONS {
    memrezz_text 0 : {
        *(.text.*6report* .text.*6output* .text.*6unwind* .text.*6loader* .text.*5leaks*)
        *(.text.*3log* .text.*4deep* .text.*8snapshot* .text.*7startup10initialize*)
        *(.text.*9interface* .text.*7options* .text.*8handover* .text.*miniz_oxide*)
        *(.text.*4core* .text.*5alloc* .text.unlikely.*)
        *(.text .text.*)
    }
    .rodata 0 : { *(.rodata .rodata.*) }
    .data.rel.ro 0 : { *(.data.rel.ro .data.rel.ro.*) }
    .bss.memrezz_sink 0 : { *(.bss.__memrezz_edge_sink) }
    .data 0 : { *(.bss .bss.* .data .data.*) }
    /DISCARD/ : { *(.llvmbc .llvmcmd .llvm_addrsig .debug_*) }
}";

pub fn build(llvm: &Llvm, work: &Path, out: &Path) -> Result<()> {
    let symbolizer = llvm.symbolizer();
    let archive =
        static_library("memrezz-rt", work, |cargo| cargo.env("MEMREZZ_SYMBOLIZER", symbolizer))?;
    let (script, merged) = (out.join("runtime.ld"), out.join("merged.o"));
    fs::write(&script, SCRIPT)?;
    run(Command::new("ld")
        .args(["-r", "--force-group-allocation", "-u", ENTRIES[0]])
        .args(UNCHECKED.map(|name| format!("--wrap={name}")))
        .arg("-T")
        .arg(&script)
        .arg("-o")
        .args([&merged, &archive]))?;

    let symbols = run(llvm
        .tool("llvm-nm")
        .args(["--defined-only", "--extern-only", "--just-symbol-name"])
        .arg(&merged))?;
    let own: Vec<_> = symbols.lines().filter(|name| name.starts_with(OWN_PREFIX)).collect();
    let public = |name: &str| name.strip_prefix(EXPORT_PREFIX).unwrap_or(name).to_owned();
    let listed = own
        .iter()
        .map(|name| public(name))
        .filter(|name| name != UNLISTED && !ENTRIES.contains(&name.as_str()));
    let list: String = listed.map(|name| name + ";\n").collect();
    fs::write(out.join("exports.txt"), format!("{{\n{list}}};\n"))?;

    // A program's own definition wins over a weak one.
    let stand_ins: Vec<_> = own.iter().filter(|name| name.starts_with(EXPORT_PREFIX)).collect();
    let runtime = out.join("runtime.o");
    run(llvm
        .tool("llvm-objcopy")
        .args(own.iter().map(|name| format!("--keep-global-symbol={name}")))
        .args(stand_ins.iter().flat_map(|name| {
            [format!("--weaken-symbol={name}"), format!("--redefine-sym={name}={}", public(name))]
        }))
        .args([&merged, &runtime]))?;
    for name in ["main", "run_driver", "no_test"] {
        let (source, object) =
            (format!("rt/native/entries/{name}.s"), out.join(format!("{name}.o")));
        run(llvm.tool("clang").args(["-c", &source, "-o"]).arg(object))?;
    }
    run(llvm.tool("llvm-ar").args(["rcs", "no_test.a", "no_test.o"]).current_dir(out))?;
    build_for_preloading(llvm, &runtime, out)
}

/// A library can have no `.preinit_array`, so it asks to be the first that is initialised.
fn build_for_preloading(llvm: &Llvm, runtime: &Path, out: &Path) -> Result<()> {
    const SHT_INIT_ARRAY: u32 = 14;
    /// The program may have its own hooks and operators. All else is bound within the library.
    const REPLACEABLE: &str = "{ __asan_*; __lsan_*; __sanitizer_*; _Z*; };";
    let (object, list) = (out.join("preloaded.o"), out.join("replaceable.txt"));
    fs::write(&list, REPLACEABLE)?;
    run(llvm
        .tool("llvm-objcopy")
        .arg("--rename-section=.preinit_array=.init_array.00000")
        .args([runtime, &object]))?;
    run(llvm
        .tool("llvm-objcopy")
        .arg(format!("--set-section-type=.init_array.00000={SHT_INIT_ARRAY}"))
        .arg(&object))?;
    run(llvm
        .tool("clang")
        .args(["-shared", "-Wl,-z,initfirst,-z,now,-z,nodelete", "-Xlinker"])
        .arg(format!("--dynamic-list={}", list.display()))
        .arg("-o")
        .args([out.join("memrezz-runtime.so"), object]))?;
    Ok(())
}

/// The library that the fuzzer preloads into companions.
pub fn build_companion_server(work: &Path, out: &Path) -> Result<()> {
    let built = library("memrezz-companion-server", "cdylib", work, |cargo| {
        cargo.args(["--", "-Cstrip=debuginfo", "-lc"])
    })?;
    Ok(fs::copy(built.with_extension("so"), out.join("companion-server.so")).map(drop)?)
}
