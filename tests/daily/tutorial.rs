//! The commands of `docs/tutorial.md`, as they stand.

use crate::support::{self, Workspace};

/// The status of each block of commands, and something that it prints.
const ENDINGS: [(i32, &str); 8] = [
    (0, ""),
    (0, ""),
    (0, ""),
    (1, "in parse_string"),
    (1, "heap-buffer-overflow"),
    (0, "fixed"),
    (0, "passed"),
    (0, "report.html"),
];

#[test]
fn the_tutorial_leads_from_a_source_to_a_job_that_guards_the_fix() {
    let page = std::fs::read_to_string(support::source("docs/tutorial.md")).unwrap();
    let blocks: Vec<_> = page.split("```").filter_map(|it| it.strip_prefix("sh\n")).collect();
    assert_eq!(blocks.len(), ENDINGS.len());
    let work = Workspace::empty();
    for (block, (status, text)) in blocks.into_iter().zip(ENDINGS) {
        let ending = work.shell(block);
        ending.expect(status, text);
        assert!(status == 1 || !ending.text.contains(" 1 bug"), "{}", ending.text);
    }
    assert_eq!(work.json("findings/bugs.sarif")["runs"][0]["results"], serde_json::json!([]));

    work.memrezz("subject unpack cjson .").expect(2, "is not empty");
    work.shell("memrezz subject unpack cjson released; cp released/cJSON.c .; ./fuzz.sh 5")
        .expect(1, "ends-after-comma");
}
