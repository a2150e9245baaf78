//! Gives the bare frames of a report their functions and lines, by asking `llvm-symbolizer`.
//!
//! This happens after the run, outside the target. A symbolizer that hangs or talks nonsense is
//! given up for the next, and with none left the frames stay bare.

use super::report::{Frame, Report};
use super::signature::culprit;
use crate::cleanup::{MARK, MARK_VARIABLE};
use memrezz_abi::deep::{UNNAMED, is_system_header};
use memrezz_abi::emulation::{REPORT_NOTE, is_toolchain_library};
use memrezz_abi::symbols::source_name;
use serde::Deserialize;
use std::collections::{HashMap, VecDeque};
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::sync::{LazyLock, Mutex, OnceLock};
use std::time::{Duration, Instant};

const PROGRAM: &str = "llvm-symbolizer";
/// For one address. A large program gets longer, for its debugging information.
const PATIENCE: Duration = Duration::from_secs(5);
const BYTES_PER_SECOND: u64 = 4 << 20;
/// Once the command is to stop, this is what is left.
const LAST_PATIENCE: Duration = Duration::from_secs(1);
const MOST_ANSWER_BYTES: u64 = 1 << 20;

static LLVM_PROGRAMS: OnceLock<PathBuf> = OnceLock::new();
/// One for the whole process, so that each module is read once and each address asked for once.
static SYMBOLIZER: LazyLock<Mutex<Symbolizer>> = LazyLock::new(|| Mutex::new(Symbolizer::new()));

/// Names the folder of the LLVM that MemRezz was built for.
pub fn use_llvm(programs: &Path) {
    LLVM_PROGRAMS.get_or_init(|| programs.to_owned());
}

pub fn symbolize(bare: &Report, must_stop: &dyn Fn() -> bool) -> Report {
    let mut symbolizer = SYMBOLIZER.lock().expect("no holder panics");
    rewrite(bare, &mut |module, offset| symbolizer.frames_at(module, offset, must_stop))
}

/// `frames_at` gives those at an offset in a module, inlined ones first.
fn rewrite(bare: &Report, frames_at: &mut dyn FnMut(&str, u64) -> Vec<Symbol>) -> Report {
    let (mut text, mut number) = (String::new(), 0);
    let is_emulated = bare.text.contains(REPORT_NOTE);
    for line in bare.text.lines() {
        let Some((frame, address)) = Frame::parse(line).zip(line.split_whitespace().nth(1)) else {
            (text, number) = (text + line + "\n", 0);
            continue;
        };
        let mut places = Vec::new();
        if let Frame { function: None, module: Some(module), offset: Some(offset), .. } = &frame {
            // Under emulation, a frame of the compiler's libraries is told by its module.
            let shows_source = !(is_emulated && is_toolchain_library(module));
            let describe = |symbol: &Symbol| symbol.describe(module, *offset, shows_source);
            places.extend(frames_at(module, *offset).iter().filter_map(describe));
        }
        if places.is_empty() {
            places.extend(line.split_once(address).map(|(_, rest)| rest.to_owned()));
        }
        for place in places {
            text += &format!("    #{number} {address}{place}\n");
            number += 1;
        }
    }
    bare.with_text(text)
        .map_or_else(|| bare.clone(), |report| summarize(name_suppression(report, bare)))
}

/// Completes the line that would silence a deep check's finding.
fn name_suppression(mut report: Report, bare: &Report) -> Report {
    let is_own = |frame: &&Frame| {
        !frame.is_in_c_library() && !frame.file.as_deref().is_some_and(is_system_header)
    };
    let own = report.frames.iter().skip(bare.is_in_library_call().into()).find(is_own);
    if let (Some(check), Some(function)) =
        (report.deep_check(), own.and_then(|it| it.function.as_ref()))
    {
        let [blank, named] = [UNNAMED, function].map(|name| format!("{}:{name}\n", check.name()));
        report.text = report.text.replacen(&blank, &named, 1);
    }
    report
}

