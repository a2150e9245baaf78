//! A job that would test nothing is refused, but only on proof: few edges are none, and nor is a
//! system library without checks.

use super::libraries;
use crate::executor::{ChannelExecutor, Executor, ExecutorKind, MAX_INPUT_LEN, Request};
use crate::process::Runner;
use crate::target::Target;
use crate::verdict::Verdict;
use anyhow::{Error, Result, anyhow};
use memrezz_abi::channel::flags;
use memrezz_abi::comparison::shape::{IS_BYTES, IS_FLOAT};
use memrezz_fuzzer_feedback::Run;

/// A target may turn down a file for its size alone.
const PROBE_SIZES: [usize; 3] = [64, 1, 4096];
const MOST_COMPARED_SIZES: usize = 48;

/// Goes by the runs that `runner` has made. While none has read its input, it runs `samples`, and
/// then inputs of its own.
pub fn ensure_tested(runner: &Runner, samples: &[Vec<u8>]) -> Result<()> {
    let probes = |sizes: Vec<usize>| sizes.into_iter().map(|size| vec![b'A'; size]);
    let compared = std::iter::once_with(|| probes(compared_sizes(runner).unwrap_or_default()));
    let mut inputs =
        samples.iter().cloned().chain(probes(PROBE_SIZES.into())).chain(compared.flatten());
    while !runner.signs.get().may_read_input {
        let Some(input) = inputs.next() else { return Err(refusal(&unread(runner))) };
        // A run that fails has not gone far enough to prove anything.
        if runner.run_bare(&[input])? != Verdict::Passed {
            return Ok(());
        }
    }
    let (signs, program) = (runner.signs.get(), &runner.target.program);
    if let Some(cause) = libraries::check(program, &signs.libraries) {
        return Err(refusal(&cause));
    }
    if signs.has_runtime && !signs.has_checks {
        return Err(refusal(&format!(
            "no code of {} has checks; compile it with memrezz-cc, as well as linking it so, and \
             without -fno-sanitize",
            program.display()
        )));
    }
    Ok(())
}

pub fn refusal(cause: &str) -> Error {
    anyhow!("{cause}\nThis would test nothing. To go on all the same, add --allow-untested")
}

/// The sizes that the target compares that of an input with, and those next to them.
fn compared_sizes(runner: &Runner) -> Result<Vec<usize>> {
    let mut executor = ChannelExecutor::alone(runner.target, ExecutorKind::Fork)?;
    let probe = [b'A'; PROBE_SIZES[0] + 13];
    executor.inspect(
        &probe,
        Request::new(flags::LOG_COMPARISONS, runner.timeout),
        &mut Run::default(),
    )?;
    let number =
        |bytes: &[u8]| bytes.iter().rev().fold(0, |sum, &byte| sum << 8 | usize::from(byte));
    let integers =
        executor.comparisons().iter().filter(|comparison| !comparison.has(IS_BYTES | IS_FLOAT));
    let others = integers.filter_map(|it| match [0, 1].map(|side| number(it.operand(side))) {
        [size, other] | [other, size] if size == probe.len() => Some(other),
        _ => None,
    });
    let sizes = others.filter(|size| (1..MAX_INPUT_LEN).contains(size));
    Ok(sizes.flat_map(|size| [size, size - 1, size + 1]).take(MOST_COMPARED_SIZES).collect())
}

fn unread(runner: &Runner) -> String {
    let target: &Target = runner.target;
    let remedy = match target.fixed_input_file() {
        _ if target.uses_socket => "it never waits for a client. Keep it in the foreground, and check its arguments".to_owned(),
 _ if target.reads_stdin() => {
            "it never reads stdin. If it takes a file, put @@ where the file's name goes; if it is a server, add --socket".to_owned()
        }
        Some(file) => format!("it never reads {}. Check the path after -f", file.display()),
        None => {
            "it never reads the file at @@. Check its arguments; if it reads stdin, leave out @@"
                .to_owned()
        }
    };
    let words = match runner.signs.get().last_words.as_str() {
        "" => String::new(),
        words => format!(". It printed:\n{words}"),
    };
    format!("the target ignores its input: {remedy}{words}")
}
