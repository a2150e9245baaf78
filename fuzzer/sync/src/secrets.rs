//! The variables that hold a fleet's secrets.

use std::env;

pub const KEY_VARIABLE: &str = "MEMREZZ_SYNC_KEY";

/// What a provider's variables begin with, by the scheme of its URLs.
pub fn prefix_for(scheme: &str) -> Option<&'static str> {
    let all = [("s3", "AWS_"), ("gs", "GOOGLE_"), ("az", "AZURE_")];
    all.into_iter().find_map(|(own, prefix)| own.eq_ignore_ascii_case(scheme).then_some(prefix))
}

/// For one of a provider's.
pub fn is_secret(name: &str) -> bool {
    ["_KEY", "_KEY_ID", "_SECRET", "_TOKEN", "_CONNECTION_STRING"]
        .iter()
        .any(|ending| name.ends_with(ending))
}

/// So that no target gets them, and prints them into a report. No thread may have been started.
pub(crate) fn forget(scheme: Option<&str>) {
    let prefix = scheme.and_then(prefix_for);
    for name in env::vars_os().filter_map(|(name, _)| name.into_string().ok()) {
        if name == KEY_VARIABLE || prefix.is_some_and(|it| name.starts_with(it)) && is_secret(&name)
        {
            // SAFETY: there is no other thread.
            unsafe { env::remove_var(name) };
        }
    }
}
