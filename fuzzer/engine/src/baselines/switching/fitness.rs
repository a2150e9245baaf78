//! Whether builds can stand in for each other.

use anyhow::{Result, ensure};
use memrezz_abi::module::{Feedback, Sanitizer};
use memrezz_target::executor::Executor;

pub fn check(target: &dyn Executor, other: &dyn Executor) -> Result<()> {
    for executor in [target, other] {
        ensure!(
            executor.sanitizer() != Sanitizer::None,
            "{} has none of MemRezz's sanitizers, so it cannot be one of several builds; build it \
             with memrezz-cc and a MEMREZZ_SANITIZER, or pass a build with MSan, UBSan or ASan \
             after -w",
            executor.target().program.display()
        );
    }
    let names = [target, other].map(|executor| executor.target().program.display().to_string());
    let (both, own, others) = (names.join(" and "), target.hello(), other.hello());
    ensure!(
        own.feedback == others.feedback,
        "{both} differ in MEMREZZ_FEEDBACK; rebuild them so that only MEMREZZ_SANITIZER differs"
    );
    ensure!(
        Feedback::from_number(own.feedback) != Some(Feedback::Address),
        "{both} put objects at different addresses, so a switch would make every address new; \
         rebuild them without MEMREZZ_FEEDBACK=address, or use only one"
    );
    ensure!(
        (own.identity, own.edges, own.sites, own.can_persist)
            == (others.identity, others.edges, others.sites, others.can_persist),
        "{both} were built from different sources, or with different flags; rebuild them so that \
         only MEMREZZ_SANITIZER differs"
    );
    Ok(())
}

pub fn check_for_counts<'a>(mut builds: impl Iterator<Item = &'a dyn Executor>) -> Result<()> {
    ensure!(
        builds.any(|build| build.sanitizer() == Sanitizer::Tree),
        "--switch-by counts takes its counts from a build with MEMREZZ_SANITIZER=tree; add one \
         with --build"
    );
    Ok(())
}
