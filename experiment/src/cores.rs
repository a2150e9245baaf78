//! The cores that trials run on. Other experiments and campaigns on this machine keep off them.

use crate::process;
use anyhow::Result;
use std::fs::{File, TryLockError};

pub struct Cores {
    pub numbers: Vec<usize>,
    _claims: Vec<File>,
}

pub fn claim(count: usize) -> Result<Cores> {
    let mut allowed = process::cores()?;
    // The first core serves most interrupts, so it comes last.
    allowed.reverse();
    let lock = |&number: &usize| {
        // `memrezz-fuzz` locks the same folder.
        let folder = File::open(format!("/sys/devices/system/cpu/cpu{number}")).ok();
        let is_taken = |folder: &File| matches!(folder.try_lock(), Err(TryLockError::WouldBlock));
        (!folder.as_ref().is_some_and(is_taken)).then_some((number, folder))
    };
    let (mut numbers, claims): (Vec<_>, Vec<_>) =
        allowed.iter().filter_map(lock).take(count).unzip();
    if numbers.len() < count {
        eprintln!("warning: too few cores are free, so trials share theirs with other fuzzers");
        allowed.retain(|number| !numbers.contains(number));
        numbers.extend(allowed.into_iter().take(count - numbers.len()));
    }
    Ok(Cores { numbers, _claims: claims.into_iter().flatten().collect() })
}
