//! Each search against a target that is a Rust function.

use super::aim::Aim;
use super::automata::Automata;
use super::blind::Blind;
use super::spelling::Spelling;
use super::strings::Strings;
use super::{Observation, Outcome, Runner, Search};
use crate::{Finds, Hit, Run};
use anyhow::Result;
use memrezz_abi::channel::flags::LOG_DISTANCES;
use memrezz_abi::comparison::Comparison;
use memrezz_abi::comparison::shape::HAS_CONSTANT_RIGHT;
use memrezz_abi::distance::{Distances, FAR, Place, kind};
use memrezz_abi::feature::Feature;
use std::collections::{HashMap, HashSet};

const STACK: i64 = 1 << 23;

#[derive(Default)]
struct Trace {
    is_measured: bool,
    run: Run,
    distances: Vec<Distances>,
    comparisons: Vec<Comparison>,
    crashes: bool,
    is_slow: bool,
}

impl Trace {
    fn list(&mut self, kind: u32, size: usize, to_end: i64) {
        let place = Place { site: 1, context: size as u32, kind };
        self.distances.push(Distances { place, size: size as u64, to_end, to_start: FAR });
    }

    fn access(&mut self, kind: u32, end: usize, size: usize) {
        self.crashes |= end > size;
        self.list(kind, size, size as i64 - end as i64);
    }

    /// As in a real target, a measured run has larger frames.
    fn recurse(&mut self, frame: i64, depth: usize) {
        let to_end = STACK - depth as i64 * frame * if self.is_measured { 2 } else { 1 };
        self.crashes |= to_end < 0;
        self.list(kind::LOAD, 0, FAR);
        let place = Place { site: frame as u32, context: 0, kind: kind::RECURSION };
        self.distances.extend((depth > 1).then_some(Distances {
            place,
            size: 0,
            to_end,
            to_start: FAR,
        }));
    }
}

struct Model {
    program: fn(&[u8], &mut Trace),
    entries: Vec<Vec<u8>>,
    elements: HashSet<Feature>,
    arrivals: Vec<Finds>,
    /// Each with whether it was measured.
    crashes: Vec<(Vec<u8>, bool)>,
    checked: Vec<Vec<u8>>,
    words: Vec<Vec<u8>>,
    lens: Vec<usize>,
}

impl Runner for Model {
    fn set_parent(&mut self, entry: usize) -> Option<Vec<u8>> {
        Some(self.entries[entry].clone())
    }

    fn inspect(&mut self, input: &[u8], flags: u32, _patience: u64) -> Result<Outcome> {
        let mut trace = Trace { is_measured: flags & LOG_DISTANCES != 0, ..Trace::default() };
        (self.program)(input, &mut trace);
        self.lens.push(input.len());
        if trace.crashes {
            self.crashes.push((input.to_vec(), trace.is_measured));
            return Ok(Outcome::Crashed);
        }
        if trace.is_slow {
            return Ok(Outcome::CutShort);
        }
        let features: Vec<_> =
            trace.run.features.iter().copied().filter(|&it| self.elements.insert(it)).collect();
        if !features.is_empty() || self.entries.is_empty() {
            self.arrivals.push(Finds { first_edges: 1, features, ..Finds::default() });
            self.entries.push(input.to_vec());
        }
        Ok(Outcome::Finished(Observation {
            run: trace.run,
            distances: trace.distances,
            comparisons: trace.comparisons,
            cost: 1000,
        }))
    }

    fn screen(&mut self, inputs: &[Vec<u8>]) -> Result<()> {
        inputs.iter().try_for_each(|input| self.inspect(input, 0, 0).map(drop))
    }

    fn check_bounds(&mut self, input: &[u8]) -> Result<()> {
        self.checked.push(input.to_vec());
        Ok(())
    }

    fn add_word(&mut self, word: &[u8]) {
        if !self.words.iter().any(|known| known == word) {
            self.words.push(word.to_vec());
        }
    }

    fn finds(&self) -> f64 {
        self.entries.len() as f64
    }

    fn now(&self) -> u64 {
        1000 * self.lens.len() as u64
    }

    fn max_len(&self) -> usize {
        1 << 20
    }
}

/// Goes on until the search has no work left, or has made `most_runs`.
fn search(
    mut search: impl Search,
    seed: &[u8],
    most_runs: usize,
    program: fn(&[u8], &mut Trace),
) -> Model {
    let (entries, elements, arrivals, crashes, checked, words, lens) = Default::default();
    let mut model = Model { program, entries, elements, arrivals, crashes, checked, words, lens };
    model.inspect(seed, 0, 0).unwrap();
    let mut told = 0;
    while model.lens.len() < most_runs {
        for finds in model.arrivals.drain(..) {
            search.see_entry(told, &model.entries[told], &finds);
            told += 1;
        }
        if !search.step(&mut model).unwrap() {
            break;
        }
    }
    model
}

