//! `memrezz blockers`.

use crate::bug::file_name;
use crate::campaign::Campaign;
use crate::source;
use crate::text::{counted, one_line, say};
use anyhow::{Context, Result, ensure};
use memrezz_blockers::{Answer, Blocker, Code, Question};
use memrezz_output::{Instance, Invocation, Subfolder};
use memrezz_target::cleanup::Cleanup;
use memrezz_target::terminal::shown;
use memrezz_target::tool::Socket;
use memrezz_target::{MemoryLimit, Target};
use serde_json::json;
use std::cmp::Reverse;
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::{Duration, Instant};

const JSON_VERSION: u32 = 1;
const USUAL_COUNT: u16 = 10;
/// For all the corpora of a report.
const REPORT_TIME: Duration = Duration::from_secs(15);

pub const UNREACHABLE_HEADING: &str = "Large functions that the target cannot reach";

#[derive(clap::Args, Default)]
pub struct Args {
    /// The campaign's output folder
    #[arg(value_name = "OUT")]
    output: PathBuf,
    /// How many branches, and how many functions, to show
    #[arg(short = 'n', value_name = "N", default_value_t = USUAL_COUNT, value_parser = clap::value_parser!(u16).range(1..))]
    count: u16,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    socket: Socket,
    /// The target and its arguments [default: the campaign's]
    #[arg(last = true, value_name = "TARGET")]
    command: Vec<OsString>,
}

pub fn run(args: &Args) -> Result<()> {
    let campaign = Campaign::read(&args.output)?;
    ensure!(
        !campaign.is_fleet,
        "a store has no target to run; name the output folder of one of its hosts"
    );
    ensure!(!campaign.folders.is_empty(), "{} holds bugs, but no corpus", shown(&args.output));
    ensure!(
        args.command.is_empty() || campaign.groups().len() == 1,
        "{} is a batch, whose harnesses each have a corpus; leave out the target",
        shown(&args.output)
    );
    let (answer, mut failures) = find(&campaign, args, None);
    if failures.len() == campaign.groups().len() {
        return Err(failures.remove(0));
    }
    let notes =
        answer.notes.iter().cloned().chain(failures.iter().map(|it| format!("{it:#}"))).collect();
    let answer = Answer { notes, ..answer };
    let mut json = json!(answer);
    json["version"] = JSON_VERSION.into();
    say(&if args.json {
        format!("{json:#}")
    } else {
        to_text(&answer, campaign.groups().len() > 1)
    });
    Ok(())
}

/// A report may be of a folder from anywhere, so it runs only the very file that the campaign ran.
pub fn for_report(campaign: &Campaign) -> Answer {
    let args = Args { count: USUAL_COUNT, ..Args::default() };
    let (mut answer, failures) = find(campaign, &args, Some(Instant::now() + REPORT_TIME));
    answer.notes.extend(failures.iter().map(|it| format!("{it:#}; run `memrezz blockers OUT`")));
    answer
}

fn find(
    campaign: &Campaign,
    args: &Args,
    deadline: Option<Instant>,
) -> (Answer, Vec<anyhow::Error>) {
    let (mut all, mut failures) = (Answer::default(), Vec::new());
    for group in campaign.groups() {
        let is_running = group.iter().any(|it| it.is_running);
        let folders = campaign
            .folders
            .iter()
            .filter(|folder| group.iter().any(|it| it.name == folder.name()));
        match find_for(&folders.collect::<Vec<_>>(), is_running, args, deadline) {
            Ok(answer) => {
                all.blockers.extend(answer.blockers);
                all.unreachable_functions.extend(answer.unreachable_functions);
                all.notes.extend(answer.notes);
            }
            Err(error) => failures.push(error),
        }
    }
    all.blockers.sort_by_key(|it| Reverse(it.code.blocks));
    all.blockers.truncate(args.count.into());
    all.unreachable_functions.sort_by_key(|it| Reverse(it.blocks));
    all.unreachable_functions.truncate(args.count.into());
    (all, failures)
}

