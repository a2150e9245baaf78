//! Rows of definitions, each of which uses the next.
//!
//! A program that follows names mostly looks for a cycle, and seldom limits the depth. Plain copies
//! of a definition would only repeat its name.

use crate::search::text::is_letter;
use std::ops::Range;

/// Enough letters to tell apart all the names in a megabyte.
const SUFFIX: u32 = 4;
const BRACKETS: [(u8, u8); 4] = [(b'(', b')'), (b'[', b']'), (b'{', b'}'), (b'<', b'>')];

#[derive(Clone, Debug, PartialEq)]
pub struct Link {
    /// The definition.
    pub span: Range<usize>,
    name_end: usize,
    /// The word in it that gives way to a use.
    body: Range<usize>,
    /// Some use of the name, up to the name's end and after it.
    usage: [Range<usize>; 2],
}

impl Link {
    /// At most.
    pub fn growth(&self) -> usize {
        self.span.len() + self.usage.iter().map(Range::len).sum::<usize>() + 2 * SUFFIX as usize
    }

    /// What takes the span's place. The first link has the old body, and the last the old name, so
    /// each is defined before it is used.
    pub fn chain(&self, input: &[u8], added: usize) -> Vec<u8> {
        let suffix = |link: usize| {
            let letter = move |place| b'a' + (link / 26usize.pow(place) % 26) as u8;
            (0..if link == added { 0 } else { SUFFIX }).map(letter)
        };
        let mut chain = Vec::new();
        for link in 0..=added {
            chain.extend(&input[self.span.start..self.name_end]);
            chain.extend(suffix(link));
            chain.extend(&input[self.name_end..self.body.start]);
            if let Some(earlier) = link.checked_sub(1) {
                chain.extend(&input[self.usage[0].clone()]);
                chain.extend(suffix(earlier));
                chain.extend(&input[self.usage[1].clone()]);
            } else {
                chain.extend(&input[self.body.clone()]);
            }
            chain.extend(&input[self.body.end..self.span.end]);
        }
        chain
    }
}

/// Takes the first of a word that comes again for a name being defined, and the last for its use.
/// The definition is the brackets around the name and the next word, or else their line.
pub fn links(input: &[u8], tokens: &[Range<usize>]) -> Vec<Link> {
    let (groups, mut links) = (groups(input, tokens), Vec::new());
    let words: Vec<_> = tokens.iter().filter(|it| is_letter(input[it.start])).cloned().collect();
    for (index, name) in words.iter().enumerate() {
        let is_name = |word: &&Range<usize>| input[(*word).clone()] == input[name.clone()];
        let Some(used) = words[index + 1..].iter().rfind(is_name) else { continue };
        if words[..index].iter().any(|word| is_name(&word)) {
            continue;
        }
        let body = &words[index + 1];
        let group = groups.iter().find(|it| it.start < name.start && body.end < it.end).cloned();
        let Some(span) = group.or_else(|| lines(input, name.start..body.end)) else { continue };
        let link = |body: &Range<usize>, margin: usize| {
            let usage =
                [used.start - margin..used.end, used.end..input.len().min(used.end + margin)];
            Link { span: span.clone(), name_end: name.end, body: body.clone(), usage }
        };
        match used.end <= span.end {
            // It uses itself, which shows how.
            true => links.push(link(used, 0)),
            false => links.extend([link(body, 0), link(body, 1)]),
        }
    }
    links
}

fn lines(input: &[u8], around: Range<usize>) -> Option<Range<usize>> {
    let start = input[..around.start].iter().rposition(|&it| it == b'\n').map_or(0, |at| at + 1);
    Some(start..around.end + input[around.end..].iter().position(|&it| it == b'\n')? + 1)
}

/// Each comes after those within it.
fn groups(input: &[u8], tokens: &[Range<usize>]) -> Vec<Range<usize>> {
    let (mut groups, mut open) = (Vec::new(), Vec::new());
    for at in tokens.iter().map(|it| it.start) {
        if BRACKETS.iter().any(|it| it.0 == input[at]) {
            open.push(at);
        } else if let Some(depth) =
            open.iter().rposition(|&it| BRACKETS.contains(&(input[it], input[at])))
        {
            groups.push(open[depth]..at + 1);
            open.truncate(depth);
        }
    }
    groups
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::search::text::tokens;

    fn chains(input: &str) -> Vec<String> {
        let chain = |link: Link| {
            let chain = link.chain(input.as_bytes(), 2);
            assert!(chain.len() <= link.span.len() + 2 * link.growth());
            String::from_utf8(chain).unwrap()
        };
        links(input.as_bytes(), &tokens(input.as_bytes())).into_iter().map(chain).collect()
    }

    #[test]
    fn a_definition_in_brackets_or_on_a_line_becomes_a_row() {
        assert_eq!(chains("[<e 'v'>] &e;")[1], "<eaaaa 'v'><ebaaa '&eaaaa;'><e '&ebaaa;'>");
        assert_eq!(chains("x\nf = 1\nf")[0], "faaaa = 1\nfbaaa = faaaa\nf = fbaaa\n");
        assert_eq!(chains("(n:g<n>)"), ["(naaaa:g<n>)(nbaaa:g<naaaa>)(n:g<nbaaa>)"]);
        assert!(chains("a = b\n").is_empty());
    }
}
