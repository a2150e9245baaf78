//! Finds the variables of the user's environment that a bug needs, so that its script repeats it in
//! a new shell. No other is stored, and no value that may be a secret.

use super::runner::Runner;
use super::shrink::shrink_list;
use crate::stop::Stopped;
use crate::target::Target;
use crate::verdict::{Signature, Verdict};
use anyhow::Result;
use std::ffi::{OsStr, OsString};

/// Every shell has its own, and a target that lacked them might write to the wrong place.
const OF_EVERY_SHELL: [&str; 5] = ["PATH", "HOME", "TMPDIR", "USER", "LOGNAME"];
const SECRET_WORDS: [&str; 11] = [
    "TOKEN", "SECRET", "PASS", "PWD", "KEY", "CRED", "AUTH", "COOKIE", "SESSION", "PRIVATE", "CERT",
];
/// So many letters and digits in a row are more likely a key than a setting.
const RANDOM_CHARS: usize = 16;
/// For a secret that only has to be there.
const STAND_IN: &str = "1";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Variable {
    pub name: String,
    /// `None` if the user must set it.
    pub value: Option<OsString>,
}

/// `inputs` show `bug` in this process's environment.
pub fn needed(runner: &Runner, inputs: &[Vec<u8>], bug: &Signature) -> Result<Vec<Variable>> {
    match search(runner, inputs, bug) {
        Err(error) if error.is::<Stopped>() => Ok(Vec::new()),
        found => found,
    }
}

fn search(runner: &Runner, inputs: &[Vec<u8>], bug: &Signature) -> Result<Vec<Variable>> {
    let named =
        std::env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value)));
    let (usual, mut needed): (Vec<_>, Vec<_>) =
        named.partition(|(name, _)| OF_EVERY_SHELL.contains(&name.as_str()));
    needed.retain(|(name, _)| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_'));
    let shows_bug = |variables: &[(String, OsString)]| {
        let environment = Some([&usual, variables].concat());
        let target = &Target { environment, ..runner.target.clone() };
        match (Runner { target, ..*runner }).repeat(inputs) {
            Ok(Verdict::Failed(report)) => Ok(Signature::of(&report) == *bug),
            Err(error) if error.is::<Stopped>() => Err(error),
            _ => Ok(false),
        }
    };
    // A crash that comes and goes would seem to need whatever was left out when it failed to come.
    if shows_bug(&[])? || !shows_bug(&needed)? {
        return Ok(Vec::new());
    }
    shrink_list(&mut needed, &shows_bug)?;
    let mut variables = Vec::new();
    for index in 0..needed.len() {
        let (name, mut value) = (needed[index].0.clone(), Some(needed[index].1.clone()));
        if may_be_secret(&name, &needed[index].1) {
            let secret = std::mem::replace(&mut needed[index].1, STAND_IN.into());
            value = shows_bug(&needed)?.then(|| STAND_IN.into());
            needed[index].1 = value.clone().unwrap_or(secret);
        }
        variables.push(Variable { name, value });
    }
    Ok(variables)
}

fn may_be_secret(name: &str, value: &OsStr) -> bool {
    let (name, value) = (name.to_ascii_uppercase(), value.to_string_lossy());
    let has_password = value.contains("://") && value.contains('@');
    let mut words = value.split(|c: char| !c.is_ascii_alphanumeric());
    let is_secret_word = |text: &str| SECRET_WORDS.iter().any(|word| text.contains(word));
    let has_secret_pair = value.contains('=') && is_secret_word(&value.to_ascii_uppercase());
    is_secret_word(&name)
        || has_secret_pair
        || has_password
        || words.any(|word| word.len() >= RANDOM_CHARS)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_setting_is_told_from_what_may_be_a_secret() {
        let is_secret = |(name, value): (&str, &str)| may_be_secret(name, value.as_ref());
        assert_eq!([("FUZZ", "header"), ("CONFIG", "/etc/app/a.conf")].map(is_secret), [false; 2]);
        let secrets = [
            ("api_token", "x"),
            ("DATABASE", "postgres://me:x@db/app"),
            ("DATABASE", "host=db password=x"),
            ("GH", "ghp_0123456789abcdefghij"),
        ];
        assert_eq!(secrets.map(is_secret), [true; 4]);
    }
}