fn aim(seed: &[u8], program: fn(&[u8], &mut Trace)) -> Model {
    search(Aim::new(true, true, 1), seed, 100_000, program)
}

#[test]
fn a_shot_passes_the_end_by_one_byte() {
    let model = aim(b"name=value", |input, trace| trace.access(kind::FILL, input.len(), 70_000));
    assert_eq!(model.crashes[0].0.len(), 70_001);
}

#[test]
fn a_guard_that_measures_two_parts_alone_is_passed_by_both() {
    let model = aim(b"<name>", |input, trace| {
        let parts = input.splitn(2, |&it| it == b':').map(<[u8]>::len);
        let len = if parts.max() < Some(4990) { input.len() } else { 4 };
        trace.access(kind::FILL, len, 5000);
    });
    assert!(model.crashes[0].0.contains(&b':'));
}

#[test]
fn a_guard_that_counts_bytes_before_they_are_escaped_is_passed() {
    let model = aim(b"text", |input, trace| {
        let escaped = input.len() + 4 * input.iter().filter(|&&it| it == b'&').count();
        trace.access(kind::STORE, if input.len() <= 900 { escaped } else { 0 }, 900);
    });
    assert!(!model.crashes.is_empty());
}

#[test]
fn a_site_that_is_guarded_is_given_up() {
    let model =
        aim(b"some text", |input, trace| trace.access(kind::FILL, input.len().min(900), 900));
    assert!(model.crashes.is_empty() && model.lens.contains(&900));
    assert!(model.lens.len() < 5000, "{}", model.lens.len());
}

#[test]
fn nesting_fills_the_stack_in_a_plain_run() {
    let model = aim(b"x = f(1);", |input, trace| {
        let count = |byte| input.iter().filter(|&&it| it == byte).count();
        trace.recurse(100, if count(b'(') == count(b')') { count(b'(') } else { 0 });
    });
    assert!(!model.crashes.is_empty() && model.crashes.iter().all(|(_, is_measured)| !is_measured));
}

#[test]
fn a_recursion_is_shot_at_even_if_a_shorter_input_times_out() {
    let model = aim(b"a or b", |input, trace| {
        let terms = input.windows(2).filter(|it| it == b"or").count();
        trace.recurse(100, terms);
        trace.is_slow = terms > 100;
    });
    assert!(!model.crashes.is_empty());
}

#[test]
fn a_later_pass_gets_the_change_that_an_earlier_one_survives() {
    let model = aim(b"(a) + b", |input, trace| {
        let count = |byte| input.iter().filter(|&&it| it == byte).count();
        trace.recurse(900, count(b'('));
        trace.recurse(100, count(b'(') + count(b'+'));
    });
    let is_flat = |input: &[u8]| input.iter().filter(|&&it| it == b'(').count() < 100;
    assert!(model.crashes.iter().any(|it| is_flat(&it.0)));
    assert!(model.crashes.iter().any(|it| !is_flat(&it.0)));
    assert!(model.crashes.len() < 12, "{}", model.crashes.len());
}

#[test]
fn a_row_of_definitions_fills_the_stack_where_a_cycle_is_refused() {
    let model = aim(b"a = 1\na", |input, trace| {
        let text = String::from_utf8_lossy(input);
        let mut bodies: HashMap<_, _> =
            text.lines().filter_map(|it| it.split_once(" = ")).collect();
        let names = std::iter::successors(text.lines().last(), |name| bodies.remove(name));
        trace.recurse(1000, names.count());
    });
    assert!(!model.crashes.is_empty());
}

#[test]
fn a_shot_that_hits_is_shortened_until_the_later_accesses_fail_too() {
    let model = aim(b"<name>", |input, trace| {
        let parts = input.splitn(2, |&it| it == b':').map(<[u8]>::len);
        let len = if parts.max() < Some(4990) { input.len() } else { 4 };
        (0..3).for_each(|suffix| trace.access(kind::FILL, len + suffix, 5000));
    });
    let lens: HashSet<_> = model.crashes.iter().map(|it| it.0.len()).collect();
    assert!([4999, 5000, 5001].iter().all(|len| lens.contains(len)), "{lens:?}");
}

#[test]
fn the_sites_of_one_buffer_share_the_search_for_its_guard_and_each_gets_a_shot() {
    /// The first byte chooses the site, and only the last site has no guard.
    fn program(input: &[u8], trace: &mut Trace) {
        let site = input.first().map_or(0, |&it| u32::from(it % 40));
        trace.access(kind::STORE, input.len().min(if site == 39 { 9999 } else { 900 }), 900);
        trace.distances[0].place.site = site;
        trace.run.features.extend((input.len() == 3).then(|| Feature::element(site as usize)));
    }
    // Too great for a length, so probes raise it, and come to each site in turn.
    let model = aim(&[40, 1, 2], program);
    assert!(model.entries.len() == 40 && !model.crashes.is_empty());
    let at_guard = model.lens.iter().filter(|len| (890..=902).contains(*len)).count();
    assert!(at_guard < 32 * model.entries.len(), "{at_guard}");
}

