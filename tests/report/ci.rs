//! The manual's scripts, and SARIF.

use crate::project::{CAMPAIGN, project};
use crate::support::{self, assert_has};
use serde_json::json;

fn documented_script(name: &str) -> String {
    let manual = std::fs::read_to_string(support::source("docs/ci.md")).unwrap();
    let mut blocks = manual.split("```").filter_map(|block| block.strip_prefix("sh\n"));
    blocks.find(|block| block.contains(&format!("\n# {name}"))).unwrap().to_owned()
}

#[test]
fn the_documented_scripts_take_an_autotools_project_to_an_alert() {
    let project = project();
    let branching =
        r#"test "$SANITIZER $FUZZING_ENGINE $ARCHITECTURE" = "address libfuzzer x86_64""#;
    project.write_program("build.sh", documented_script("build.sh") + branching);
    project.write("fuzz.sh", documented_script("fuzz.sh"));
    // A batch goes by the clock, so a seed shows the bug.
    project.write("fuzz-build/harness_seed_corpus/bug", "!");
    project.expect(1, "unset CC CXX; sh fuzz.sh 1");
    project
        .expect(0, "git init -q; git -c user.name=a -c user.email=a commit -q --allow-empty -m a");
    project.expect(0, "unset CC CXX; sh fuzz.sh 1 --known findings/bugs --changed HEAD");
    assert_has(&project.text("findings/report.html"), &["heap-buffer-overflow in parse"]);

    let log = project.json("findings/bugs.sarif");
    let (run, result) = (&log["runs"][0], &log["runs"][0]["results"][0]);
    assert_eq!(log["version"], "2.1.0");
    assert_eq!(result["ruleId"], "heap-buffer-overflow");
    assert_eq!(run["tool"]["driver"]["rules"][0]["id"], result["ruleId"]);
    let place = &result["locations"][0]["physicalLocation"];
    assert_eq!(place["artifactLocation"], json!({"uri": "parser.c", "uriBaseId": "%SRCROOT%"}));
    assert_eq!(place["region"]["startLine"], project.line_of("// overflows"));
    let caller = &result["stacks"][0]["frames"][1]["location"];
    assert_eq!(caller["physicalLocation"]["artifactLocation"]["uri"], "harness.c");
    let id = result["partialFingerprints"]["memrezzBug/v1"].as_str().unwrap();
    assert!(project.path("findings/bugs").join(id).is_dir());
}

#[test]
fn a_bug_outside_the_source_root_is_placed_at_the_call_that_led_there() {
    let project = project();
    project.expect(0, "mkdir own; mv main.c 'own/my [main].c'");
    project.expect(1, &CAMPAIGN.replace("main.c", "own/*.c"));
    project.expect(0, "memrezz report out --sarif bugs.sarif --source-root own");
    assert!(!project.path("out/report.html").exists());
    let result = &project.json("bugs.sarif")["runs"][0]["results"][0];
    let uri = |location: &serde_json::Value| {
        location["physicalLocation"]["artifactLocation"]["uri"].as_str().unwrap().to_owned()
    };
    assert_eq!(uri(&result["locations"][0]), "my%20%5Bmain%5D.c");
    assert!(uri(&result["stacks"][0]["frames"][0]["location"]).starts_with("file:///"));

    project.expect(0, "rm -r out/bugs; memrezz report out --sarif none.sarif");
    assert_eq!(project.json("none.sarif")["runs"][0]["results"], json!([]));
}

#[test]
fn an_alert_keeps_its_line_hash_and_finds_its_column_after_an_edit() {
    let project = project();
    let alert = || {
        project.expect(1, &format!("rm -rf out seeds; {CAMPAIGN}"));
        project.expect(0, "memrezz report out --sarif bugs.sarif");
        let run = project.json("bugs.sarif")["runs"][0].clone();
        assert_eq!(run["columnKind"], "utf16CodeUnits");
        let result = &run["results"][0];
        let column = &result["locations"][0]["physicalLocation"]["region"]["startColumn"];
        let hash = result["partialFingerprints"]["primaryLocationLineHash"].as_str().unwrap();
        (hash.to_owned(), column.as_u64().unwrap())
    };
    let (hash, column) = alert();
    project.expect(0, "sed -i '1i // a new line' parser.c");
    assert_eq!(alert(), (hash.clone(), column));
    project.expect(0, r"sed -i '\|// overflows|s|^|/*é*/|' parser.c");
    let (edited_hash, moved_column) = alert();
    assert_ne!(edited_hash, hash);
    assert_eq!(moved_column, column + 5);
}

#[test]
fn the_documented_workflow_may_upload_from_a_private_repository() {
    let manual = std::fs::read_to_string(support::source("docs/ci.md")).unwrap();
    assert_has(&manual, &["  actions: read", "  contents: read", "  security-events: write"]);
}
