//! Reads libFuzzer's command line.

mod table;

use anyhow::{Context, Result, bail, ensure};
use memrezz_abi::spelling::nearest;
use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::time::Duration;
use table::{FLAGS, Fate, Flag};

/// A flag that so few edits make one of libFuzzer's is a slip, and not the harness's own.
const MOST_EDITS_OF_A_SLIP: usize = 2;
/// Stands for no time-out.
const A_MONTH: Duration = Duration::from_secs(30 * 24 * 3600);

#[derive(Debug, Default)]
pub struct Flags {
    numbers: HashMap<&'static str, i64>,
    texts: HashMap<&'static str, OsString>,
    pub paths: Vec<PathBuf>,
    /// On those that have no effect.
    pub notes: Vec<String>,
}

fn find(name: &str) -> Option<&'static Flag> {
    FLAGS.iter().find(|flag| flag.name == name)
}

impl Flags {
    pub fn parse(arguments: &[OsString], harness_may_read_flags: bool) -> Result<Self> {
        let mut flags = Self::default();
        for argument in arguments {
            let Some(rest) = argument.as_bytes().strip_prefix(b"-") else {
                flags.paths.push(argument.into());
                continue;
            };
            let mut parts = rest.splitn(2, |&byte| byte == b'=');
            let name = String::from_utf8_lossy(parts.next().unwrap_or_default());
            let value =
                parts.next().map(OsStr::from_bytes).or((name == "help").then_some("1".as_ref()));
            match find(&name) {
                Some(flag) => flags.assign(flag, value)?,
                None => flags.notes.push(on_unknown(&name, harness_may_read_flags)?),
            }
            if flags.is_on("ignore_remaining_args") {
                break;
            }
        }
        for name in ["ignore_crashes", "ignore_ooms", "ignore_timeouts"] {
            if flags.numbers.get(name).is_some_and(|&it| it != 0) && !flags.is_on("fork") {
                flags.notes.push(format!("INFO: -{name} has no effect without -fork"));
            }
        }
        Ok(flags)
    }

    fn assign(&mut self, flag: &'static Flag, value: Option<&OsStr>) -> Result<()> {
        let Flag { name, default, fate } = *flag;
        let example = default.map_or("TEXT".to_owned(), |number| number.max(1).to_string());
        let value =
            value.with_context(|| format!("-{name} needs a value, as in -{name}={example}"))?;
        let shown = value.display();
        let is_default = if default.is_some() {
            let number = value.to_str().and_then(|text| text.parse().ok());
            let number = number.with_context(|| {
                format!(
                    "-{name}={shown}: the value must be a whole number, as in -{name}={example}"
                )
            })?;
            let may_be_negative = ["runs", "seed", "timeout", "max_total_time"].contains(&name);
            ensure!(
                number >= 0 || may_be_negative || fate == Fate::Needless,
                "-{name}={shown}: the value must not be negative"
            );
            self.numbers.insert(name, number);
            Some(number) == default
        } else {
            self.texts.insert(name, value.into());
            value.is_empty()
        };
        match fate {
            Fate::Needless => self.notes.push(format!(
                "INFO: -{name}={shown} is accepted, and ignored: it tunes libFuzzer's engine, and this is MemRezz's"
            )),
            Fate::Refused(advice) if !is_default => bail!("MemRezz cannot honour -{name}={shown}; {advice}"),
            Fate::Refused(_) | Fate::Honoured(_) => {}
        }
        Ok(())
    }

    pub fn number(&self, name: &str) -> i64 {
        let default = || find(name)?.default;
        self.numbers.get(name).copied().or_else(default).expect("the flag takes a number")
    }

    pub fn is_on(&self, name: &str) -> bool {
        self.number(name) > 0
    }

    /// `None` unless it is positive.
    pub fn count(&self, name: &str) -> Option<usize> {
        self.is_on(name).then(|| self.number(name) as usize)
    }