fn find_for(
    instances: &[&Instance],
    is_running: bool,
    args: &Args,
    deadline: Option<Instant>,
) -> Result<Answer> {
    let (invocation, name) =
        (instances.iter().find_map(|it| it.invocation()), shown(instances[0].path()));
    let is_rebuilt = invocation.as_ref().is_some_and(|it| !it.is_of_present_build());
    ensure!(
        deadline.is_none() || invocation.is_some() && !is_rebuilt,
        "the target of {name} is not here as it was fuzzed"
    );
    let target = args.socket.apply(target(invocation.as_ref(), &args.command, &name)?)?;
    ensure!(
        !is_running || target.input_file.is_none(),
        "{name} is running, and its target reads the one file that -f names"
    );
    let inputs = |subfolder| Vec::from_iter(instances.iter().flat_map(|it| it.files(subfolder)));
    let (queue, mut notes) = (inputs(Subfolder::Queue), Vec::new());
    if queue.is_empty() {
        notes.push(format!("{name} has no corpus, so no branch has been reached; fuzz it first"));
    }
    if is_rebuilt && args.command.is_empty() {
        notes.push(format!(
            "{} has been rebuilt since the campaign; its corpus was run on the new build, which is yet to be fuzzed",
            shown(&target.program)
        ));
    }
    let folder = invocation
        .as_ref()
        .map(|it| &it.folder)
        .filter(|it| args.command.is_empty() && it.is_dir());
    let question = Question {
        target: Target { folder: folder.cloned(), shares_folder: is_running, ..target },
        inputs: [queue, inputs(Subfolder::Crashes)].concat(),
        limits: invocation.as_ref().map(|it| it.limits).unwrap_or_default(),
        count: args.count.into(),
        deadline,
    };
    let _cleanup = Cleanup::start(None, question.target.input_file.as_deref())?;
    let answer = memrezz_blockers::find(&question)?;
    Ok(Answer { notes: [notes, answer.notes].concat(), ..answer })
}

fn target(invocation: Option<&Invocation>, command: &[OsString], name: &str) -> Result<Target> {
    match (invocation, command) {
        (Some(invocation), []) => invocation.target(command).context("name the target after `--`"),
        (Some(invocation), _) => invocation.target(command),
        (None, []) => {
            anyhow::bail!("{name} does not say how its target is run; name that after `--`")
        }
        (None, _) => {
            Ok(Target { memory_limit: MemoryLimit::protective(1), ..Target::new(command)? })
        }
    }
}

/// Such as `parse at a.c:12`.
pub fn place(code: &Code) -> String {
    match code.line {
        0 => format!("{} in {}", code.function, file_name(&code.file)),
        line => format!("{} at {}:{line}", code.function, file_name(&code.file)),
    }
}

/// Each with its label.
pub fn facts(blocker: &Blocker) -> Vec<(&'static str, String)> {
    let pairs: Vec<_> =
        blocker.operands.iter().map(|[left, right]| format!("{left} against {right}")).collect();
    let influence = match blocker.affected_by_input {
        Some(true) => "; the input affects them",
        Some(false) => "; no input that was tried affects them",
        None => "none seen",
    };
    let facts = [
        ("operands", pairs.join(", ") + influence),
        ("leads to", blocker.leads_to.join(", ")),
        ("input", blocker.input.clone().unwrap_or_default()),
        ("advice", blocker.advice.text.clone()),
    ];
    facts.into_iter().filter(|(_, text)| !text.is_empty()).collect()
}

fn to_text(answer: &Answer, names_targets: bool) -> String {
    let mut lines: Vec<_> = answer.notes.iter().map(|note| format!("note: {note}")).collect();
    let title = |code: &Code| match names_targets {
        true => format!("{}, for {}", place(code), file_name(&code.target)),
        false => place(code),
    };
    if answer.blockers.is_empty() {
        lines.push("no branch that was reached has unreached code behind it".to_owned());
    }
    for (blocker, rank) in answer.blockers.iter().zip(1..) {
        let code = &blocker.code;
        lines.push(format!(
            "{rank}. {}: {} behind it",
            title(code),
            counted(code.blocks, "unreached block")
        ));
        lines.extend(
            source::excerpt(&code.file, code.line, 0)
                .iter()
                .map(|(_, text)| format!("     {}", text.trim())),
        );
        lines.extend(
            facts(blocker).into_iter().map(|(label, text)| format!("   {label:<10}{text}")),
        );
        lines.push(String::new());
    }
    if !answer.unreachable_functions.is_empty() {
        lines.push(format!("{UNREACHABLE_HEADING}; call them from a harness"));
        let line = |it: &Code| format!("  {}: {}", title(it), counted(it.blocks, "block"));
        lines.extend(answer.unreachable_functions.iter().map(line));
    }
    lines.iter().map(|line| one_line(line)).collect::<Vec<_>>().join("\n").trim_end().to_owned()
}
