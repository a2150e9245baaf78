//! `memrezz report`, and text from outside in every output.

use crate::project::{CAMPAIGN, project};
use crate::support::{assert_has, stdout, succeed};
use serde_json::json;

#[test]
fn the_page_has_the_bug_the_curves_and_the_closest_site() {
    let project = project();
    project.expect(1, CAMPAIGN);
    project.expect(0, "memrezz report out");
    let page = project.text("out/report.html");
    let culprit =
        format!("class=\"culprit\"><i>{}</i>    table[31", project.line_of("// overflows"));
    let site = format!("parser.c:{}</span>", project.line_of("// approaches"));
    assert_has(
        &page,
        &[
            &culprit,
            &site,
            "table[index &lt;= 60",
            "&lt;b&gt;&amp;&lt;/b&gt;",
            "Finds by signal",
            "worker1",
        ],
    );
    assert_eq!(page.matches("<svg").count(), 4);
    assert!(["<script", "src=", "href=", "url(", "NaN"].iter().all(|part| !page.contains(part)));
}

#[test]
fn a_resume_continues_the_curves() {
    let project = project();
    project.expect(1, CAMPAIGN);
    let before = project.text("out/default/history.jsonl");
    project.expect(1, "memrezz-fuzz -i - -o out -E 3000 -- ./target @@");
    let after = project.text("out/default/history.jsonl");
    let edges = |line| serde_json::from_str::<serde_json::Value>(line).unwrap()["edges"].as_u64();
    assert!(after.len() > before.len() && after.starts_with(&before));
    assert!(after.lines().map(edges).is_sorted(), "{after}");
}

#[test]
fn a_site_is_traced_to_its_line_however_the_target_is_linked() {
    let project = project();
    project.expect(0, "mkdir seeds; printf '\\001' > seeds/near; printf '\\074' > seeds/nearer");
    for build in [
        "memrezz-cc -O0 main.c parser.c",
        "memrezz-cc -O2 -g -ffunction-sections -Wl,--gc-sections parser.c main.c",
        "memrezz-cc -O2 -flto=thin -fuse-ld=lld main.c parser.c",
        "memrezz-cc -O2 -flto -fuse-ld=lld main.c parser.c",
        "memrezz-cc -O2 -shared -fPIC parser.c -o libp.so; memrezz-cc main.c -L. -lp -Wl,-rpath,$PWD",
    ] {
        let fuzz = "memrezz-fuzz -i seeds -o out -s 1 -E 1 -- ./target";
        project.expect(0, &format!("rm -rf out; {build} -o target; {fuzz}"));
        let site = &project.json("out/default/records.json")["sites"][0];
        let found = ["function", "line", "is_store", "bytes_left_at_first", "bytes_left"]
            .map(|key| &site[key]);
        let expected = json!(["note", project.line_of("// approaches"), true, 62, 3]);
        assert_eq!(json!(found), expected, "{build}");
        assert_eq!(project.text(site["file"].as_str().unwrap()), project.text("parser.c"));
        assert_eq!(
            project.text(&format!("out/default/queue/{}", site["input"].as_str().unwrap())),
            "<"
        );
    }
}

#[test]
fn text_from_the_target_its_files_and_its_inputs_stays_text() {
    const HOSTILE: &str = "<img src=x>\"\x1b[2J[a](b)";
    let project = project();
    let script = r#"
        cp parser.c "$NAME.c"; memrezz-cc main.c "$NAME.c" -o "<img src=y>"
        mkdir seeds; printf '!%s' "$NAME" > "seeds/$NAME"; printf a > seeds/plain
        memrezz-fuzz -i seeds -o out -s 1 -E 500 -- "./<img src=y>" @@ || test $? = 1
        cp "seeds/$NAME" "$(echo out/bugs/*)/input"; mv out/default "out/$NAME"
        memrezz status out; memrezz status out --json > status.json
        memrezz report out -o page.html --sarif bugs.sarif
        memrezz-cc --memrezz-coverage main.c "$NAME.c" -o counting
        memrezz coverage -i seeds -- ./counting
        memrezz status "$NAME" 2>&1 || true"#;
    let terminal = stdout(&succeed(project.script(script).env("NAME", HOSTILE)));
    assert!(terminal.contains("<img src=x>") && !terminal.contains('\x1b'), "{terminal:?}");

    let page = project.text("page.html");
    assert_has(&page, &["&lt;img src=x&gt;&quot;", "!&lt;img"]);
    assert!(!page.contains("<img") && !page.contains('\x1b'));
    assert_eq!(project.json("status.json")["instances"][0]["name"], HOSTILE);
    let result = &project.json("bugs.sarif")["runs"][0]["results"][0];
    assert_has(result["message"]["text"].as_str().unwrap(), &["\\[a\\](b)"]);
    let uri = &result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"];
    assert!(
        uri.as_str().unwrap().chars().all(|c| c.is_ascii_alphanumeric() || "%./:-_".contains(c))
    );
}
