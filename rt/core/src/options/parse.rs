//! Splits a text into options.

/// Names and values. They are apart by `:`, `,` or white space, but not within quotes.
pub fn pairs(text: &str) -> impl Iterator<Item = (&str, &str)> {
    let mut quote = None;
    let is_separator = move |character: char| {
        match quote {
            None if matches!(character, '"' | '\'') => quote = Some(character),
            Some(open) if open == character => quote = None,
            _ => {}
        }
        quote.is_none() && (matches!(character, ':' | ',') || character.is_ascii_whitespace())
    };
    let words = text.trim_start_matches('\u{feff}').split(is_separator);
    words.filter(|pair| !pair.is_empty()).map(|pair| {
        let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
        (name, value.trim_matches(['"', '\'']))
    })
}

#[cfg(test)]
mod tests {
    use super::super::table::Problem;
    use super::super::{Dialect, Options};
    use super::*;

    fn parse(text: &str, dialect: Dialect) -> (Options<'_>, Vec<Problem>) {
        let mut options = Options::DEFAULT;
        let problems = pairs(text).filter_map(|it| options.assign(it.0, it.1, dialect).err());
        let problems = problems.collect();
        (options, problems)
    }

    #[test]
    fn pairs_are_split_at_colons_and_commas_but_not_inside_quotes() {
        let text = "symbolize=0:exitcode=7,,log_path='/a b:c' detect_leaks=true";
        let expected = Options {
            symbolize: false,
            exitcode: 7,
            log_path: "/a b:c",
            detect_leaks: Some(true),
            ..Options::DEFAULT
        };
        assert_eq!(parse(text, Dialect::Own), (expected, vec![]));
    }

    #[test]
    fn each_problem_is_told_and_changes_nothing() {
        use Problem::*;
        let text = "symbolise=0:detect_leaks:poison_heap=0:coverage=1:redzone=64:poison_heap=yes";
        let problems = vec![Unknown, BadValue("0 or 1"), Refused, Ignored];
        assert_eq!(parse(text, Dialect::Asan), (Options::DEFAULT, problems));
    }

    #[test]
    fn asan_has_an_option_for_each_signal() {
        let handles_bus = |dialect| parse("handle_segv=0", dialect).0.handles(libc::SIGBUS);
        assert_eq!([Dialect::Own, Dialect::Asan].map(handles_bus), [Some(false), None]);
    }
}
