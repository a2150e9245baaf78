//! What the pass, the runtime and the fuzzer must agree on.
//!
//! - Pass and runtime: [`token`], [`shadow`], [`module`], [`frame`], [`symbols`].
//! - Runtime and fuzzer: [`channel`], [`edges`], [`domain`], [`feature`], [`signal`], [`seen`],
//!   [`bloom`], [`distance`].
//! - Runtime and whoever judges a run: [`evidence`].
//! - All three: [`comparison`], [`deep`].
//! - Pass and fuzzer: [`sites`], [`blocks`].
//! - Companion server and fuzzer: [`companion`].
//! - The parts of the emulator: [`emulation`].
//! - Driver, runtime and the engine in a harness: [`libfuzzer`].
//! - Runtime and AFL++: [`afl`], [`plugin`].

#![cfg_attr(not(test), no_std)]

#[macro_use]
mod setting;

pub mod afl;
pub mod blocks;
pub mod bloom;
pub mod channel;
pub mod companion;
pub mod comparison;
pub mod cpu;
pub mod deep;
pub mod distance;
pub mod domain;
pub mod edges;
pub mod emulation;
pub mod evidence;
pub mod feature;
pub mod frame;
pub mod libfuzzer;
pub mod module;
pub mod plugin;
pub mod seen;
pub mod shadow;
pub mod signal;
pub mod sites;
pub mod spelling;
pub mod symbols;
pub mod token;

/// Raise it whenever a layout or protocol in this crate changes.
const REVISION: u32 = 10;
/// Programs that differ in it refuse each other. A new domain changes it too.
pub const VERSION: u32 = REVISION << 8 | domain::Domain::ALL.len() as u32;
