//! `--changed`: finds the edges of the lines that have changed since a commit.

mod diff;

use crate::blocks::{self, table};
use crate::executor::{ChannelExecutor, Executor};
use crate::terminal::shown;
use anyhow::{Context, Result};
use diff::Diff;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};

pub struct Changes(Diff);

/// A run of changed lines that has code in a target.
pub struct ChangedCode {
    /// Such as `src/parser.c:12`.
    pub place: String,
    /// A run that reaches it takes one of these.
    pub edges: BTreeSet<u32>,
}

impl Changes {
    pub fn since(revision: &str) -> Result<Self> {
        Diff::since(revision).map(Self).with_context(|| format!("cannot use --changed {revision}"))
    }

    /// `None` if the target has no table of its lines.
    pub fn code_in(&self, executor: &ChannelExecutor) -> Option<Vec<ChangedCode>> {
        let sections = blocks::sections(executor);
        let tables: Vec<_> = sections.iter().flat_map(|it| table::parse(it)).collect();
        let sources = tables.iter().flat_map(|table| &table.files).map(|file| file.path);
        let changed_files = self.match_paths(sources.collect());

        let mut code = BTreeMap::<_, BTreeSet<u32>>::new();
        for table in &tables {
            let modules = executor.hello().modules.as_slice().iter();
            let modules: Vec<_> = modules.filter(|it| it.identity == table.identity).collect();
            for file in &table.files {
                let Some(&changed) = changed_files.get(file.path) else { continue };
                for (hunk, edges) in changed.hunks.iter().zip(table.edges(file, &changed.hunks)) {
                    let placed =
                        modules.iter().flat_map(|it| edges.iter().map(|edge| it.first_edge + edge));
                    code.entry((&changed.path, hunk.start)).or_default().extend(placed);
                }
            }
        }
        let code = code.into_iter().filter(|(_, edges)| !edges.is_empty());
        let named = |((path, line), edges): ((&PathBuf, _), _)| ChangedCode {
            place: format!("{}:{line}", shown(path)),
            edges,
        };
        tables.iter().any(|table| !table.files.is_empty()).then(|| code.map(named).collect())
    }

    /// A target may have been built elsewhere, or from a copy. So a changed file that is not among
    /// its sources stands for those outside git whose paths end in its own.
    fn match_paths<'a>(
        &self,
        sources: BTreeSet<&'a Path>,
    ) -> HashMap<&'a Path, &diff::ChangedFile> {
        let real = |path: &Path| path.canonicalize().unwrap_or_else(|_| path_clean::clean(path));
        let sources: Vec<_> = sources.into_iter().map(|path| (path, real(path))).collect();
        let compiled: BTreeSet<_> = sources.iter().map(|(_, real)| real).collect();
        let mut by_path = HashMap::new();
        for file in &self.0.files {
            let whole = self.0.root.join(&file.path);
            by_path.insert(if compiled.contains(&whole) { whole } else { file.path.clone() }, file);
        }
        let longest_match = |path: &Path| {
            let most_skipped = if self.0.tracked.contains(path) { 1 } else { path.iter().count() };
            let mut endings =
                (0..most_skipped).map(|skipped| PathBuf::from_iter(path.iter().skip(skipped)));
            endings.find_map(|ending| by_path.get(&ending).copied())
        };
        sources.iter().filter_map(|(path, real)| Some((*path, longest_match(real)?))).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_is_known_by_its_whole_path_or_else_by_the_longest_ending() {
        let file = |path: &str| diff::ChangedFile { path: path.into(), hunks: Vec::new() };
        let files = ["a.c", "b.c", "lib/b.c"].map(file).into();
        let changes = Changes(Diff {
            root: "/checkout".into(),
            files,
            tracked: ["/checkout/x/b.c".into()].into(),
        });
        let sources = [
            "/checkout/a.c",
            "/checkout/test/a.c",
            "/src/lib/x/../b.c",
            "./b.c",
            "/src/xb.c",
            "/checkout/x/b.c",
        ];
        let matches = changes.match_paths(sources.map(Path::new).into());
        let matched =
            sources.map(|it| matches.get(Path::new(it)).and_then(|file| file.path.to_str()));
        assert_eq!(matched, [Some("a.c"), None, Some("lib/b.c"), Some("b.c"), None, None]);
    }
}
