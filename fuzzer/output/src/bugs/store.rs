//! The `bugs` folder of a campaign, with one folder for each distinct bug. `hangs` is the same for
//! hangs and runs over the memory limit.

use super::folder::{BugFolder, Description, Draft, Finding, repetition};
use super::history::{History, State, build_hash};
use super::index::Index;
use super::script::replay_script;
use crate::files::{self, cannot_write};
use anyhow::{Context, Result};
use memrezz_abi::evidence::kind;
use memrezz_target::Target;
use memrezz_target::process::{Minimizer, Runner, environment};
use memrezz_target::terminal::shown;
use memrezz_target::verdict::{Caller, Report, Signature, Verdict, title};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};

#[derive(Clone)]
pub struct Bugs {
    pub(super) output: PathBuf,
    folder: PathBuf,
    index: Arc<Mutex<Index>>,
}

#[derive(Clone, Debug)]
pub struct Bug {
    pub id: String,
    pub signature: Signature,
    pub report: Report,
    /// Where the report's text is.
    pub report_path: PathBuf,
    /// False if an earlier crash had already shown this bug.
    pub is_new: bool,
    /// Whether it had been fixed.
    pub is_regression: bool,
    /// Whether it has replaced a finding that was less easy to repeat.
    pub is_improved: bool,
    /// How it is repeated, as in [`Description`].
    pub repeats: Option<bool>,
    pub earlier_inputs: usize,
    /// For a bug that is not new: the caller that no earlier crash had come through.
    pub new_caller: Option<Caller>,
}

impl Bug {
    /// Two lines on a bug or a hang. `remark` follows its summary.
    pub fn announcement(&self, remark: &str) -> String {
        let noun = match self.report.is_crash() {
            _ if self.is_regression => "regression",
            true => "bug",
            false => "failure",
        };
        let caller = self.new_caller.as_ref().map(|it| format!(", also through {it}"));
        let is_symptom = Signature::of(&self.report) != self.signature;
        let title = if is_symptom { self.signature.to_string() } else { title(&self.report) };
        let caller = caller.unwrap_or_default();
        let repetition = repetition(self.repeats, self.earlier_inputs);
        let report = shown(&self.report_path);
        format!("{noun}: {title}{caller}{repetition}{remark}\n  report: {report}")
    }
}

impl Bugs {
    pub const FOLDER_NAME: &str = "bugs";
    pub(crate) const HANGS_FOLDER_NAME: &str = "hangs";

    pub(crate) fn new(output: &Path, name: &str) -> Self {
        Self { output: output.to_owned(), folder: output.join(name), index: Arc::default() }
    }

    pub fn exist(&self) -> bool {
        self.folder.is_dir()
    }

    pub fn all(&self) -> Vec<BugFolder> {
        BugFolder::all_in(&self.folder)
    }

    /// With the fixed ones.
    pub fn count(&self) -> usize {
        self.all().len()
    }

    pub fn descriptions(&self) -> Vec<Description> {
        self.all().iter().filter_map(BugFolder::description).collect()
    }

    /// One that cannot be read is not known to be fixed.
    pub fn count_open(&self) -> usize {
        self.all().iter().filter(|it| it.description().is_none_or(|bug| bug.is_open())).count()
    }

    pub fn get(&self, id: &str) -> BugFolder {
        BugFolder(self.folder.join(id))
    }

