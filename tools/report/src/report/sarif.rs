//! Bugs as SARIF 2.1.0, with what GitHub's code scanning asks for.

use super::positions::{COLUMN_KIND, Lines};
use crate::bug::{Bug, in_words};
use crate::campaign::Campaign;
use memrezz_target::verdict::Frame;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use serde_json::{Value, json};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

const UNTRIAGED: &str = "untriaged-crash";
const ROOT_ID: &str = "%SRCROOT%";
const ESCAPED_IN_URIS: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

/// `root` is canonical.
pub fn log(campaign: &Campaign, root: &Path) -> Value {
    let untriaged = untriaged_result(campaign, root);
    let kinds = campaign.bugs.iter().map(|bug| bug.own.report.kind.as_str());
    let kinds: BTreeSet<&str> = kinds.chain(untriaged.as_ref().and(Some(UNTRIAGED))).collect();
    let results = campaign.bugs.iter().map(|bug| result(bug, root)).chain(untriaged);
    json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": {"driver": {
                "name": "MemRezz",
                "semanticVersion": env!("CARGO_PKG_VERSION"),
                "rules": kinds.into_iter().map(rule).collect::<Vec<_>>(),
            }},
            "originalUriBaseIds": {ROOT_ID: {"uri": format!("file://{}", uri(&root.join("")))}},
            "columnKind": COLUMN_KIND,
            "results": results.collect::<Vec<_>>(),
        }],
    })
}

/// What went wrong, its number in the CWE, and whether it is an access to the wrong memory.
fn meaning(kind: &str) -> (&'static str, Option<u32>, bool) {
    match kind {
        "heap-buffer-overflow" => ("An access outside a heap object", Some(122), true),
        "stack-buffer-overflow" => ("An access outside a stack object", Some(121), true),
        _ if kind.contains("buffer-") => ("An access outside an object", Some(119), true),
        "heap-use-after-free" => ("An access to freed memory", Some(416), true),
        _ if kind.contains("use-after-") => ("An access to an object out of use", Some(825), true),
        "double-free" => ("A second free of one object", Some(415), true),
        "bad-free" => ("A free of what was not allocated", Some(590), true),
        "negative-size-param" => ("A negative size for a library call", Some(805), true),
        "use-of-uninitialized-value" => ("A use of uninitialised memory", Some(457), false),
        "out-of-bounds-index" => ("An index outside its array", Some(129), true),
        "insufficient-object-size" => ("An access outside an object", Some(119), true),
        "null-pointer-use" | "invalid-null-argument" => {
            ("A use of a null pointer", Some(476), false)
        }
        "integer-divide-by-zero" => ("A division by zero", Some(369), false),
        _ if kind.ends_with("integer-overflow") => ("An integer overflow", Some(190), false),
        _ if kind.starts_with("invalid-shift") => ("A shift out of range", Some(1335), false),
        _ if kind.contains("pointer") || kind.starts_with("nullptr") => {
            ("An undefined use of a pointer", Some(758), false)
        }
        "stack-overflow" => ("An exhausted stack", Some(674), false),
        "SEGV" | "BUS" => ("An access to an invalid address", None, false),
        "ABRT" => ("An abort, as from a failed assertion", Some(617), false),
        "memory-leak" => ("Memory that is never freed", Some(401), false),
        "fuzz-target-exited" => ("An exit from within the harness", None, false),
        "overwrites-const-input" => ("A write to the harness's constant input", None, false),
        UNTRIAGED => ("A crash whose cause is not yet known", None, false),
        _ => ("An error that ends the program", None, false),
    }
}

fn rule(kind: &str) -> Value {
    let (description, weakness, is_memory_error) = meaning(kind);
    let weakness = weakness.map(|number| format!("external/cwe/cwe-{number}"));
    let tags: Vec<_> = ["security".to_owned()].into_iter().chain(weakness).collect();
    json!({
        "id": kind,
        "shortDescription": {"text": description},
        "fullDescription": {"text": format!("{description}, found by fuzzing.")},
        "help": {"text": "Run replay.sh in the bug's folder to see the full report."},
        "defaultConfiguration": {"level": "error"},
        "properties": {
            "tags": tags,
            "precision": "very-high",
            "security-severity": if is_memory_error { "8.0" } else { "5.0" },
        },
    })
}

/// A file with no results would close the alerts of earlier runs.
fn untriaged_result(campaign: &Campaign, root: &Path) -> Option<Value> {
    let place = artifact(campaign.untriaged.first()?, root);
    Some(json!({
        "ruleId": UNTRIAGED,
        "level": "error",
        "message": message(&campaign.untriaged_note()?),
        "locations": [{"physicalLocation": {"artifactLocation": place, "region": {"startLine": 1}}}],
        "partialFingerprints": {"primaryLocationLineHash": format!("{UNTRIAGED}:1")},
    }))
}

