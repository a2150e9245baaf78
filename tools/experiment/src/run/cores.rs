//! The cores that trials run on. Other experiments and campaigns on this machine keep off them.

use memrezz_target::cores::{self, Core, claim_best};

pub struct Cores {
    pub numbers: Vec<usize>,
    _claims: Vec<Core>,
}

pub fn claim(count: usize) -> Cores {
    let mut allowed = cores::allowed();
    let claims: Vec<Core> = claim_best(allowed.clone()).take(count).collect();
    let mut numbers: Vec<usize> = claims.iter().map(|core| core.number).collect();
    if numbers.len() < count {
        eprintln!("warning: too few cores are free, so trials share theirs with other fuzzers");
        allowed.retain(|number| !numbers.contains(number));
        numbers.extend(allowed.into_iter().rev().take(count - numbers.len()));
    }
    Cores { numbers, _claims: claims }
}
