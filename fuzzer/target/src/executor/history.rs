//! The latest inputs of a persistent target, for a crash that takes several.

use std::ops::Range;

/// Between one and two times this is kept.
const GENERATION_BYTES: usize = 8 << 20;

#[derive(Default)]
struct Generation {
    bytes: Vec<u8>,
    ends: Vec<u32>,
}

impl Generation {
    fn inputs(&self) -> impl DoubleEndedIterator<Item = &[u8]> {
        let start = |index: usize| index.checked_sub(1).map_or(0, |it| self.ends[it] as usize);
        (0..self.ends.len()).map(move |index| &self.bytes[start(index)..self.ends[index] as usize])
    }
}

#[derive(Default)]
pub struct History {
    older: Generation,
    newer: Generation,
}

impl History {
    /// `inputs` are ranges of `memory`, in order. Those that adjoin are copied at once.
    pub fn extend(&mut self, memory: &[u8], inputs: impl Iterator<Item = Range<usize>>) {
        if self.newer.bytes.len() + size_of_val(&self.newer.ends[..]) > GENERATION_BYTES {
            std::mem::swap(&mut self.older, &mut self.newer);
            self.newer.bytes.clear();
            self.newer.ends.clear();
        }
        let (Generation { bytes, ends }, mut waiting) = (&mut self.newer, 0..0);
        for input in inputs {
            if input.start != waiting.end {
                bytes.extend_from_slice(&memory[waiting]);
                waiting = input.start..input.start;
            }
            waiting.end = input.end;
            ends.push((bytes.len() + waiting.len()) as u32);
        }
        bytes.extend_from_slice(&memory[waiting]);
    }

    /// Up to `count`, oldest first.
    pub fn latest(&self, count: usize) -> Vec<Vec<u8>> {
        let newest_first = self.older.inputs().chain(self.newer.inputs()).rev();
        let mut inputs: Vec<_> = newest_first.take(count).map(<[u8]>::to_vec).collect();
        inputs.reverse();
        inputs
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::iter::once;

    #[test]
    fn inputs_are_kept_apart_whether_or_not_they_adjoin() {
        let mut history = History::default();
        history.extend(b"-abc--d", [1..2, 2..4, 6..6, 6..7].into_iter());
        assert_eq!(history.latest(9), [&b"a"[..], b"bc", b"", b"d"]);
    }

    #[test]
    fn the_latest_inputs_come_back_in_order_and_the_oldest_are_forgotten() {
        let mut history = History::default();
        for byte in 0..7 {
            history.extend(&vec![byte; GENERATION_BYTES / 2], once(0..GENERATION_BYTES / 2));
        }
        history.extend(b"", once(0..0));
        let firsts = |count| history.latest(count).iter().map(|it| it.first().copied()).collect();
        let [few, all]: [Vec<_>; 2] = [2, 100].map(firsts);
        assert_eq!((few, all), (vec![Some(6), None], vec![Some(4), Some(5), Some(6), None]));
    }
}