fn result(bug: &Bug, root: &Path) -> Value {
    let access =
        bug.own.report.access.map_or(String::new(), |access| format!(", {}", in_words(access)));
    let callers = match &bug.callers[..] {
        [] => String::new(),
        callers => format!(" It is also reached through {}.", callers.join(", ")),
    };
    let (main_location, line_hash) = main_location(bug, root);
    // GitHub tells alerts apart by the line's hash alone, so there is one even without the line.
    let line_hash = line_hash.unwrap_or_else(|| format!("{}:1", bug.own.id));
    let mut result = json!({
        "ruleId": bug.own.report.kind,
        "level": "error",
        "message": message(&format!("{}{access}{}.{callers} Its folder is bugs/{}.", bug.own.summary, bug.repetition, bug.own.id)),
        "locations": [main_location],
        "partialFingerprints": {"memrezzBug/v1": bug.own.id, "primaryLocationLineHash": line_hash},
    });
    if !bug.own.report.frames.is_empty() {
        let frames = bug.own.report.frames.iter().map(|frame| {
            let mut entry = json!({"location": location(frame, root)});
            if let Some(module) = &frame.module {
                entry["module"] = json!(module);
            }
            entry
        });
        result["stacks"] = json!([{"frames": frames.collect::<Vec<_>>()}]);
    }
    // GitHub shows code flows, from the outermost call inwards, and not stacks.
    let own = bug.own.report.frames.iter().rev().filter(|frame| is_within(frame, root));
    let steps: Vec<_> = own.map(|frame| json!({"location": location(frame, root)})).collect();
    if !steps.is_empty() {
        result["codeFlows"] = json!([{"threadFlows": [{"locations": steps}]}]);
    }
    result
}

/// An alert is shown on a line of the repository, and is refused without any file. So a bug in a
/// dependency goes to the call that led there, and one without lines to its report.
/// The line's hash comes with it.
fn main_location(bug: &Bug, root: &Path) -> (Value, Option<String>) {
    let line_hash = |file: &Path, line| {
        let file = Some(resolved(file, root)).filter(|file| file.starts_with(root))?;
        Lines::read(&file)?.fingerprint(line)
    };
    let within = bug
        .culprit()
        .into_iter()
        .chain(&bug.own.report.frames)
        .find(|frame| is_within(frame, root));
    match within.or(bug.culprit()) {
        Some(frame) => (
            location(frame, root),
            frame.place().and_then(|(file, line)| line_hash(Path::new(file), line)),
        ),
        None => {
            let report = bug.folder.report_path();
            let place =
                json!({"artifactLocation": artifact(&report, root), "region": {"startLine": 1}});
            (json!({"physicalLocation": place}), line_hash(&report, 1))
        }
    }
}

fn location(frame: &Frame, root: &Path) -> Value {
    let function = frame.function.as_deref().unwrap_or("unknown function");
    let mut location = json!({"message": message(function)});
    if let Some((file, line)) = frame.place() {
        let file = Path::new(file);
        let mut region = json!({"startLine": line});
        let lines = Lines::read(&resolved(file, root));
        if let Some(column) = lines.and_then(|it| it.column(line, frame.column.unwrap_or(1))) {
            region["startColumn"] = json!(column);
        }
        location["physicalLocation"] =
            json!({"artifactLocation": artifact(file, root), "region": region});
    }
    location
}

fn artifact(file: &Path, root: &Path) -> Value {
    let file = resolved(file, root);
    match file.strip_prefix(root) {
        Ok(relative) => json!({"uri": uri(relative), "uriBaseId": ROOT_ID}),
        Err(_) if file.is_absolute() => json!({"uri": format!("file://{}", uri(&file))}),
        Err(_) => json!({"uri": uri(&file)}),
    }
}

fn is_within(frame: &Frame, root: &Path) -> bool {
    frame.place().is_some_and(|(file, _)| resolved(Path::new(file), root).starts_with(root))
}

/// Compilers record paths such as `build/../src/a.c`, or relative ones when told to map a prefix.
fn resolved(file: &Path, root: &Path) -> PathBuf {
    root.join(file)
        .canonicalize()
        .or_else(|_| file.canonicalize())
        .unwrap_or_else(|_| file.to_owned())
}

fn uri(path: &Path) -> String {
    percent_encode(path.as_os_str().as_encoded_bytes(), ESCAPED_IN_URIS).to_string()
}

/// In a message, brackets would make a link.
fn message(text: &str) -> Value {
    json!({"text": text.replace('\\', "\\\\").replace('[', "\\[").replace(']', "\\]")})
}
