//! The report of a run that had to be ended, from the stacks that were sampled just before.

use super::report::{Frame, Report};
use super::signature::own_frames;
use memrezz_abi::emulation::REPORT_NOTE;
use memrezz_abi::evidence::kind;

const TIMEOUT: &str = "the run did not end in time";
const OVERSIZED: &str = "the run's resident memory passed the limit";

impl Report {
    /// `sampled` holds a headline and a stack for each sample, or nothing.
    pub(crate) fn of_samples(kind: &str, sampled: &str) -> Self {
        let sentence = if kind == kind::TIMEOUT { TIMEOUT } else { OVERSIZED };
        let headline = format!("==0==ERROR: MemRezz: {kind}: {sentence}\n");
        let note = sampled.lines().find(|line| line.contains(REPORT_NOTE));
        let stack = |sample: &str| -> String {
            let lines = sample.lines().skip_while(|line| Frame::parse(line).is_none());
            lines
                .take_while(|line| Frame::parse(line).is_some())
                .flat_map(|line| [line, "\n"])
                .collect()
        };
        let stacks = sampled.split("ERROR: ").map(stack).filter(|stack| !stack.is_empty());
        let mut text = stacks.map(|stack| format!("{headline}{stack}\n")).collect::<String>();
        if text.is_empty() {
            text = format!("{headline}It gave no stack: it may block or ignore SIGABRT.\n");
        }
        text.extend(note.into_iter().flat_map(|note| [note, "\n"]));
        let last = Self::parse(&text).expect("the text has a headline");
        Self { text, ..last }
    }

    /// This report with its text symbolized.
    pub(crate) fn with_text(&self, text: String) -> Option<Self> {
        let headline =
            text.lines().next().filter(|line| line.ends_with(TIMEOUT) || line.ends_with(OVERSIZED));
        let Some(headline) = headline else {
            return Self::parse(&text).map(|parsed| Self { text, ..parsed });
        };
        let samples = text.split(headline).skip(1).map(|rest| format!("{headline}{rest}"));
        narrow(samples.filter_map(|sample| Self::parse(&sample)).collect())
    }
}

/// A loop is caught in another of its callees each time. So the frames begin at the innermost
/// function that every sample is in, and the text is that of one sample.
fn narrow(samples: Vec<Report>) -> Option<Report> {
    let functions = |sample: &Report| -> Vec<String> {
        let own = sample.frames.iter().filter(own_frames(sample));
        own.filter_map(|frame| frame.function.clone()).collect()
    };
    let stacks: Vec<_> = samples.iter().map(functions).filter(|stack| !stack.is_empty()).collect();
    let mut report = samples.into_iter().max_by_key(|sample| !functions(sample).is_empty())?;
    let is_in_all = |frame: &Frame| {
        frame.function.as_ref().is_some_and(|name| stacks.iter().all(|stack| stack.contains(name)))
    };
    let innermost = report.frames.iter().position(is_in_all).filter(|_| !stacks.is_empty());
    report.frames.drain(..innermost.unwrap_or(0));
    Some(report)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::verdict::Signature;

    #[test]
    fn a_hang_goes_by_the_function_that_loops_and_not_by_its_callees() {
        let sample = |frames: &[&str]| {
            let stack = frames.iter().map(|frame| format!("    #0 0x1 in {frame}\n"));
            format!("==1==ERROR: MemRezz: timeout\n{}\n", stack.collect::<String>())
        };
        let sampled = [
            sample(&["next /a.c:2", "skip /a.c:7", "main /a.c:9"]),
            sample(&["skip /a.c:6", "main /a.c:9"]),
            sample(&["memcpy (/lib/libc.so.6+0x1)"]),
            sample(&["peek /a.c:4", "skip /a.c:8", "main /a.c:9"]),
        ];
        let bare = Report::of_samples(kind::TIMEOUT, &sampled.concat());
        let report = bare.with_text(bare.text.clone()).unwrap();
        assert_eq!(Signature::of(&report).to_string(), "timeout in skip");
        assert_eq!(report.text.matches("ERROR").count(), 1);
    }
}
