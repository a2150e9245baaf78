//! The cores that trials run on. Other experiments and campaigns on this machine keep off them.

use crate::process;
use anyhow::Result;
use memrezz_fuzzer::cores::{Core, claim_best};

pub struct Cores {
    pub numbers: Vec<usize>,
    _claims: Vec<Core>,
}

pub fn claim(count: usize) -> Result<Cores> {
    let mut allowed = process::cores()?;
    let claims: Vec<Core> = claim_best(allowed.clone()).take(count).collect();
    let mut numbers: Vec<usize> = claims.iter().map(|core| core.number).collect();
    if numbers.len() < count {
        eprintln!("warning: too few cores are free, so trials share theirs with other fuzzers");
        allowed.retain(|number| !numbers.contains(number));
        numbers.extend(allowed.into_iter().rev().take(count - numbers.len()));
    }
    Ok(Cores { numbers, _claims: claims })
}
