//! One page for several experiments: what each measured, beside what the papers claim.

use super::results::Results;
use super::text::table;
use super::{markdown, overview};
use crate::files;
use crate::measure::Measure;
use crate::plan::{Entry, Plan};
use std::path::{Component, Path, PathBuf};

const OPENING: &str = "# Results\n\n\
    Written by `memrezz experiment report --summary`. Each ratio is the geometric mean, over the \
    programs, of the contestant's median over its rival's or, in pairs, of the median ratio of \
    trials with one number. A claim is what a paper reports for its own programs, machine and \
    budget. Each title leads to the experiment's conditions, spreads and tests.";

/// Its links hold if it is saved as `path`. Experiments that were not run come last.
pub fn page(experiments: &[Results], path: &Path) -> String {
    let (not_run, run): (Vec<_>, Vec<_>) =
        experiments.iter().partition(|results| results.rows.is_empty());
    let heading = |plan: &Plan, file: &Path| {
        format!("## [{}](<{}>)", plan.settings.title, link(path, file).display())
    };
    let mut blocks = vec![OPENING.to_owned()];
    for results in run {
        let plan = results.plan;
        let facts = [
            overview::budget(plan),
            overview::tally(results),
            programs(plan),
            overview::machines(results),
        ];
        blocks.extend([
            heading(plan, &plan.path.with_extension("md")),
            facts.map(|fact| format!("- {fact}")).join("\n"),
            overview::comparisons(results),
            overview::figures(results),
        ]);
        for measure in shown_in_full(plan) {
            let table = markdown::measure_table(results, measure);
            blocks.extend((!table.is_empty()).then(|| format!("{}:\n\n{table}", measure.title())));
        }
    }
    for Results { plan, .. } in not_run {
        let facts = format!("**Not run.** {} {}", overview::budget(plan), programs(plan));
        blocks.extend([heading(plan, &plan.path), facts, untested_claims(plan)]);
    }
    blocks.retain(|block| !block.is_empty());
    blocks.join("\n\n") + "\n"
}

fn programs(plan: &Plan) -> String {
    format!("Programs: {}.", plan.entries.iter().map(Entry::name).collect::<Vec<_>>().join(", "))
}

/// Times to bugs, which a ratio tells little of, and what an
/// experiment without comparisons or figures was set up to take.
fn shown_in_full(plan: &Plan) -> impl Iterator<Item = Measure> {
    let settings = &plan.settings;
    let is_bare = settings.comparisons.is_empty() && settings.figures.is_empty();
    let measures = [
        (Measure::SecondsToBug, settings.until_bug),
        (Measure::RunsPerSecond, is_bare && !settings.until_bug),
        (Measure::Edges, is_bare),
        (Measure::DistinctBugs, is_bare),
        (Measure::FuzzerMicrosecondsPerRun, is_bare),
        (Measure::FuzzerKibPerInput, is_bare),
    ];
    measures.into_iter().filter_map(|(measure, is_shown)| is_shown.then_some(measure))
}

fn untested_claims(plan: &Plan) -> String {
    let claimed = plan.settings.comparisons.iter().filter(|each| !each.claim.is_empty());
    let rows = claimed.map(|each| {
        let (measure, contestant) = (each.measure.title().into(), format!("`{}`", each.contestant));
        vec![measure, contestant, overview::rivals(each), each.claim.clone()]
    });
    table(&["Measure", "Contestant", "Against", "Claim to test"], rows.collect())
}

/// Relative, so that it holds wherever the two files are moved together.
fn link(page: &Path, file: &Path) -> PathBuf {
    let (page, file) = (files::resolved(page), files::resolved(file));
    let folder = page.parent().unwrap_or(&page);
    let shared = folder.components().zip(file.components()).take_while(|(a, b)| a == b).count();
    let up = folder.components().skip(shared).map(|_| Component::ParentDir);
    up.chain(file.components().skip(shared)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn links_are_relative_however_the_files_were_named() {
        let link = |page, file| link(Path::new(page), Path::new(file));
        assert_eq!(link("./results/README.md", "results/a.md"), Path::new("a.md"));
        assert_eq!(link("docs/all.md", "results/a.md"), Path::new("../results/a.md"));
    }
}
