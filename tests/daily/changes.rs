//! `--changed`, in a checkout whose one source has a name that git would quote.

use crate::support::Workspace;

const COMMIT: &str = "git -c user.name=a -c user.email=a commit -qam a";
const BUILD: &str = "for flags in text:0 image:1; do
                         $CC -O2 -fsanitize=fuzzer -DIS_IMAGE=${flags#*:} lib/*.c -o build/${flags%:*}
                     done";

fn checkout(edit: &str) -> Workspace {
    let work = Workspace::copy_of("tests/daily/fixtures");
    work.write("build/image_seed_corpus/a", "P123");
    work.write("build/text_seed_corpus/a", "a b");
    work.shell(&format!(
        "mkdir lib; mv formats.c 'lib/\"ä\" b.c'; git init -q -b main; git add lib json.c; {COMMIT}
         echo '*.c -diff' >.gitattributes; git config color.ui always; git config diff.noprefix true; {edit}; {BUILD}"
    ))
    .expect(0, "");
    work
}

#[test]
fn a_branchs_own_changes_decide_which_harness_goes_first() {
    let work = checkout(&format!(
        "git branch topic; sed -i 's/+= 1/+= 5/' lib/*.c; {COMMIT}
         git checkout -q topic; sed -i '/in a palette/d' lib/*.c; {COMMIT}"
    ));
    let ending = work.memrezz("batch -o out -V 2 --changed main build");
    ending.expect(0, "these reach changed lines, and come first: image\n");
    ending.and("text: no input in the queue reaches lib/\"ä\" b.c:18\n");
    assert!(work.count("out/text", "execs_done") > 0);
}

#[test]
fn a_campaign_names_the_changes_that_it_does_not_reach() {
    let work = checkout("git mv lib/*.c lib/moved.c; sed -i 's/+= 2/+= 7/; s/= 3;/= 4;/' lib/*.c");
    work.shell(
        "cd build; memrezz-fuzz --changed HEAD -i image_seed_corpus -o out -E 100 -- ./image",
    )
    .expect(0, "has code from 2 changes")
    .and("no input in the queue reaches lib/moved.c:22\n");
}

#[test]
fn what_cannot_be_followed_is_said() {
    let work = checkout("echo >>json.c");
    work.fuzz("--changed HEAD -o out -E 1 -- build/text").expect(0, "no changed line has code");
    work.shell("strip -R '.memrezz.blocks*' build/text").expect(0, "");
    work.fuzz("--changed HEAD -o bare -E 1 -- build/text").expect(0, "--changed has no effect");
    work.memrezz("batch -o none -V 1 --changed=--all build")
        .expect(2, "git knows no commit `--all`");
    work.shell("rm -rf .git").expect(0, "");
    work.fuzz("--changed HEAD -o none -- build/text").expect(2, "not a git repository");
    assert!(!work.path("none").exists());
}
