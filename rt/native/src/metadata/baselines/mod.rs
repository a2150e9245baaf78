//! The papers' structures, to compare with: `token-paper`, `token-lite`, `min-shadow` and `tree`. A
//! build with the default tokens runs none of this.

pub mod marks;
pub mod shadow;
mod tree;
mod window;

use super::state::{SANITIZER, STRUCTURE, Structure};
use super::tokens;
use crate::fuzzer::channel;
use crate::options::OPTIONS;
use crate::sync::Setting;
use crate::sys::{self, call};
use core::sync::atomic::Ordering::Relaxed;
use memrezz_abi::channel::HEAP_SIZES_GIB;
use memrezz_abi::module::Sanitizer;
use memrezz_abi::token::{self, MIN_REDZONE};

const LARGEST_HEAP_GIB: u32 = HEAP_SIZES_GIB[HEAP_SIZES_GIB.len() - 1];

/// Whether the fuzzer would start the program again with a larger heap.
static HEAP_CAN_GROW: Setting<bool> = Setting::new(false);

/// Returns whether it could reserve the heap.
pub fn initialize() -> bool {
    let (structure, has_heap) = match *SANITIZER {
        Sanitizer::MinShadow => (Structure::Shadow, shadow::reserve(choose_heap_gib())),
        Sanitizer::Tree => (Structure::Tree, marks::reserve_tree()),
        Sanitizer::TokenPaper => (Structure::BareTokens, tokens::initialize(token::untagged)),
        _ => (Structure::TaggedTokens, tokens::initialize(token::tagged)),
    };
    STRUCTURE.set(structure);
    has_heap
}

/// Whether this is `token-lite`, and its inline check lets the access pass. The out-of-line check
/// must be no stricter.
#[inline(always)]
pub fn lite_allows(address: usize, size: usize) -> bool {
    *SANITIZER == Sanitizer::TokenLite
        && size <= MIN_REDZONE
        && !tokens::is_token_at(address)
        && !tokens::is_token_at(address + size - 1)
}

/// The size for a compact heap. Where nobody would try the next, that is the largest.
fn choose_heap_gib() -> u32 {
    let asked = channel().map(|channel| channel.setup.heap_gib);
    let least = asked.max(OPTIONS.heap_size_gb).unwrap_or(LARGEST_HEAP_GIB);
    let size = HEAP_SIZES_GIB.into_iter().find(|&size| size >= least).unwrap_or(LARGEST_HEAP_GIB);
    HEAP_CAN_GROW.set(asked.is_some() && size < LARGEST_HEAP_GIB);
    size
}

pub fn has_larger_heap_for(span: usize) -> bool {
    *HEAP_CAN_GROW && span <= (LARGEST_HEAP_GIB as usize) << 30
}

#[cold]
pub fn ask_for_larger_heap() -> ! {
    channel().inspect(|channel| channel.progress.needs_larger_heap.store(1, Relaxed));
    sys::kill(call!(SYS_getpid) as i32, libc::SIGKILL);
    sys::exit(1)
}
