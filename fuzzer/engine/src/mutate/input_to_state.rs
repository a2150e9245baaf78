//! Input-to-state mutation, after Redqueen: where one operand of a comparison appears in the
//! input, put the other.

use super::encoded::Encoded;
use super::patches::{Finder, Patch};
use libafl_bolts::rands::{Rand, StdRand};
use memrezz_abi::comparison::Comparison;
use rustc_hash::{FxHashMap, FxHashSet};
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// A loop compares its counter again and again, and must not crowd out the rest.
const MAX_PER_SITE: usize = 256;
const MAX_EXAMINED: usize = 512;
/// An operand that has been tried in this many entries is tried in every second one.
const PATIENCE: f64 = 8.0;
/// How much of a try it counts for when neither operand appears in the input.
const UNMATCHED_TRY: f64 = 0.25;
const HISTORY_LEN: usize = 1 << 18;

#[derive(Default)]
pub struct Plan {
    /// Those that match most bytes come first: they are least likely to match by chance.
    pub patches: Vec<Patch>,
    /// How many matches were passed over because an operand appears in too many places.
    pub passed_over: usize,
    /// Strings that the target compared a part of the input with.
    pub words: Vec<Vec<u8>>,
    operands: FxHashSet<usize>,
}

/// Remembers how often each operand has been tried, to spend the runs on new ones.
pub struct Planner {
    history: Vec<u8>,
    /// Whether it also looks for floating-point numbers, and in hexadecimal and base64.
    decodes: bool,
}

impl Planner {
    pub fn new(decodes: bool) -> Self {
        Self { history: vec![0; HISTORY_LEN], decodes }
    }

    /// The patches that `comparisons`, logged from a run of `input`, suggest.
    pub fn plan(
        &self,
        input: &[u8],
        comparisons: &[Comparison],
        max_len: usize,
        rand: &mut StdRand,
    ) -> Plan {
        let mut finder = Finder::new(input, max_len, self.decodes);
        let parts = if self.decodes { Encoded::longest_in(input) } else { Vec::new() };
        let (mut operands, mut examined) = (FxHashSet::default(), 0);
        for comparison in distinct(comparisons) {
            let keys = [0, 1].map(|side| history_key(comparison, side));
            let tries = f64::from(self.history[keys[0]].max(self.history[keys[1]]));
            if !rand.coinflip(PATIENCE / (PATIENCE + tries)) {
                continue;
            }
            let earlier = finder.found.len();
            finder.look_for(comparison, rand);
            for part in &parts {
                finder.found.extend(part.patches(
                    comparison,
                    max_len - input.len().min(max_len),
                    rand,
                ));
            }
            if finder.found.len() > earlier || rand.coinflip(UNMATCHED_TRY) {
                operands.extend(keys);
            }
            examined += 1;
            if examined == MAX_EXAMINED {
                break;
            }
        }
        let Finder { mut found, words, passed_over, .. } = finder;
        found.sort_by_cached_key(|(matched, _)| (std::cmp::Reverse(*matched.min(&4)), rand.next()));
        let mut seen = FxHashSet::default();
        let patches =
            found.into_iter().map(|(_, patch)| patch).filter(|patch| seen.insert(patch.clone()));
        Plan { patches: patches.collect(), passed_over, words, operands }
    }

    pub fn note_tried(&mut self, plan: &Plan) {
        for &key in &plan.operands {
            self.history[key] = self.history[key].saturating_add(1);
        }
    }
}

fn history_key(comparison: &Comparison, side: usize) -> usize {
    xxh3_64_with_seed(comparison.operand(side), comparison.site.into()) as usize % HISTORY_LEN
}

