//! Which metadata this process has. It is chosen once, before the first allocation.

use crate::sync::Setting;
use memrezz_abi::module::Sanitizer;
use memrezz_abi::token::STATIC_TOKEN;

#[derive(Clone, Copy, PartialEq, PartialOrd)]
#[repr(u8)]
pub enum Structure {
    TaggedTokens,
    /// Those of `token-paper`.
    BareTokens,
    Shadow,
    Tree,
}

pub static SANITIZER: Setting<Sanitizer> = Setting::new(Sanitizer::Token);
pub static STRUCTURE: Setting<Structure> = Setting::new(Structure::TaggedTokens);
#[unsafe(export_name = "__memrezz_token")]
pub static TOKEN: Setting<u64> = Setting::new(STATIC_TOKEN);

#[inline(always)]
pub fn has_tokens() -> bool {
    *STRUCTURE < Structure::Shadow
}

/// Whether a word that does not end in the tag is surely usable.
#[inline(always)]
pub fn has_tags() -> bool {
    *STRUCTURE == Structure::TaggedTokens
}

#[inline(always)]
pub fn is_sanitized() -> bool {
    *SANITIZER != Sanitizer::None
}
