//! Strategy expressions: which combinations of new edges, stores and loads make an input new.

use memrezz_abi::channel::flags;
use memrezz_abi::signal::Signals;
use std::{fmt, iter::Peekable, str::FromStr};

/// Brackets and `!` may nest this deep, which bounds the parser's stack.
const MAX_NESTING: usize = 32;

/// Bit `n` is the expression's value for the signals whose bits are `n`.
type TruthTable = u8;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Strategy {
    table: TruthTable,
    text: String,
}

impl Strategy {
    pub fn accepts(&self, novelty: Signals) -> bool {
        self.table >> novelty.bits() & 1 != 0
    }

    /// Whether a new edge satisfies it, whatever else is new.
    pub fn edge_suffices(&self) -> bool {
        Signals::every().all(|novelty| self.accepts(novelty | Signals::EDGE))
    }

    /// Whether `signal` can change the verdict. One that cannot need not be logged.
    pub fn uses(&self, signal: Signals) -> bool {
        Signals::every().any(|others| self.accepts(others) != self.accepts(others | signal))
    }

    /// The flags of a run that shows all that it looks at. 0 if that is only edges.
    pub fn log_flags(&self) -> u32 {
        let used = [Signals::LOAD, Signals::STORE].into_iter().filter(|&signal| self.uses(signal));
        let elements = if self.uses(Signals::LOAD) { flags::ELEMENTS } else { 0 };
        used.map(flags::to_log).sum::<u32>() | elements
    }
}

impl fmt::Display for Strategy {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl FromStr for Strategy {
    type Err = StrategyError;

    fn from_str(text: &str) -> Result<Self, StrategyError> {
        let text = text.to_ascii_lowercase();
        let mut parser = Parser { rest: text.chars().zip(1..).peekable() };
        let table = parser.any(0)?;
        if let Some(extra) = parser.peek() {
            return Err(StrategyError::Expected("`&`, `|` or the end", Some(extra)));
        }
        let strategy = Self { table, text: text.split_whitespace().collect() };
        match table {
            0 => Err(StrategyError::NeverHolds),
            _ if strategy.accepts(Signals::NONE) => Err(StrategyError::HoldsWithoutNovelty),
            _ => Ok(strategy),
        }
    }
}

#[derive(Debug, PartialEq, Eq)]
pub enum StrategyError {
    /// What was expected, and the character found instead with its column.
    Expected(&'static str, Option<(char, usize)>),
    UnknownName(String),
    TooDeep,
    HoldsWithoutNovelty,
    NeverHolds,
}

impl fmt::Display for StrategyError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Expected(what, Some((found, column))) => {
                write!(f, "expected {what} at column {column}, but found {found:?}")
            }
            Self::Expected(what, None) => write!(f, "expected {what}, but the strategy ends"),
            Self::UnknownName(name) => write!(f, "`{name}` is not a signal"),
            Self::TooDeep => write!(f, "brackets and `!` nest more than {MAX_NESTING} deep"),
            Self::HoldsWithoutNovelty => {
                write!(f, "it holds when nothing is new, so it would keep every input")
            }
            Self::NeverHolds => write!(f, "it never holds, so it would keep no input"),
        }?;
        f.write_str(
            "; combine e (edge), s (store) and l (load) with !, &, | and brackets, as in \
             'e|(s&l)', or name one of edge, mem and hybrid",
        )
    }
}

impl std::error::Error for StrategyError {}

struct Parser<I: Iterator<Item = (char, usize)>> {
    rest: Peekable<I>,
}

impl<I: Iterator<Item = (char, usize)>> Parser<I> {
    fn peek(&mut self) -> Option<(char, usize)> {
        while self.rest.next_if(|(c, _)| c.is_whitespace()).is_some() {}
        self.rest.peek().copied()
    }

    fn take(&mut self, wanted: char) -> bool {
        self.peek();
        self.rest.next_if(|&(c, _)| c == wanted).is_some()
    }

    fn any(&mut self, depth: usize) -> Result<TruthTable, StrategyError> {
        let mut table = self.all(depth)?;
        while self.take('|') || self.take(',') {
            table |= self.all(depth)?;
        }
        Ok(table)
    }