/// Puts the culprit in the summary, in place of an address.
fn summarize(mut report: Report) -> Report {
    let place = culprit(&report).and_then(|frame| {
        let source = match (frame.place(), frame.column) {
            (Some((file, line)), Some(column)) => format!("{file}:{line}:{column}"),
            (Some((file, line)), None) => format!("{file}:{line}"),
            (None, _) => format!("({}+{:#x})", frame.module.as_ref()?, frame.offset?),
        };
        Some(format!("{source} in {}", frame.function.as_ref()?))
    });
    let summary = report.text.lines().find(|line| line.starts_with("SUMMARY: "));
    if let (Some(summary), Some(place)) = (summary, place)
        && let Some((start, _)) = summary.split_once(" (").filter(|_| summary.contains("+0x"))
    {
        report.text = report.text.replacen(summary, &format!("{start} {place}"), 1);
    }
    report
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Answer {
    address: String,
    /// Missing if the module cannot be read.
    #[serde(default)]
    symbol: Vec<Symbol>,
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Symbol {
    function_name: String,
    file_name: String,
    line: u32,
    column: u32,
}

impl Symbol {
    /// What follows the address in a frame's line.
    fn describe(&self, module: &str, offset: u64, shows_source: bool) -> Option<String> {
        let function = source_name(&self.function_name);
        // With no debug information, the symbol table may still give a file's bare name.
        let has_source = self.line != 0 || self.file_name.contains('/');
        let source = match self {
            Self { file_name, .. } if file_name.is_empty() || !has_source || !shows_source => {
                format!("({module}+{offset:#x})")
            }
            Self { file_name, line: 0, .. } => file_name.clone(),
            Self { file_name, line, column: 0, .. } => format!("{file_name}:{line}"),
            Self { file_name, line, column, .. } => format!("{file_name}:{line}:{column}"),
        };
        let place = format!(" in {function} {source}").replace(char::is_control, "?");
        (!function.is_empty()).then_some(place)
    }
}

struct Symbolizer {
    untried: VecDeque<PathBuf>,
    process: Option<Process>,
    known: HashMap<(String, u64), Vec<Symbol>>,
}

impl Symbolizer {
    fn new() -> Self {
        let in_options = ["MEMREZZ_OPTIONS", "ASAN_OPTIONS"].into_iter().find_map(|variable| {
            let options = std::env::var(variable).ok()?;
            let value = options.rsplit_once("external_symbolizer_path=")?.1;
            let ends: &[char] =
                if value.starts_with(['"', '\'']) { &['"', '\''] } else { &[':', ',', ' '] };
            value.split(ends).find(|part| !part.is_empty()).map(PathBuf::from)
        });
        let chosen = in_options.or(std::env::var_os("ASAN_SYMBOLIZER_PATH").map(PathBuf::from));
        let own = LLVM_PROGRAMS.get().map(|folder| folder.join(PROGRAM));
        let untried = chosen.into_iter().chain(own).chain([PROGRAM.into()]).collect();
        Self { untried, process: None, known: HashMap::new() }
    }

    fn frames_at(
        &mut self,
        module: &str,
        offset: u64,
        must_stop: &dyn Fn() -> bool,
    ) -> Vec<Symbol> {
        let key = (module.to_owned(), offset);
        while !self.known.contains_key(&key) && !module.contains('"') {
            match self.process.as_mut().and_then(|it| it.ask(module, offset, must_stop)) {
                Some(frames) => _ = self.known.insert(key.clone(), frames),
                None => {
                    self.process = None;
                    let Some(program) = self.untried.pop_front() else { break };
                    self.process = Process::start(&program);
                }
            }
        }
        self.known.get(&key).cloned().unwrap_or_default()
    }
}

/// It ends by itself when this process does, at the end of its input.
struct Process {
    child: Child,
    lines: Receiver<Vec<u8>>,
}

impl Process {
    fn start(program: &Path) -> Option<Self> {
        let mut command = Command::new(program);
        // It needs libraries such as libxml2, and cannot use the target's builds of them.
        command.args(["--no-debuginfod", "--output-style=JSON"]).env_remove("LD_LIBRARY_PATH");
        command.env(MARK_VARIABLE, &*MARK).process_group(0);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut child = command.spawn().ok()?;
        let (mut output, (sender, lines)) =
            (BufReader::new(child.stdout.take()?), mpsc::sync_channel(1));
        std::thread::spawn(move || {
            let mut line = Vec::new();
            while let Ok(1..) = (&mut output).take(MOST_ANSWER_BYTES).read_until(b'\n', &mut line)
                && sender.send(std::mem::take(&mut line)).is_ok()
            {}
        });
        Some(Self { child, lines })
    }

    fn ask(
        &mut self,
        module: &str,
        offset: u64,
        must_stop: &dyn Fn() -> bool,
    ) -> Option<Vec<Symbol>> {
        let address = format!("{offset:#x}");
        writeln!(self.child.stdin.as_ref()?, "CODE \"{module}\" {address}").ok()?;
        let bytes = Path::new(module).metadata().map_or(0, |file| file.len());
        let deadline = Instant::now() + PATIENCE + Duration::from_secs(bytes / BYTES_PER_SECOND);
        loop {
            match self.lines.recv_timeout(LAST_PATIENCE) {
                Ok(line) => {
                    let answer: Answer = serde_json::from_slice(&line).ok()?;
                    return (answer.address == address).then_some(answer.symbol);
                }
                Err(RecvTimeoutError::Timeout) if Instant::now() < deadline && !must_stop() => {}
                Err(_) => return None,
            }
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn inlined_frames_are_numbered_in_and_an_odd_name_stays_on_its_line() {
        let bare = "==1==ERROR: MemRezz: ILL on\n    #0 0x51 in memcpy (/app+0x1)\n    \
            #1 0x52  (/app+0x2)\n    #2 0x53  (/app+0x3)\n\nSUMMARY: MemRezz: ILL (/app+0x2)\n";
        let symbol = |name: &str, line| Symbol {
            function_name: name.into(),
            file_name: "/a.c".into(),
            line,
            column: 0,
        };
        let report = rewrite(&Report::parse(bare).unwrap(), &mut |_, offset| match offset {
            2 => vec![symbol("__clang_trap_msg$a\nb", 0), symbol("f.llvm.12", 7)],
            _ => Vec::new(),
        });
        let expected = "==1==ERROR: MemRezz: ILL on\n    #0 0x51 in memcpy (/app+0x1)\n    \
            #1 0x52 in __clang_trap_msg$a?b /a.c\n    #2 0x52 in f /a.c:7\n    \
            #3 0x53  (/app+0x3)\n\nSUMMARY: MemRezz: ILL /a.c:7 in f\n";
        assert_eq!(report.text, expected);
    }

    #[test]
    fn a_logging_copy_has_the_name_of_its_function_and_no_source() {
        for name in ["parse.memrezz.logging", "parse (.memrezz.logging)"] {
            let symbol =
                Symbol { function_name: name.into(), file_name: "a.c".into(), line: 0, column: 0 };
            assert_eq!(symbol.describe("/app", 16, true).unwrap(), " in parse (/app+0x10)");
        }
    }
}
