//! Finds the name that a user has meant.

/// Longer words are judged by their start.
const LONGEST: usize = 64;

/// The name that the fewest edits make of `word`, and how many they are.
pub fn nearest<'a>(word: &str, names: impl Iterator<Item = &'a str>) -> (&'a str, usize) {
    names.map(|name| (name, edits(word, name))).min_by_key(|it| it.1).unwrap_or_default()
}

fn edits(word: &str, name: &str) -> usize {
    let word = &word.as_bytes()[..word.len().min(LONGEST)];
    let mut row: [usize; LONGEST + 1] = core::array::from_fn(|length| length);
    for wanted in name.bytes() {
        let mut diagonal = row[0];
        row[0] += 1;
        for (at, given) in word.iter().enumerate() {
            let replaced = diagonal + usize::from(!given.eq_ignore_ascii_case(&wanted));
            diagonal = row[at + 1];
            row[at + 1] = replaced.min(row[at] + 1).min(diagonal + 1);
        }
    }
    row[word.len()]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_letter_may_be_missing_extra_or_wrong() {
        let meant = |word| nearest(word, ["max_len", "runs", "max_total_time"].into_iter());
        assert_eq!(meant("maxlen"), ("max_len", 1));
        assert_eq!(meant("runss"), ("runs", 1));
        assert_eq!(meant("MAX-total-time"), ("max_total_time", 2));
    }
}
