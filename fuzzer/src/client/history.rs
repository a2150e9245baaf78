//! The latest inputs of a persistent target, for a crash that takes several.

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
    pub fn push(&mut self, input: &[u8]) {
        if self.newer.bytes.len() + size_of_val(&self.newer.ends[..]) > GENERATION_BYTES {
            std::mem::swap(&mut self.older, &mut self.newer);
            self.newer.bytes.clear();
            self.newer.ends.clear();
        }
        self.newer.bytes.extend_from_slice(input);
        self.newer.ends.push(self.newer.bytes.len() as u32);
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

    #[test]
    fn the_latest_inputs_come_back_in_order_and_the_oldest_are_forgotten() {
        let mut history = History::default();
        (0..7).for_each(|byte| history.push(&vec![byte; GENERATION_BYTES / 2]));
        history.push(b"");
        let firsts = |count| history.latest(count).iter().map(|it| it.first().copied()).collect();
        let [few, all]: [Vec<_>; 2] = [2, 100].map(firsts);
        assert_eq!((few, all), (vec![Some(6), None], vec![Some(4), Some(5), Some(6), None]));
    }
}