    fn all(&mut self, depth: usize) -> Result<TruthTable, StrategyError> {
        let mut table = self.operand(depth)?;
        while self.take('&') {
            table &= self.operand(depth)?;
        }
        Ok(table)
    }

    fn operand(&mut self, depth: usize) -> Result<TruthTable, StrategyError> {
        if depth > MAX_NESTING {
            return Err(StrategyError::TooDeep);
        }
        if self.take('!') {
            return Ok(!self.operand(depth + 1)?);
        }
        if self.take('(') {
            let table = self.any(depth + 1)?;
            let closed = self.take(')');
            return closed.then_some(table).ok_or(StrategyError::Expected("`)`", self.peek()));
        }
        let letters = std::iter::from_fn(|| self.rest.next_if(|(c, _)| c.is_alphanumeric()));
        match letters.map(|(c, _)| c).collect::<String>() {
            name if name.is_empty() => Err(StrategyError::Expected("a signal", self.peek())),
            name => table_of_name(&name).ok_or(StrategyError::UnknownName(name)),
        }
    }
}

fn table_of_name(name: &str) -> Option<TruthTable> {
    let letters = match name {
        "edge" => "e",
        "mem" => "sl",
        "hybrid" => "esl",
        letters => letters,
    };
    letters.chars().try_fold(0, |table, letter| {
        let signal = match letter {
            'e' => Signals::EDGE,
            's' => Signals::STORE,
            'l' => Signals::LOAD,
            _ => return None,
        };
        let rows = Signals::every().filter(|novelty| novelty.contains(signal));
        Some(rows.fold(table, |table, novelty| table | 1 << novelty.bits()))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assert_means(text: &str, meaning: fn(bool, bool, bool) -> bool) {
        let strategy: Strategy = text.parse().unwrap();
        for novelty in Signals::every() {
            let [e, s, l] =
                [Signals::EDGE, Signals::STORE, Signals::LOAD].map(|s| novelty.contains(s));
            assert_eq!(strategy.accepts(novelty), meaning(e, s, l), "{text} on {novelty:?}");
        }
    }

    #[test]
    fn not_binds_tighter_than_and_and_and_tighter_than_or() {
        assert_means("e|s&l", |e, s, l| e || (s && l));
        assert_means("!e&s|l", |e, s, l| (!e && s) || l);
        assert_means(" ( e | s ) & ! ! l ", |e, s, l| (e || s) && l);
    }

    #[test]
    fn lists_and_names_mean_or_in_any_case() {
        for text in ["e,s,l", "ESL", "Hybrid", "edge|mem"] {
            assert_means(text, |e, s, l| e || s || l);
        }
        assert_means("mem&!edge", |e, s, l| (s || l) && !e);
    }

    #[test]
    fn a_signal_that_cannot_matter_is_unused() {
        let strategy: Strategy = "e|(e&l)|s".parse().unwrap();
        assert!(strategy.uses(Signals::STORE) && !strategy.uses(Signals::LOAD));
        assert_eq!(strategy.log_flags(), flags::LOG_STORES);
    }

    #[test]
    fn each_fault_is_named() {
        let error = |text: &str| text.parse::<Strategy>().unwrap_err();
        assert_eq!(error(""), StrategyError::Expected("a signal", None));
        assert_eq!(error("e||s"), StrategyError::Expected("a signal", Some(('|', 3))));
        assert_eq!(error("(e"), StrategyError::Expected("`)`", None));
        assert_eq!(error("e s"), StrategyError::Expected("`&`, `|` or the end", Some(('s', 3))));
        assert_eq!(error("edges"), StrategyError::UnknownName("edges".into()));
        assert_eq!(error("!e"), StrategyError::HoldsWithoutNovelty);
        assert_eq!(error("e&!e"), StrategyError::NeverHolds);
        assert_eq!(error(&"(!".repeat(100_000)), StrategyError::TooDeep);
    }

    #[test]
    fn every_short_text_is_refused_or_survives_printing() {
        let alphabet = b"es!&|,() ";
        for number in 0..alphabet.len().pow(5) {
            let digit = |place| char::from(alphabet[number / 9usize.pow(place) % 9]);
            if let Ok(strategy) = (0..5).map(digit).collect::<String>().parse::<Strategy>() {
                assert_eq!(strategy.to_string().parse(), Ok(strategy));
            }
        }
    }
}
