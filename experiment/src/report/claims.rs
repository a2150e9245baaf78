//! One page for several experiments: what each measured, beside what the papers claim.

use super::{Results, markdown};
use std::path::Path;

const OPENING: &str = "# Results\n\n\
    Written by `memrezz experiment report --summary`. Each ratio is the geometric mean, over the \
    programs, of the ratio of medians. A claim is what a paper reports for its own programs, machine \
    and budget. Each experiment's page has its spreads and tests.";

/// Its links hold if it is saved in `folder`.
pub fn page(experiments: &[Results], folder: &Path) -> String {
    let mut blocks = vec![OPENING.to_owned()];
    for results in experiments {
        let (path, settings) = (&results.plan.path, &results.plan.settings);
        let path = path.strip_prefix(folder).map(Path::to_owned).or(std::path::absolute(path));
        let path = path.unwrap_or_default();
        let (title, budget) = (&settings.title, markdown::budget(settings));
        if results.rows.is_empty() {
            blocks.push(format!("## [{title}](<{}>)\n\n**Not run.** {budget}", path.display()));
            continue;
        }
        let programs: Vec<_> = results.plan.entries.iter().map(|entry| entry.name()).collect();
        blocks.extend([
            format!("## [{title}](<{}>)", path.with_extension("md").display()),
            format!("{budget} {} Programs: {}.", markdown::tally(results), programs.join(", ")),
            markdown::comparisons(results),
            markdown::figures(results),
        ]);
    }
    blocks.retain(|block| !block.is_empty());
    blocks.join("\n\n") + "\n"
}
