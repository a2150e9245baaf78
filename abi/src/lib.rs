//! What the pass, the runtime and the fuzzer must agree on.
//!
//! - Pass and runtime: [`token`], [`shadow`], [`module`], [`frame`], [`symbols`].
//! - Runtime and fuzzer: [`channel`], [`seen features`], [`edges`], [`feature`], [`bloom`], [`signal`].
//! - Runtime and whoever judges a run: [`evidence`].
//! - Pass and fuzzer: [`sites`].
//! - Companion server and fuzzer: [`companion`].
//! - The parts of the emulator: [`emulation`].
//! - Runtime and AFL++: [`afl`], [`plugin`].

#![cfg_attr(not(test), no_std)]

#[macro_use]
mod setting;

pub mod afl;
pub mod bloom;
pub mod channel;
pub mod companion;
pub mod cpu;
pub mod edges;
pub mod emulation;
pub mod evidence;
pub mod feature;
pub mod frame;
pub mod module;
pub mod plugin;
pub mod seen;
pub mod shadow;
pub mod signal;
pub mod sites;
pub mod symbols;
pub mod token;

/// Changes whenever a layout or protocol in this crate does.
pub const VERSION: u32 = 4;
