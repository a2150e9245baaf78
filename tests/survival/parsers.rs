//! The parsers that MemRezz wrote, on seeded random text. A failure shrinks to a small case.

use memrezz_abi::signal::Signals;
use memrezz_fuzzer_feedback::Strategy as Expression;
use memrezz_rt_core::options::Options;
use memrezz_target::terminal::printable;
use memrezz_target::verdict::{Report, Signature};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const REPORT: &str = "\
==7==ERROR: MemRezz: heap-use-after-free on address 0x10 at pc 0x20 bp 0x30 sp 0x40
READ of size 4 at 0x10 thread T0
    #0 0x20 in parse(char const*) /src/parser.cc:12:3
    #1 0x28 in main (/bin/parser+0x1a8) (BuildId: 12ab)
    #2 0x29  (/lib/libc.so.6+0x29d8f)

0x10 is located 0 bytes inside of 8-byte region [0x10,0x18)
freed by thread T0 here:
    #0 0x50 in free (/bin/parser+0x50)
    #1 0x58 in drop /src/parser.cc:5

previously allocated by thread T0 here:
    #0 0x60 in malloc (/bin/parser+0x60)

==7==WARNING: MemorySanitizer: use-of-uninitialized-value
/src/parser.cc:9:14: runtime error: signed integer overflow: 1 + 2 cannot be represented
SUMMARY: MemRezz: heap-use-after-free /src/parser.cc:12:3 in parse
";

/// An expression, with its value for each set of signals.
fn expressions() -> impl Strategy<Value = (String, Vec<bool>)> {
    let leaf = |name: &str, signals: Signals| {
        let values = Signals::every().map(|novelty| novelty.bits() & signals.bits() != 0);
        Just((name.to_owned(), values.collect::<Vec<_>>()))
    };
    let leaves = prop_oneof![
        leaf("e", Signals::EDGE),
        leaf("S", Signals::STORE),
        leaf(" l ", Signals::LOAD),
        leaf("mem", Signals::LOAD | Signals::STORE),
        leaf("le", Signals::LOAD | Signals::EDGE),
    ];
    leaves.prop_recursive(6, 40, 2, |inner| {
        (inner.clone(), inner, "[&|,!]").prop_map(|((left, a), (right, b), operator)| {
            let values = a.into_iter().zip(b);
            match operator.as_str() {
                "!" => (format!("!({left})"), values.map(|(a, _)| !a).collect()),
                "&" => (format!("({left})&({right})"), values.map(|(a, b)| a && b).collect()),
                or => (format!("{left}{or}{right}"), values.map(|(a, b)| a || b).collect()),
            }
        })
    })
}

/// `text` with a few pieces replaced, by pieces of itself or by noise.
fn garbled(text: &'static str) -> impl Strategy<Value = String> {
    let piece = (0..text.len(), 0..40_usize)
        .prop_map(move |(start, len)| text.chars().skip(start).take(len).collect());
    let edit = (0..text.len(), 0..30_usize, prop_oneof![piece, "(?s).{0,4}", "[0-9a-f]{15,30}"]);
    prop::collection::vec(edit, 0..8).prop_map(move |edits| {
        let mut characters: Vec<char> = text.chars().collect();
        for (start, len, new) in edits {
            let start = start.min(characters.len());
            characters.splice(start..(start + len).min(characters.len()), str::chars(&new));
        }
        characters.into_iter().collect()
    })
}

proptest! {
    // `PROPTEST_CASES` makes a long run of the same tests.
    #![proptest_config(ProptestConfig {
        cases: ProptestConfig::default().cases.max(3000),
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_local_rejects: u32::MAX,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_strategy_means_what_its_logic_says((text, values) in expressions()) {
        let is_sensible = !values[0] && values.contains(&true);
        let parsed = text.parse::<Expression>().ok();
        let parsed = parsed.map(|parsed| Signals::every().map(|novelty| parsed.accepts(novelty)).collect());
        prop_assert_eq!(parsed, is_sensible.then_some(values));
    }

    #[test]
    fn any_text_is_refused_or_is_a_strategy_that_prints_as_itself(
        parsed in garbled("e|(s&!l),mem|hybrid").prop_filter_map("refused", |text| text.parse::<Expression>().ok()),
    ) {
        prop_assert_eq!(parsed.to_string().parse(), Ok(parsed));
    }

    #[test]
    fn the_last_option_wins_whatever_stands_before_it(
        noise in garbled("symbolize=0:log_path=/a,exitcode=300 quarantine_size_mb=7:detect_leaks"),
        exitcode: u8,
    ) {
        Options::DEFAULT.with(&noise);
        // An open quote would take in the rest.
        let text = format!("{}:exitcode={exitcode}", noise.replace(['"', '\''], ""));
        prop_assert_eq!(Options::DEFAULT.with(&text).exitcode, exitcode);
    }

    #[test]
    fn any_report_gives_a_plain_folder_name_and_reads_back_from_json(
        report in garbled(REPORT).prop_filter_map("no report", |text| Report::parse(&text)),
    ) {
        let signature = Signature::of(&report);
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_".contains(c);
        prop_assert!(signature.id().len() < 200 && signature.id().chars().all(is_plain));
        prop_assert!(!printable(&report.text).contains('\x1b'));
        let stored: Report = serde_json::from_str(&serde_json::to_string(&report).unwrap()).unwrap();
        prop_assert_eq!(Signature::of(&stored), signature);
    }
}