/// The last comparisons come first: they are where the run got stuck.
fn distinct(comparisons: &[Comparison]) -> impl Iterator<Item = &Comparison> {
    let mut seen = FxHashSet::default();
    let mut per_site = FxHashMap::<u32, usize>::default();
    comparisons.iter().rev().filter(move |comparison| {
        let count = per_site.entry(comparison.site).or_default();
        let key = (comparison.site, comparison.operand(0), comparison.operand(1));
        let is_taken = *count < MAX_PER_SITE && seen.insert(key);
        *count += usize::from(is_taken);
        is_taken
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use memrezz_abi::comparison::shape::{IS_BYTES, IS_FLOAT};

    fn comparison(is_bytes: bool, sides: [&[u8]; 2]) -> Comparison {
        Comparison::new(1, if is_bytes { IS_BYTES } else { 0 }, sides)
    }

    fn integers(a: i32, b: i32) -> Comparison {
        comparison(false, [&a.to_le_bytes(), &b.to_le_bytes()])
    }

    fn assert_suggests(input: &[u8], comparison: Comparison, expected: &[u8]) {
        let plan = Planner::new(true).plan(input, &[comparison], 100, &mut StdRand::with_seed(1));
        let suggested = plan.patches.iter().any(|patch| {
            let mut patched = input.to_vec();
            patch.apply(&mut patched);
            patched == expected
        });
        assert!(suggested, "{:?}", plan.patches);
    }

    #[test]
    fn integers_are_found_in_either_order_any_width_and_as_text() {
        assert_suggests(b".abcd.", integers(0x64636261, 0x34333231), b".1234.");
        assert_suggests(b".abcd.", integers(0x31323334, 0x61626364), b".1235.");
        assert_suggests(b".ab.", integers(0x6162, 0x3132), b".12.");
        assert_suggests(b".\xFE.", integers(-2, -100), b".\x9C.");
        assert_suggests(b"n=17;", integers(17, 123456), b"n=123455;");
        assert_suggests(b"abc", integers(3, 5), b"abc\0\0");
    }

    #[test]
    fn strings_are_overwritten_replaced_and_appended() {
        assert_suggests(b"<abcdef>", comparison(true, [b"abc", b"XYZ"]), b"<XYZdef>");
        assert_suggests(b"<ab>", comparison(true, [b"long\0", b"ab\0"]), b"<long>");
        assert_suggests(b"<a", comparison(true, [b"a\0\0\0", b"WXYZ"]), b"<WXYZ");
    }

    #[test]
    fn an_ordering_of_strings_is_turned_by_a_neighbour() {
        assert_suggests(b"<abcd>", comparison(true, [b"abcd", b"wxyz"]), b"<wxy{>");
        assert_suggests(b"<wxyz>", comparison(true, [b"wxyz", b"abcd"]), b"<abcc>");
    }

    #[test]
    fn operands_are_found_in_hexadecimal_and_in_base64() {
        assert_suggests(b"n=0x1;", integers(1, 0xbeef), b"n=0xbeef;");
        assert_suggests(b"n=1AB;", integers(0x1ab, 0xbeef), b"n=BEEF;");
        assert_suggests(b"=00616263;", comparison(true, [b"abc", b"XYZ"]), b"=0058595a;");
        assert_suggests(b": LmFiY2Qu\n", integers(0x64636261, 0x34333231), b": LjEyMzQu\n");
    }

    #[test]
    fn floating_point_numbers_are_found_in_either_width_and_as_text() {
        let doubles =
            Comparison::new(1, IS_FLOAT, [&1.5f64.to_le_bytes(), &27.125f64.to_le_bytes()]);
        assert_suggests(&1.5f64.to_be_bytes(), doubles, &27.125f64.next_up().to_be_bytes());
        assert_suggests(&1.5f32.to_le_bytes(), doubles, &27.125f32.to_le_bytes());
        assert_suggests(b"x=1.50;", doubles, b"x=27.125;");
    }

    #[test]
    fn an_operand_that_was_often_tried_is_mostly_passed_over() {
        let (mut planner, mut rand) = (Planner::new(true), StdRand::with_seed(1));
        let mut tries = 0;
        for _ in 0..1000 {
            let plan = planner.plan(b"a", &[integers(97, 98)], 100, &mut rand);
            tries += usize::from(!plan.patches.is_empty());
            planner.note_tried(&plan);
        }
        assert!((50..200).contains(&tries), "{tries}");
    }

    #[test]
    fn any_bits_in_a_comparison_give_patches_that_fit() {
        let mut rand = StdRand::with_seed(1);
        let mut bytes =
            |most| (0..rand.between(0, most)).map(|_| rand.next() as u8 % 3).collect::<Vec<_>>();
        for round in 0..20_000 {
            let (input, logged) = (bytes(12), comparison(round % 2 == 0, [&bytes(9), &bytes(9)]));
            for patch in
                Planner::new(true).plan(&input, &[logged], 16, &mut StdRand::with_seed(1)).patches
            {
                let mut patched = input.clone();
                patch.apply(&mut patched);
                assert!(patched.len() <= 16 && patched != input);
            }
        }
    }
}
