//! Stacks random mutations.

use super::edits::{self, Edit, Material};
use anyhow::Result;
use libafl::corpus::NopCorpus;
use libafl::inputs::BytesInput;
use libafl::mutators::{MutationResult, Mutator, mutations::*};
use libafl::state::{HasMaxSize, HasRand, StdState};
use libafl_bolts::rands::{Rand, StdRand};

/// A stack gives up after this many mutations that did not apply.
const MAX_SKIPS: usize = 16;

/// LibAFL's mutators take their random numbers and their limit on length from a fuzzer's state.
type MutatorState = StdState<NopCorpus<BytesInput>, BytesInput, StdRand, NopCorpus<BytesInput>>;

enum Mutation {
    Libafl(Box<dyn Mutator<BytesInput, MutatorState>>),
    Own(Edit),
}

pub struct Havoc {
    mutations: Vec<Mutation>,
    /// Each mutation's index, as many times as its weight.
    tickets: Vec<u8>,
    state: MutatorState,
}

impl Havoc {
    pub fn new() -> Self {
        use Mutation::{Libafl, Own};
        let weighted: [(usize, Mutation); _] = [
            (8, Libafl(Box::new(BitFlipMutator))),
            (12, Libafl(Box::new(ByteRandMutator))),
            (1, Libafl(Box::new(ByteFlipMutator))),
            (2, Libafl(Box::new(ByteIncMutator))),
            (2, Libafl(Box::new(ByteDecMutator))),
            (5, Libafl(Box::new(ByteAddMutator))),
            (2, Libafl(Box::new(WordAddMutator))),
            (2, Libafl(Box::new(DwordAddMutator))),
            (1, Libafl(Box::new(QwordAddMutator))),
            (4, Libafl(Box::new(ByteInterestingMutator))),
            (3, Libafl(Box::new(WordInterestingMutator))),
            (3, Libafl(Box::new(DwordInterestingMutator))),
            (1, Libafl(Box::new(BytesSetMutator))),
            (1, Libafl(Box::new(BytesRandSetMutator))),
            (2, Libafl(Box::new(BytesCopyMutator))),
            (1, Libafl(Box::new(BytesSwapMutator::new()))),
            (1, Libafl(Box::new(BytesDeleteMutator))),
            (2, Libafl(Box::new(BytesExpandMutator))),
            (1, Libafl(Box::new(BytesInsertMutator))),
            (1, Libafl(Box::new(BytesRandInsertMutator))),
            (3, Libafl(Box::new(BytesInsertCopyMutator::new()))),
            (6, Own(edits::delete)),
            (1, Own(edits::truncate)),
            (3, Own(edits::insert_random)),
            (4, Own(edits::insert_printable)),
            (4, Own(edits::set_printable)),
            (3, Own(edits::change_number)),
            (1, Own(edits::repeat)),
            (4, Own(edits::insert_word)),
            (4, Own(edits::overwrite_word)),
            (2, Own(edits::swap_word)),
            (6, Own(edits::splice_in)),
            (5, Own(edits::splice_over)),
            (2, Own(edits::splice_tail)),
        ];
        let tickets =
            weighted.iter().zip(0..).flat_map(|(&(weight, _), index)| vec![index; weight]);
        let state = StdState::new(
            StdRand::with_seed(0),
            NopCorpus::new(),
            NopCorpus::new(),
            &mut (),
            &mut (),
        );
        Self {
            state: state.expect("no feedback can fail to start"),
            tickets: tickets.collect(),
            mutations: weighted.map(|(_, mutation)| mutation).into(),
        }
    }

    pub fn mutate(
        &mut self,
        rand: &mut StdRand,
        input: &mut BytesInput,
        material: &Material,
    ) -> Result<()> {
        let state = &mut self.state;
        *state.rand_mut() = *rand;
        state.set_max_size(material.max_len);
        let mut left = stack_height(state.rand_mut(), input.as_ref().len());
        let mut skips = 0;
        while left > 0 && skips < MAX_SKIPS {
            let ticket = self.tickets[state.rand_mut().below_or_zero(self.tickets.len())];
            let applied = match &mut self.mutations[usize::from(ticket)] {
                Mutation::Libafl(mutator) => {
                    mutator.mutate(state, input)? == MutationResult::Mutated
                }
                Mutation::Own(edit) => edit(input.as_mut(), state.rand_mut(), material).is_some(),
            };
            input.as_mut().truncate(material.max_len);
            if applied { left -= 1 } else { skips += 1 }
        }
        *rand = *state.rand();
        Ok(())
    }
}

/// Mostly low, since each further mutation is likelier to undo what the entry was kept for than to
/// add to it. A longer input bears more.
fn stack_height(rand: &mut StdRand, len: usize) -> usize {
    let most = match len {
        0..128 => 3,
        128..1024 => 4,
        _ => 5,
    };
    1 << rand.between(0, most).min(rand.between(0, most))
}

/// Lets inputs grow only as short ones stop paying, since short ones run and mutate better.
pub struct LengthLimit {
    most: usize,
    barren_runs: usize,
}

impl LengthLimit {
    const HEADROOM: usize = 64;
    const BARREN_RUNS_PER_BYTE: usize = 128;

    pub fn new(most: usize) -> Self {
        Self { most, barren_runs: 0 }
    }

    pub fn lift(&mut self) {
        self.barren_runs = self.most * Self::BARREN_RUNS_PER_BYTE;
    }

    pub fn note_barren_runs(&mut self, runs: usize) {
        self.barren_runs += runs;
    }

    pub fn for_mutants_of(&self, len: usize) -> usize {
        let earned = self.barren_runs / Self::BARREN_RUNS_PER_BYTE;
        (earned.max(len + len / 4) + Self::HEADROOM).min(self.most)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::mutate::Dictionary;

    #[test]
    fn mutants_of_any_length_differ_stay_within_the_limit_and_use_the_material() {
        let mut rand = StdRand::with_seed(1);
        let (mut havoc, mut dictionary) = (Havoc::new(), Dictionary::default());
        dictionary.add_observed(b"WORD");
        let mut mutants = Vec::new();
        for round in 0..50_000 {
            let parent = &b"a = 12345678901234567890123;"[..round % 29];
            let donor = &b"DONOR"[..round % 6];
            let material = Material { donor, dictionary: &dictionary, max_len: 1 + round % 41 };
            let mut input = BytesInput::from(parent);
            havoc.mutate(&mut rand, &mut input, &material).unwrap();
            assert!(input.as_ref().len() <= material.max_len);
            mutants.extend((input.as_ref() != parent).then(|| input.into_inner()));
        }
        assert!(mutants.len() > 45_000);
        for part in [&b"WORD"[..], b"DONOR"] {
            assert!(mutants.iter().any(|mutant| memchr::memmem::find(mutant, part).is_some()));
        }
    }

    #[test]
    fn the_length_limit_rises_with_barren_runs_up_to_the_most() {
        let mut limit = LengthLimit::new(5000);
        assert!(limit.for_mutants_of(0) < 100 && limit.for_mutants_of(1000) > 1000);
        limit.note_barren_runs(1 << 30);
        assert_eq!(limit.for_mutants_of(0), 5000);
    }
}
