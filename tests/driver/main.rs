//! The compiler, as builds use it. Each way of building must still give a program that finds bugs.

mod allocators;
mod bitcode;
mod build_systems;
mod checks;
mod compiling;
mod harnesses;
mod libraries;
mod linking;
mod plugins;
mod probes;
mod project;
mod sanitizers;
#[path = "../support/mod.rs"]
mod support;
mod toolchain;
mod version_scripts;