#[test]
fn a_value_is_carried_into_the_next_byte_on_either_side() {
    fn reads(index: u16, trace: &mut Trace) {
        // Only the one index is missed by the guard.
        trace.access(kind::LOAD, if index <= 40_000 { usize::from(index) + 1 } else { 1 }, 40_000);
    }
    let little = aim(&[0, 7, 0, 0], |it, trace| reads(u16::from_le_bytes([it[1], it[2]]), trace));
    let big = aim(&[0, 0, 7, 0], |it, trace| reads(u16::from_be_bytes([it[1], it[2]]), trace));
    assert!(!little.crashes.is_empty() && !big.crashes.is_empty());
}

#[test]
fn a_sum_that_leaves_an_array_in_a_structure_goes_to_the_deep_checks() {
    let model = aim(&[1; 8], |input, trace| {
        let sum: i64 = input.iter().take(8).map(|&it| i64::from(it)).sum();
        trace.list(kind::STORE, 1500, 1500 - sum);
    });
    assert!(model.checked[0].iter().map(|&it| u32::from(it)).sum::<u32>() > 1500);
}

#[test]
fn a_size_is_made_to_wrap() {
    let model = aim(&[3, 0, 0, 0], |input, trace| {
        let count = input.first_chunk().map_or(0, |it| u32::from_le_bytes(*it));
        let size = count.wrapping_mul(24);
        trace.crashes = size < 24 && count > 1 << 20;
        let place = Place { site: 1, context: 0, kind: kind::ALLOCATION };
        trace.distances.push(Distances { place, size: size.into(), to_end: FAR, to_start: FAR });
    });
    assert!(!model.crashes.is_empty());
}

#[test]
fn an_input_is_cut_within_a_read() {
    let model = aim(&[1; 5000], |input, trace| {
        let (read, place) = (if input.len() >= 3003 { 3004 } else { 0 }, Place::default());
        trace.crashes = read > input.len();
        let (size, to_end) = (input.len() as u64, input.len() as i64 - read as i64);
        trace.distances.push(Distances { place, size, to_end, to_start: FAR });
    });
    assert_eq!(model.crashes[0].0.len(), 3003);
}

#[test]
fn the_stores_of_a_strategy_without_them_are_not_aimed_at() {
    let program: fn(&[u8], &mut Trace) = |input, trace| trace.access(kind::STORE, input.len(), 900);
    assert!(search(Aim::new(true, false, 1), b"text", 100_000, program).crashes.is_empty());
}

/// Each start of a keyword is a state of the lexer, and each start of the sentence one of the parser.
fn parser(input: &[u8], trace: &mut Trace) {
    const KEYWORDS: [&[u8]; 3] = [b"select", b"from", b"where"];
    const SENTENCE: [usize; 5] = [0, 1, 2, 0, 1];
    trace.run.features.push(Feature::element(1000));
    for (count, word) in input.split(|&it| it == b' ').filter(|it| !it.is_empty()).enumerate() {
        for (number, keyword) in KEYWORDS.iter().enumerate() {
            let shared = word.iter().zip(*keyword).take_while(|(a, b)| a == b).count();
            trace.run.features.extend((0..shared).map(|it| Feature::element(8 * number + it)));
        }
        let Some(keyword) = KEYWORDS.iter().position(|it| *it == word) else { break };
        trace.run.hits.push(Hit { edge: keyword as u32, count: 1 });
        if SENTENCE.get(count) != Some(&keyword) {
            break;
        }
        trace.run.features.push(Feature::element(500 + count));
        trace.crashes |= count + 1 == SENTENCE.len();
    }
    trace.run.hits.sort_by_key(|hit| hit.edge);
}

#[test]
fn a_walk_spells_the_keywords_and_then_a_sentence_of_them() {
    let mut model = search(Automata::new(1), b"", 100_000, parser);
    assert!(model.lens.len() < 10_000, "{}", model.lens.len());
    model.words.sort();
    assert_eq!(model.words, [&b"from"[..], b"select", b"where"]);
    assert_eq!(model.crashes[0].0, b"select from where select from");
}

