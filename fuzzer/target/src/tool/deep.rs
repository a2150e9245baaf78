//! `--deep-checks`, for campaigns and for the tools that judge inputs.

use crate::target::OPTIONS_VARIABLE;
use memrezz_abi::deep::{Check, Checks};

#[derive(clap::Args, Default)]
pub struct DeepOptions {
    /// all, none, or some of bounds, return, containers and uninit, with commas [default: all]
    #[arg(long, value_name = "LIST", value_parser = parse)]
    deep_checks: Option<Checks>,
}

impl DeepOptions {
    pub fn checks(&self) -> Checks {
        self.given().unwrap_or(Checks::ALL)
    }

    /// On the command line, or else to the target. It refuses a list that is wrong.
    pub fn given(&self) -> Option<Checks> {
        self.deep_checks.or_else(|| {
            let options = std::env::var(OPTIONS_VARIABLE).ok()?;
            let mut pairs = options.rsplit([':', ',', ' ']);
            let list = pairs.find_map(|pair| pair.strip_prefix("deep_checks="))?;
            Checks::parse(list.trim_matches(['"', '\''])).ok()
        })
    }

    /// What to tell a user who has asked for checks that the target cannot make.
    pub fn warning_if_lacking(&self) -> Option<&'static str> {
        let is_asked = self.given().is_some_and(|checks| checks != Checks::NONE);
        is_asked.then_some("there are no deep checks: they need a target that memrezz-cc has built with a sanitizer")
    }
}

fn parse(list: &str) -> Result<Checks, String> {
    Checks::parse(list).map_err(|word| {
        format!("`{word}` is no deep check; give all, none, or some of {}", Check::NAMES.join(", "))
    })
}