    pub(super) fn index(&self) -> MutexGuard<'_, Index> {
        self.index.lock().expect("no holder panics")
    }

    /// `None` unless a bug has a folder, of its own or among the symptoms of another.
    pub fn state(&self, id: &str) -> Option<State> {
        let own = Some(self.get(id)).filter(|folder| folder.0.exists());
        let folder =
            own.or_else(|| self.all().into_iter().find(|it| it.symptoms().join(id).exists()))?;
        Some(folder.description().map_or(State::Open, |bug| bug.history.state))
    }

    pub(super) fn place(&self, signature: &Signature) -> BugFolder {
        let mut index = self.index();
        index.refresh(&self.folder);
        index.place(&self.folder, &signature.id())
    }

    /// Whether the bug of `report` has a folder whose inputs repeat it.
    pub fn can_repeat(&self, report: &Report) -> bool {
        let description = self.place(&Signature::of(report)).description();
        description.is_some_and(|bug| bug.is_open() && bug.repeats == Some(true))
    }

    /// The bugs whose minimising never began, or was cut short.
    pub fn unminimized(&self) -> Vec<String> {
        let is_due =
            |bug: Description| bug.is_open() && !bug.minimized && bug.repeats == Some(true);
        let folders = self.all().into_iter().filter(|it| it.description().is_some_and(is_due));
        folders.map(|folder| folder.id()).collect()
    }

    /// Whether `target` is the program that a bug's script runs.
    pub fn was_found_by(&self, id: &str, target: &Target) -> bool {
        let program = self.get(id).description().and_then(|bug| bug.command.into_iter().next());
        program.is_some_and(|program| program == target.program.to_string_lossy())
    }

    /// Gives a finding a folder. If its bug has one, the finding may improve it, or add a caller.
    pub fn record(&self, runner: &Runner, finding: &Finding) -> Result<Bug> {
        let own = Signature::of(&finding.report);
        let place = self.place(&own);
        let cause = self.index().open(|cause| own.is_symptom_of(cause)).into_iter().next();
        let is_symptom = cause.is_some();
        let (folder, signature) = cause.unwrap_or((place, own));
        let (id, report, report_path) = (folder.id(), finding.report.clone(), folder.report_path());
        let new = Description::of(finding, runner.target);
        let mut bug = Bug {
            id,
            signature,
            report,
            report_path,
            is_new: false,
            is_regression: false,
            is_improved: false,
            repeats: new.repeats,
            earlier_inputs: new.earlier_inputs,
            new_caller: None,
        };
        let mut write = || {
            match folder.description() {
                _ if is_symptom => {}
                None if folder.0.exists() => {}
                None => {
                    let new = self.draft(runner, finding, &bug.id, History::default())?;
                    bug.is_new = new.create(&folder)?;
                    self.gather_symptoms(&folder, &bug.signature)?;
                }
                Some(old) if !old.is_open() => {
                    (bug.is_new, bug.is_regression) = (true, true);
                    self.draft(runner, finding, &bug.id, old.history)?.update(&folder)?;
                }
                Some(old) if old.worth() < new.worth() => {
                    bug.is_improved = true;
                    let new = self.draft(runner, finding, &bug.id, old.history.clone())?;
                    self.replace(runner, &folder, old, new)?;
                }
                Some(_) => bug.new_caller = self.add_caller(runner, &folder, finding)?,
            }
            anyhow::Ok(())
        };
        write().with_context(|| cannot_write(&folder.0))?;
        self.index().reread(&folder);
        if let Some(caller) = &bug.new_caller {
            bug.report_path = BugFolder(folder.callers().join(caller.id())).report_path();
        }
        Ok(bug)
    }

    fn draft(
        &self,
        runner: &Runner,
        finding: &Finding,
        id: &str,
        history: History,
    ) -> Result<Draft> {
        let description = Description {
            id: id.to_owned(),
            history: history.seen(id, &finding.report, runner),
            ..Description::of(finding, runner.target)
        };
        self.draft_as(runner, finding, &description)
    }

    pub(super) fn draft_as(
        &self,
        runner: &Runner,
        finding: &Finding,
        description: &Description,
    ) -> Result<Draft> {
        let script = self.script(runner, finding)?;
        files::create_folder(&self.output)?;
        let draft = Draft::new(&self.output, finding, description)?;
        Ok(draft.with_original(finding)?.with_script(&script)?)
    }

    fn script(&self, runner: &Runner, finding: &Finding) -> Result<Vec<u8>> {
        let Finding { inputs, report, repeats, .. } = finding;
        let variables = match repeats {
            _ if report.kind == kind::TIMEOUT => Vec::new(),
            Some(false) => Vec::new(),
            _ => environment::needed(&runner.for_report(report), inputs, &Signature::of(report))?,
        };
        let (directory, output) = (std::env::current_dir()?, std::path::absolute(&self.output)?);
        Ok(replay_script(runner.target, report.deep_checks(), &directory, &output, &variables))
    }

    /// For a stored bug that a new build has shown again. Returns its title there. Its script stays,
    /// since its user may have edited it.
    pub(super) fn follow(
        &self,
        runner: &Runner,
        folder: &BugFolder,
        old: Description,
        finding: &Finding,
    ) -> Result<String> {
        let has_same_inputs = folder.inputs()? == finding.inputs;
        if old.is_open()
            && has_same_inputs
            && Signature::of(&finding.report).id() == old.present_id()
        {
            return Ok(old.summary);
        }
        let description = Description {
            history: old.history.seen(&old.id, &finding.report, runner),
            id: old.id,
            original_bytes: old.original_bytes,
            minimized: old.minimized && has_same_inputs,
            memory_ancestry: old.memory_ancestry,
            ..Description::of(finding, runner.target)
        };
        Draft::new(&self.output, finding, &description)?.update(folder)?;
        self.index().reread(folder);
        Ok(description.summary)
    }

    /// For a stored bug that a new build does not have.
    pub(super) fn close(
        &self,
        runner: &Runner,
        folder: &BugFolder,
        mut bug: Description,
    ) -> Result<()> {
        (bug.history.state, bug.history.build_hash) = (State::Fixed, Some(build_hash(runner)));
        let finding = Finding::new(folder.inputs()?, bug.report.clone(), bug.repeats);
        Draft::new(&self.output, &finding, &bug)?.update(folder)?;
        self.index().reread(folder);
        Ok(())
    }

    /// The fault may lie with any caller of a shared helper, so each one is named.
    fn add_caller(
        &self,
        runner: &Runner,
        bug: &BugFolder,
        finding: &Finding,
    ) -> Result<Option<Caller>> {
        let folders = BugFolder::all_in(&bug.callers()).into_iter().chain([bug.clone()]);
        let reports: Vec<_> = folders.filter_map(|it| Some(it.description()?.report)).collect();
        let Some(caller) = Caller::first_new(&finding.report, &reports) else { return Ok(None) };
        let folder = BugFolder(bug.callers().join(caller.id()));
        Ok(self
            .draft(runner, finding, &bug.id(), History::default())?
            .create(&folder)?
            .then_some(caller))
    }

    /// The new inputs may come through another caller than the `old` did, which stays named.
    fn replace(
        &self,
        runner: &Runner,
        bug: &BugFolder,
        old: Description,
        new: Draft,
    ) -> Result<()> {
        let (inputs, report, repeats) = (bug.inputs()?, old.report, old.repeats);
        new.update(bug)?;
        let finding = Finding {
            memory_ancestry: old.memory_ancestry,
            ..Finding::new(inputs, report, repeats)
        };
        self.add_caller(runner, bug, &finding)?;
        Ok(())
    }

    /// A symptom that was found before its cause moves into the folder of the cause.
    fn gather_symptoms(&self, folder: &BugFolder, cause: &Signature) -> Result<()> {
        let mut index = self.index();
        index.refresh(&self.folder);
        for (symptom, _) in index.open(|it| it.is_symptom_of(cause)) {
            files::create_folder(&folder.symptoms())?;
            // Another instance may be quicker. If it fails otherwise, it stays a bug of its own.
            let _ = fs::rename(&symptom.0, folder.symptoms().join(symptom.id()));
            index.reread(&symptom);
        }
        // Another instance may have written the cause of this one meanwhile.
        for (first, _) in index.open(|it| cause.is_symptom_of(it)) {
            files::create_folder(&first.symptoms())?;
            let _ = fs::rename(&folder.0, first.symptoms().join(folder.id()));
        }
        Ok(())
    }

    /// Replaces a bug's inputs with smaller ones, and its reports with theirs. A bug that is gone,
    /// or that the target no longer has, is left alone.
    pub fn minimize(&self, id: &str, minimizer: &Minimizer) -> Result<()> {
        let folder = self.get(id);
        let (Ok(inputs), Some(old)) = (folder.inputs(), folder.description()) else {
            return Ok(());
        };
        let minimizer =
            Minimizer { runner: minimizer.runner.for_report(&old.report), ..*minimizer };
        let runner = &minimizer.runner;
        let is_this_bug = |report: &Report| Signature::of(report).id() == old.present_id();
        let minimized = minimizer.minimize(&inputs)?.filter(|found| is_this_bug(&found.report));
        let Some(minimized) = minimized else { return Ok(()) };
        let finding = match runner.repeat(&minimized.inputs)? {
            Verdict::Failed(report) if is_this_bug(&report) => {
                Finding::repeated(minimized.inputs, report)
            }
            _ => return Ok(()),
        };
        let description = Description {
            original_bytes: old.original_bytes,
            minimized: minimized.is_complete,
            memory_ancestry: old.memory_ancestry.clone(),
            id: old.id.clone(),
            history: old.history.clone(),
            ..Description::of(&finding, runner.target)
        };
        // A better finding may have come meanwhile.
        if folder.description().is_none_or(|now| now.worth() > description.worth()) {
            return Ok(());
        }
        let draft = Draft::new(&self.output, &finding, &description);
        match draft.and_then(|draft| self.replace(runner, &folder, old, draft)) {
            Err(_) if !folder.0.exists() => Ok(()),
            updated => updated.with_context(|| cannot_write(&folder.0)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::time::Duration;

    fn record(bugs: &Bugs, words: &[&str], input: &str, report: Report, repeats: bool) -> Bug {
        let (target, signs) = (&Target::new(words).unwrap(), &Default::default());
        let runner = Runner {
            target,
            timeout: Duration::ZERO,
            must_stop: &|| true,
            signs,
            deep_checks: Default::default(),
        };
        let finding = Finding::repeated(vec![input.into()], report);
        bugs.record(&runner, &Finding { repeats: Some(repeats), ..finding }).unwrap()
    }

    fn report(kind: &str, frames: &[&str]) -> Report {
        let stack: String = frames.iter().map(|frame| format!(" #0 0x1 in {frame}\n")).collect();
        Report::parse(&format!("==1==ERROR: Tool: {kind} on\n{stack}")).unwrap()
    }

    #[test]
    fn a_bug_gets_one_folder_whose_script_passes_arguments_as_they_were() {
        let output = tempfile::Builder::new().prefix("it's $here ").tempdir().unwrap();
        let bugs = Bugs::new(output.path(), "bugs");
        let words =
            ["sh", "-c", "printf '%s|' \"$1\" \"$2\"; cat \"${3#=}\"", "-", "'$(id) ", "", "=@@"];
        let bug = record(&bugs, &words, "first", Report::of_signal(11), true);
        let again = record(&bugs, &words, "second", Report::of_signal(11), true);
        assert_eq!((bug.is_new, again.is_new, bugs.count()), (true, false, 1));

        let script = bug.report_path.with_file_name("replay.sh");
        let replay =
            std::process::Command::new("sh").arg(script).current_dir("/").output().unwrap();
        assert_eq!(String::from_utf8_lossy(&replay.stdout), "'$(id) ||first");
        let json = fs::read(bug.report_path.with_extension("json")).unwrap();
        let json: serde_json::Value = serde_json::from_slice(&json).unwrap();
        assert_eq!((&json["version"], &json["kind"]), (&1.into(), &"SEGV".into()));
    }

    #[test]
    fn a_symptom_and_its_cause_are_one_bug_in_either_order() {
        let kinds = ["use-of-uninitialized-value", "heap-buffer-overflow"];
        for order in [kinds, [kinds[1], kinds[0]]] {
            let output = tempfile::tempdir().unwrap();
            let bugs = Bugs::new(output.path(), "bugs");
            for kind in order {
                record(&bugs, &["sh"], "", report(kind, &["f /a.c:1:1"]), true);
            }
            let [folder] = &bugs.all()[..] else { panic!("{:?}", bugs.all()) };
            assert!(folder.id().starts_with(kinds[1]));
            assert_eq!(folder.symptoms().exists(), order == kinds);
        }
    }

    #[test]
    fn an_input_that_repeats_replaces_one_that_does_not_and_no_caller_is_lost() {
        let output = tempfile::tempdir().unwrap();
        let bugs = Bugs::new(output.path(), "bugs");
        for (caller, repeats) in [("f", false), ("g", true), ("h", true), ("f", true), ("h", true)]
        {
            let frames = ["die /a.c:1", &format!("{caller} /a.c:5"), "main /a.c:9"];
            record(&bugs, &["sh"], caller, report("ABRT", &frames), repeats);
        }
        let [bug] = &bugs.all()[..] else { panic!("{:?}", bugs.all()) };
        let folders = [bug.clone()].into_iter().chain(BugFolder::all_in(&bug.callers()));
        let inputs: Vec<_> = folders.flat_map(|folder| folder.inputs().unwrap()).collect();
        assert_eq!(inputs, [b"g", b"f", b"h"]);
    }
}