/// An inner group leads to no new state, so the walk alone makes none.
fn nesting_parser(input: &[u8], trace: &mut Trace) {
    let (mut depth, mut last, mut deepest) = (0, 0, 0);
    trace.run.features.push(Feature::element(0));
    for &byte in input.iter().filter(|&&it| it != b' ') {
        (depth, last) = match (last, byte) {
            (0 | 1, b'(') => (depth + 1, 1),
            (1, b'x') => (depth, 2),
            (2 | 3, b')') if depth > 0 => (depth - 1, 3),
            _ => return,
        };
        deepest = depth.max(deepest);
        trace.run.features.push(Feature::element(last));
    }
    trace.crashes = depth == 0 && deepest > 1;
}

#[test]
fn grafts_put_a_phrase_within_itself_and_then_come_to_an_end() {
    let model = search(Automata::new(1), b"", 100_000, nesting_parser);
    assert!(!model.crashes.is_empty());
    assert!(model.lens.len() < 10_000, "{}", model.lens.len());
}

/// It copies each word, and compares the copy with the keywords of that place.
fn declaration_parser(input: &[u8], trace: &mut Trace) {
    const KEYWORDS: [[&[u8]; 2]; 2] = [[b"type", b"notation"], [b"public", b"system"]];
    let words = input.split(|&it| it == b' ').skip(1);
    for (place, (word, keywords)) in words.zip(KEYWORDS).enumerate() {
        trace.comparisons.extend(keywords.map(|keyword| Comparison::new(0, 0, [word, keyword])));
        let Some(keyword) = keywords.iter().position(|it| *it == word) else { return };
        trace.run.features.push(Feature::element(2 * place + keyword));
    }
    trace.crashes = input.ends_with(b" notation system");
}

#[test]
fn loaded_strings_take_the_place_of_the_words_that_they_were_compared_with() {
    let mut model = search(Strings::new(1), b"declare a name", 100_000, declaration_parser);
    model.words.sort();
    assert_eq!(model.words, [&b"notation"[..], b"public", b"system", b"type"]);
    assert_eq!(model.crashes[0].0, b"declare notation system");
    assert!(model.lens.len() < 100, "{}", model.lens.len());
}

#[test]
fn a_name_that_is_loaded_far_from_the_input_is_tried_in_place_of_its_words() {
    let model = search(Strings::new(1), b"<a id='b'>", 100_000, |input, trace| {
        trace.comparisons.push(Comparison::new(0, 0, [b"settings", b"xmlns"]));
        trace.crashes = input == b"<a xmlns='b'>";
    });
    assert_eq!(model.crashes.len(), 1);
}

#[test]
fn a_message_that_is_loaded_far_from_the_input_gets_no_run() {
    let model = search(Strings::new(1), b"some text", 100_000, |_, trace| {
        trace.comparisons.push(Comparison::new(0, 0, [b"settings", b"no such file"]));
    });
    assert_eq!(model.lens.len(), 2);
}

/// After the first space it tests each letter of `keyword` at a site of its own, in upper case.
fn letter_by_letter(keyword: &[u8], input: &[u8], trace: &mut Trace) {
    let word = input.splitn(2, |&it| it == b' ').nth(1).unwrap_or_default();
    let failure = keyword.iter().enumerate().find_map(|(at, &want)| {
        let have = word.get(at).map_or(0, u8::to_ascii_uppercase);
        (have != want).then(|| Comparison::new(at as u32, HAS_CONSTANT_RIGHT, [&[have], &[want]]))
    });
    trace.crashes = failure.is_none() && word.get(keyword.len()) == Some(&b';');
    trace.comparisons.extend(failure);
}

#[test]
fn a_keyword_that_is_tested_letter_by_letter_is_spelt_out() {
    let model = search(Spelling::new(1), b"an id;", 100_000, |input, trace| {
        letter_by_letter(b"SYSTEM", input, trace);
    });
    assert_eq!(model.words, [b"SYSTEM"]);
    assert_eq!(model.crashes[0].0, b"an SYSTEM;");
    assert!(model.lens.len() < 20, "{}", model.lens.len());
}

#[test]
fn a_keyword_is_spelt_past_the_end_of_the_input() {
    let model = search(Spelling::new(1), b"an ", 100_000, |input, trace| {
        letter_by_letter(b"PUBLIC", input, trace);
    });
    assert_eq!(model.words, [b"PUBLIC"]);
}

#[test]
fn a_single_letter_is_no_keyword() {
    let model = search(Spelling::new(1), b"an id", 100_000, |input, trace| {
        letter_by_letter(b"X", input, trace);
    });
    assert!(model.words.is_empty() && model.lens.len() < 5, "{}", model.lens.len());
}

#[test]
fn blind_changes_cut_anywhere_and_pump_to_any_size() {
    let lens = search(Blind::new(1), b"some short text", 5000, |_, _| {}).lens;
    assert!((1..15).all(|len| lens.contains(&len)));
    assert!((8..17).all(|bits| lens.iter().any(|len| len.ilog2() == bits)));
}
