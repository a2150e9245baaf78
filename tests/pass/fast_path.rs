//! The machine code of an access that finds no tag.

use crate::fixture;
use crate::support::{Workspace, build, cxx, llvm_tool, source, stdout, succeed};
use std::process::Command;

/// A function's instructions at -O2, up to its first return.
fn fast_path(function: &str, flags: &[&str]) -> Vec<String> {
    let folder = Workspace::empty();
    let object = build(folder.root(), &fixture("accesses.c"), &[&["-O2", "-c"], flags].concat());
    let listing = stdout(&succeed(
        Command::new(llvm_tool("llvm-objdump"))
            .args(["--no-show-raw-insn", "--no-leading-addr", "--x86-asm-syntax=intel"])
            .arg(format!("--disassemble-symbols={function}"))
            .arg(object),
    ));
    let lines = listing.lines().skip_while(|line| !line.ends_with(">:")).skip(1);
    let mut path: Vec<_> =
        lines.map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    path.truncate(path.iter().position(|line| line == "ret").expect(&listing));
    path
}

fn tag_tests(path: &[String]) -> usize {
    // The disassembler shows the tag 0xf7 as a signed byte.
    path.iter().filter(|line| line.starts_with("cmp byte ptr") && line.ends_with(", -0x9")).count()
}

#[test]
fn a_load_or_store_is_one_inline_compare_and_no_call() {
    for function in ["load", "store"] {
        let path = fast_path(function, &[]);
        assert_eq!(tag_tests(&path), 1, "{path:#?}");
        let leaves = |line: &String| line.starts_with("call") || line.starts_with("jmp");
        assert!(!path.iter().any(leaves), "{path:#?}");
    }
}

#[test]
fn a_shadow_check_is_inline_and_short() {
    let [checked, bare] = ["min-shadow", "none"]
        .map(|name| fast_path("load", &[&format!("--memrezz-sanitizer={name}")]));
    assert!(!checked.iter().any(|line| line.starts_with("call")), "{checked:#?}");
    let tests = |path: &[String]| path.iter().filter(|line| line.starts_with("cmp byte")).count();
    assert_eq!(tests(&checked), tests(&bare) + 1, "{checked:#?}");
    assert!(checked.len() <= fast_path("load", &[]).len() + 2, "{checked:#?}");
}

#[test]
fn an_access_that_is_in_bounds_has_no_compare() {
    assert_eq!(tag_tests(&fast_path("look_up", &[])), 0);
}

#[test]
fn a_build_without_a_sanitizer_has_no_compare() {
    assert_eq!(tag_tests(&fast_path("load", &["--memrezz-sanitizer=none"])), 0);
}

#[test]
fn each_lane_of_a_packed_or_scattered_access_has_a_check() {
    let mut compiler = Command::new(cxx());
    compiler.args(["-O0", "-mavx512f", "-S", "-emit-llvm", "-o", "-"]);
    let module = stdout(&succeed(compiler.arg(source("tests/sanitizer/fixtures/packed.cpp"))));
    for name in ["expandPi(", "compressPi(", "gatherPi(", "scatterPi("] {
        let defines = |line: &&str| line.starts_with("define") && line.contains(name);
        let body = module.lines().skip_while(|line| !defines(line)).take_while(|line| *line != "}");
        let is_check = |line: &&str| {
            line.contains("call") && (line.contains(" asm ") || line.contains("@__memrezz"))
        };
        assert!(body.filter(is_check).count() >= 16, "{name}");
    }
}