    pub fn text(&self, name: &str) -> Option<&OsStr> {
        self.texts.get(name).map(OsString::as_os_str).filter(|text| !text.is_empty())
    }

    pub fn timeout(&self) -> Duration {
        self.count("timeout").map_or(A_MONTH, |it| Duration::from_secs(it as u64).min(A_MONTH))
    }
}

/// Returns a note if the flag may be the harness's own.
fn on_unknown(name: &str, harness_may_read_flags: bool) -> Result<String> {
    let (meant, edits) = nearest(name.trim_start_matches('-'), FLAGS.iter().map(|it| it.name));
    let is_slip = edits <= MOST_EDITS_OF_A_SLIP && edits < name.len() / 2;
    // libFuzzer leaves every flag with two dashes to the harness.
    ensure!(
        name.starts_with('-') || harness_may_read_flags && !is_slip,
        "unrecognized flag '-{name}'; the nearest is -{meant}, and -help=1 lists them all"
    );
    let hint = if is_slip { format!("; did you mean -{meant}?") } else { String::new() };
    Ok(format!("INFO: -{name} is no flag of libFuzzer's, and is left to the harness{hint}"))
}

pub fn help(program: &str) -> String {
    let line = |flag: &Flag| {
        let Fate::Honoured(meaning) = flag.fate else { return None };
        let default = flag.default.map(|it| it.to_string()).unwrap_or_default();
        Some(format!(" {:22} {default:5} {meaning}\n", flag.name))
    };
    let names = |is_wanted: fn(Fate) -> bool| {
        let names: Vec<_> =
            FLAGS.iter().filter(|it| is_wanted(it.fate)).map(|it| it.name).collect();
        names.chunks(4).map(|row| format!(" {}\n", row.join(", "))).collect::<String>()
    };
    format!(
        "Usage:\n\n\
         {program} -flag=value ... [FOLDER ...]   fuzzes, and adds its finds to the first folder\n\
         {program} [-flag=value ...] FILE ...     runs the files\n\n\
         This harness takes libFuzzer's flags, and runs on MemRezz's engine.\n\n\
         Flags, with their defaults:\n{}\nAccepted, with no effect:\n{}\nRefused:\n{}",
        FLAGS.iter().filter_map(line).collect::<String>(),
        names(|fate| fate == Fate::Needless),
        names(|fate| matches!(fate, Fate::Refused(_))),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(line: &str, may_read_flags: bool) -> Result<Flags, String> {
        let words: Vec<_> = line.split(' ').map(OsString::from).collect();
        Flags::parse(&words, may_read_flags).map_err(|error| error.to_string())
    }

    #[test]
    fn the_last_value_wins_up_to_where_the_rest_is_ignored() {
        let line = "-runs=1 a -dict=x=y -runs=2 -ignore_remaining_args=1 -runs=3 b";
        let flags = parse(line, false).unwrap();
        assert_eq!((flags.number("runs"), flags.number("timeout")), (2, 1200));
        assert_eq!(
            (flags.text("dict"), &flags.paths[..]),
            (Some("x=y".as_ref()), &["a".into()][..])
        );
    }

    #[test]
    fn no_flag_is_dropped_in_silence() {
        for flag in ["-shrink=1", "--runs=1", "-ignore_crashes=1", "-own_option=1"] {
            let name = flag.split('=').next().unwrap();
            assert!(parse(flag, true).unwrap().notes[0].contains(name));
        }
        for (flag, phrase) in [
            ("-maxlen=1", "the nearest is -max_len"),
            ("-runs", "as in -runs=1"),
            ("-timeout=1s", "-timeout=1s: the value must be a whole number"),
            ("-max_len=-1", "negative"),
            ("-print_pcs=1", "cannot honour -print_pcs=1"),
        ] {
            assert!(parse(flag, true).unwrap_err().contains(phrase), "{flag}");
        }
        assert!(parse("-own_option=1", false).is_err() && parse("-print_pcs=0", false).is_ok());
    }
}
