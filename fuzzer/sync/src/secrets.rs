//! The variables that hold a fleet's secrets.

use std::env;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

pub const KEY_VARIABLE: &str = "MEMREZZ_SYNC_KEY";

/// What the variables of S3, Google Cloud Storage and Azure begin with.
pub const PREFIXES: [&str; 3] = ["AWS_", "GOOGLE_", "AZURE_"];

static IS_USED: AtomicBool = AtomicBool::new(false);

/// For one of a provider's.
pub fn is_secret(name: &str) -> bool {
    ["_KEY", "_SECRET", "_TOKEN", "_CONNECTION_STRING"].iter().any(|part| name.contains(part))
}

pub(crate) fn note_use() {
    IS_USED.store(true, Relaxed);
}

/// So that no target gets them, and prints them into a report. No thread may have been started.
pub(crate) fn forget_if_used() {
    for name in env::vars_os().filter_map(|(name, _)| name.into_string().ok()) {
        let is_providers = PREFIXES.iter().any(|it| name.starts_with(it)) && is_secret(&name);
        if name == KEY_VARIABLE || is_providers && IS_USED.load(Relaxed) {
            // SAFETY: there is no other thread.
            unsafe { env::remove_var(name) };
        }
    }
}
