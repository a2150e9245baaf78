//! A corpus that carries over.

use crate::support::Workspace;

fn project() -> Workspace {
    let work = Workspace::copy_of("tests/daily/fixtures");
    work.shell(
        r#"$CC -g -O1 -fsanitize=fuzzer -DTOKENS=8 json.c -o harness
           mkdir one two; printf '[1, 2,     3]' >one/list; printf '{"a": "b"}' >two/map"#,
    )
    .expect(0, "");
    work
}

#[test]
fn one_command_starts_and_resumes_and_takes_each_seed_once() {
    let work = project();
    let day = || work.fuzz("--resume -i one -i two -o out -s 1 -E 30000 -- ./harness");
    let seeds =
        || work.names("out/default/queue").iter().filter(|name| name.contains("orig:")).count();
    assert!(!day().expect(0, "using 2 of 2 seeds").text.contains("resumed"));
    work.write("two/new", "true");
    day().expect(0, "resumed with").and("using 3 of 3 seeds");
    day().expect(0, "using 3 of 3 seeds");
    assert_eq!(seeds(), 3);
    assert!(work.count("out/default", "execs_done") >= 90000);
}

#[test]
fn distill_adds_only_what_is_new_and_removes_nothing() {
    let work = project();
    work.shell("cp one/list one/twin").expect(0, "");
    work.memrezz("distill -i two -o one -- ./harness").expect(2, "--add");
    work.memrezz("distill --add -i two -i one/list -o one -- ./harness").expect(0, "added 1 of 2");
    let hash = work.shell("sha1sum two/map").stdout[..40].to_owned();
    let mut expected = vec![hash, "list".into(), "twin".into()];
    expected.sort();
    assert_eq!(work.names("one"), expected);
    work.memrezz("distill --add -i two -o one -- ./harness").expect(0, "added 0 of 1");
}
