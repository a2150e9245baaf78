//! Reads the `NAME.options` and finds the `NAME.dict` that OSS-Fuzz's builds put beside a harness.

use anyhow::{Context, Result, bail, ensure};
use ini::Ini;
use memrezz_target::terminal::{shown, warn};
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;

#[derive(Default)]
pub struct Settings {
    /// For `memrezz-fuzz`.
    pub flags: Vec<OsString>,
    pub max_len: Option<usize>,
    pub variables: BTreeMap<String, String>,
}

impl Settings {
    pub fn beside(program: &Path) -> Result<Self> {
        let (file, dictionary) =
            (program.with_added_extension("options"), program.with_added_extension("dict"));
        let mut settings = Self::default();
        if file.exists() {
            settings.read(&file).with_context(|| format!("in {}", shown(&file)))?;
        }
        if dictionary.exists() && !settings.flags.iter().any(|flag| *flag == dictionary) {
            settings.flags.extend(["-x".into(), dictionary.into()]);
        }
        Ok(settings)
    }

    fn read(&mut self, file: &Path) -> Result<()> {
        let text = std::fs::read_to_string(file)?;
        for (section, entries) in &Ini::load_from_str_noescape(text.trim_start_matches('\u{feff}'))?
        {
            // Of a key that comes twice, the last counts.
            for (key, value) in entries.iter().collect::<BTreeMap<_, _>>() {
                // The parser reads on past a line with no `=`.
                ensure!(
                    !key.contains('\n'),
                    "`{}` has no value",
                    key.lines().next().unwrap_or_default().trim()
                );
                let Some(section) = section else {
                    bail!("`{key}` comes before any section, such as [libfuzzer]")
                };
                if !self
                    .apply(section, key, value, file)
                    .with_context(|| format!("{key} = {value}"))?
                {
                    warn(&format!("{}: `{key}` in [{section}] has no effect here", shown(file)));
                }
            }
        }
        Ok(())
    }

    /// Returns whether it has a meaning.
    fn apply(&mut self, section: &str, key: &str, value: &str, file: &Path) -> Result<bool> {
        let number = || value.parse::<u32>().context("it needs a whole number");
        match (section, key) {
            ("libfuzzer", "dict") => {
                self.flags.extend(["-x".into(), file.with_file_name("").join(value).into()])
            }
            // The campaign shows no output, and 0 leaves the length to the fuzzer.
            ("libfuzzer", "close_fd_mask") => _ = number()?,
            ("libfuzzer", "max_len" | "only_ascii") if number()? == 0 => {}
            ("libfuzzer", "max_len") => self.max_len = Some(number()? as usize),
            ("libfuzzer", "timeout") => {
                self.flags.push(format!("-t{}+", u64::from(number()?) * 1000).into())
            }
            ("libfuzzer", "rss_limit_mb") if number()? == 0 => self.flags.push("-mnone".into()),
            ("libfuzzer", "rss_limit_mb") => self.flags.push(format!("-m{value}").into()),
            ("libfuzzer", "only_ascii") => {
                bail!("a batch cannot keep to it; run the harness with its own flags")
            }
            ("libfuzzer", "detect_leaks") | ("asan", _) => {
                self.add_option("ASAN_OPTIONS", key, value)
            }
            ("ubsan", _) => self.add_option("UBSAN_OPTIONS", key, value),
            ("env", _) => _ = self.variables.insert(key.to_owned(), value.to_owned()),
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn add_option(&mut self, variable: &str, key: &str, value: &str) {
        let inherited = || std::env::var(variable).unwrap_or_default();
        *self.variables.entry(variable.to_owned()).or_insert_with(inherited) +=
            &format!(":{key}={value}");
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Result<Settings> {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("a.b.options"), text).unwrap();
        Settings::beside(&folder.path().join("a.b"))
    }

    #[test]
    fn a_file_from_windows_reads_as_a_clean_one() {
        let settings = read("\u{feff}[libfuzzer]\r\n# why\r\nmax_len = 9\r\ntimeout: 2\r\n\r\n[asan]\r\ndetect_leaks=0").unwrap();
        assert_eq!(settings.flags, ["-t2000+"]);
        assert_eq!(settings.max_len, Some(9));
        assert!(settings.variables["ASAN_OPTIONS"].ends_with(":detect_leaks=0"));
    }

    #[test]
    fn a_fault_is_named() {
        for (text, words) in [
            ("[libfuzzer]\nmax_len = big", "max_len = big"),
            ("max_len = 1", "before any section"),
            ("[libfuzzer]\nstray\nmax_len = 1", "`stray` has no value"),
            ("[libfuzzer", "a.b.options"),
        ] {
            let error = format!("{:#}", read(text).err().unwrap());
            assert!(error.contains(words), "{error}");
        }
    }
}
