//! How a campaign would run one target, and why.

use super::finding::Finding;
use anyhow::Result;
use memrezz_target::Target;
use memrezz_target::cleanup::Cleanup;
use memrezz_target::executor::selection::{Choice, Selection};
use memrezz_target::executor::{ChannelExecutor, Executor, ExecutorKind, late_start};
use memrezz_target::process::REPLAY_TIMEOUT;

pub fn examine(target: &Target) -> Result<Vec<(&'static str, Finding)>> {
    let _cleanup = Cleanup::start(None, None)?;
    let mut executor = ChannelExecutor::alone(target, ExecutorKind::Fork)?;
    let Choice { reason, start, .. } =
        Selection::Auto.apply(&mut executor, &[b"0000".into()], REPLAY_TIMEOUT, true)?;
    let finding =
        |is_best: bool, text| if is_best { Finding::Fine(text) } else { Finding::Note(text) };
    let kind = executor.kind();
    let chosen = finding(kind != ExecutorKind::Fork, format!("{}: {reason}", kind.name()));
    let start = start.map(|text| ("start", finding(late_start::is_at_input(&executor), text)));
    Ok([("executor", chosen)].into_iter().chain(start).collect())
}
