//! What an earlier release wrote opens whole. `README.md` says how it was made.

mod bugs;
mod campaign;
mod experiment;
mod plugin;
#[path = "../support/mod.rs"]
mod support;

use support::Workspace;

const OVERFLOW: &str = "heap-buffer-overflow in spill at notes.c:20";
const OVERFLOW_ID: &str = "heap-buffer-overflow-spill-9d604775";

/// The release's folders as if it had written them here, beside today's build of their target.
fn stored() -> Workspace {
    let work = Workspace::copy_of("tests/stored/fixtures");
    work.copy("tests/stored/d8e8f87");
    work.shell(
        r#"grep -rlZ /tmp/campaign . | xargs -0 sed -i "s|/tmp/campaign|$PWD|g"
        memrezz-cc -O1 -g -w notes.c -o target"#,
    )
    .expect(0, "");
    work
}

/// The name and checksum of each file below some folders.
fn contents(work: &Workspace, folders: &str) -> String {
    work.shell(&format!("find {folders} -type f -exec cksum {{}} + | sort"))
        .expect(0, "/")
        .stdout
        .clone()
}
