//! Smaller corpora that show as much.

use crate::three_bugs;

/// `x` and `y` take the same edges, but are counted in different places.
const CORPUS: [(&str, &str); 4] = [("in/x", "x"), ("in/y", "y"), ("in/copy", "x"), ("in/z", "(")];

#[test]
fn the_strategy_says_what_is_worth_keeping() {
    for flags in ["", "-DHARNESS -fsanitize=fuzzer"] {
        let work = three_bugs(flags, &CORPUS);
        work.memrezz("distill -i in -o edge --strategy e -j 2 -- ./target")
            .expect(0, "kept 2 of 4");
        assert_eq!(work.names("edge"), ["copy", "z"]);
        work.memrezz("distill -i in -o hybrid -- ./target @@").expect(0, "kept 3 of 4");
        assert_eq!(work.names("hybrid"), ["copy", "y", "z"]);
    }
}

#[test]
fn failing_inputs_are_left_out_and_equal_names_are_kept_apart() {
    let work =
        three_bugs("", &[("a/seed", "("), ("b/seed", "["), ("b/crash", "!a"), ("b/hang", "!h")]);
    work.memrezz("distill -i a -i b -o out -t 1000 -- ./target @@")
        .expect(1, "left out b/crash, which crashes")
        .and("b/hang, which times out");
    assert_eq!([work.read("out/seed"), work.read("out/seed.2")], [b"(", b"["]);
}

#[test]
fn a_distilled_queue_has_the_edges_of_the_whole() {
    let work = three_bugs("", &[]);
    work.build("tests/campaign/fixtures/parser.c", "");
    // Enough to leave no edge for the second campaign to find.
    work.fuzz("-o first -s 1 -E 200000 -- ./target @@").expect(0, "");
    work.memrezz("distill -i first -o few --strategy e -- ./target @@").expect(0, "kept");
    assert!(work.names("few").len() < work.names("first/default/queue").len());
    work.memrezz("distill -i few -o fewer --strategy e -- ./target @@").expect(0, "kept");
    assert_eq!(work.names("fewer"), work.names("few"));
    let runs = 10 * work.names("few").len();
    work.fuzz(&format!("-i few -o second -s 1 -E {runs} -- ./target @@")).expect(0, "");
    assert!(work.names("second/default/queue").iter().all(|name| !name.ends_with("+cov")));
    let [first, second] =
        ["first/default", "second/default"].map(|of| work.count(of, "edges_found"));
    assert_eq!(first, second);
}

#[test]
fn what_cannot_be_done_is_explained() {
    let work = three_bugs("--memrezz-feedback=none", &CORPUS);
    work.memrezz("distill -i in -o in -- ./target").expect(2, "in is not empty");
    work.memrezz("distill -i in -o out --strategy mem -- ./target").expect(2, "use --strategy e");
    work.memrezz("distill -i in -o out -- cat").expect(2, "not instrumented");
    assert_eq!(work.names("in").len(), CORPUS.len());
}
