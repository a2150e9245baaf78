//! Refusing a name that is not known, with the nearest one that is.

use anyhow::{Error, Result, anyhow, ensure};
use std::collections::BTreeMap;

pub fn unknown(kind: &str, name: &str, known: impl IntoIterator<Item = impl AsRef<str>>) -> Error {
    let known: Vec<String> = known.into_iter().map(|name| name.as_ref().to_owned()).collect();
    match nearest(name, known.iter().map(String::as_str)) {
        Some(nearest) => anyhow!(
            "unknown {kind} `{name}`; did you mean `{nearest}`? The choices are: {}",
            known.join(", ")
        ),
        None => anyhow!("unknown {kind} `{name}`; none is defined"),
    }
}

pub fn look_up<'a, T>(kind: &str, name: &str, known: &'a BTreeMap<String, T>) -> Result<&'a T> {
    known.get(name).ok_or_else(|| unknown(kind, name, known.keys()))
}

/// For an unknown key or value, serde quotes it and then the valid ones.
pub fn with_suggestion(error: toml::de::Error) -> Error {
    let mut quoted = error.message().split('`').skip(1).step_by(2);
    let unknown = quoted.next().filter(|_| error.message().starts_with("unknown "));
    match unknown.and_then(|name| nearest(name, quoted)) {
        Some(nearest) => anyhow!("{error}did you mean `{nearest}`?"),
        None => error.into(),
    }
}

fn nearest<'a>(name: &str, known: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    known.min_by_key(|candidate| strsim::damerau_levenshtein(name, candidate))
}

/// Names become folder names, so they may not lead out of the cache.
pub fn check_plain(kind: &str, name: &str) -> Result<()> {
    let plain = name.starts_with(|first: char| first.is_ascii_alphanumeric())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.+".contains(c));
    ensure!(plain, "rename the {kind} `{name}`: use letters, digits and `-_.+`");
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn suggests_the_nearest_name() {
        assert_eq!(
            unknown("subject", "zilb", ["file", "zlib"]).to_string(),
            "unknown subject `zilb`; did you mean `zlib`? The choices are: file, zlib"
        );
    }

    #[test]
    fn a_name_cannot_be_a_path() {
        assert!(check_plain("contestant", "afl-4.40c").is_ok());
        assert!(check_plain("contestant", "../afl").is_err());
    }
}
