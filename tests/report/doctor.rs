//! `memrezz doctor`.

use crate::project::project;
use crate::support::assert_has;

#[test]
fn a_working_toolchain_passes_whatever_the_users_settings() {
    let text = project().expect(0, "MEMREZZ_SANITIZER=none memrezz doctor");
    assert_has(&text, &["ok      detect", "ok      fuzz", "ok      coverage", "is ready"]);
}

#[test]
fn a_missing_clang_fails_with_its_path() {
    let text = project().expect(1, "MEMREZZ_CLANG=/absent/clang memrezz doctor");
    assert_has(&text, &["FAILED  clang", "/absent/clang", "not ready"]);
}
