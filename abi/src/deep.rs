//! Deep checks: those that are too dear for every run, and are made in the functions' copies.

use core::fmt;

setting! {
    /// One kind of deep check.
    Check {
        /// An access that jumps over a redzone, or an index that leaves an array in a structure.
        #[default]
        Bounds = "bounds",
        /// Use of a local after its function has returned.
        Return = "return",
        /// Use of a container's spare capacity.
        Containers = "containers",
        /// Fresh memory that decides a branch, an address or the output.
        Uninit = "uninit",
    }
}

/// Stands before the line that would silence a finding. It also tells a deep check's report.
pub const SILENCING_HINT: &str =
    "To silence this finding, put this line in a file and set MEMREZZ_OPTIONS=suppressions=FILE:";
/// In that line, for a function whose name is not known yet.
pub const UNNAMED: &str = "FUNCTION";

/// That line names the innermost function whose source is none of these.
pub fn is_system_header(path: &str) -> bool {
    path.starts_with("/usr/include/") || path.contains("/include/c++/")
}

/// A set of [`Check`]s.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Checks(u8);

impl Checks {
    pub const NONE: Self = Self(0);
    pub const ALL: Self = Self((1 << Check::ALL.len()) - 1);

    pub const fn only(check: Check) -> Self {
        Self(1 << check as u8)
    }

    pub const fn from_bits(bits: u32) -> Self {
        Self(bits as u8 & Self::ALL.0)
    }

    pub const fn bits(self) -> u32 {
        self.0 as u32
    }

    #[inline(always)]
    pub const fn contains(self, check: Check) -> bool {
        self.0 & Self::only(check).0 != 0
    }

    pub const fn with(self, check: Check) -> Self {
        Self(self.0 | Self::only(check).0)
    }

    pub const fn without(self, check: Check) -> Self {
        Self(self.0 & !Self::only(check).0)
    }

    /// Names with `,` or `+` between them. The error is the word that names nothing.
    pub fn parse(list: &str) -> Result<Self, &str> {
        list.split([',', '+']).map(str::trim).try_fold(Self::NONE, |all, word| match word {
            "all" => Ok(Self::ALL),
            "none" => Ok(all),
            _ => Check::from_name(word).map(|one| all.with(one)).ok_or(word),
        })
    }

    /// For one run each. A run ends at its first finding, and a bad access is the worse one.
    pub fn in_turn(self) -> impl Iterator<Item = Self> {
        let accesses = self.without(Check::Uninit);
        [accesses, Self(self.0 ^ accesses.0)].into_iter().filter(|&part| part != Self::NONE)
    }
}

/// As `MEMREZZ_OPTIONS` takes it.
impl fmt::Display for Checks {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let mut names = Check::ALL.iter().filter(|&&it| self.contains(it)).map(|it| it.name());
        out.write_str(names.next().unwrap_or("none"))?;
        names.try_for_each(|name| write!(out, "+{name}"))
    }
}

setting! {
    /// A run's part in the search for uninitialised values. A campaign screens a batch by asking
    /// for it once in each role, from a new worker each time. Any failure there is only a suspicion.
    Role {
        /// The run forks the others itself, and what it reports is certain.
        #[default]
        Whole = "whole",
        /// Fresh memory holds zeroes, and the run records what it decides.
        Record = "record",
        /// The same memory. Where the run differs from the record, it differs from itself.
        Control = "control",
        /// Fresh memory holds ones, and the run fails where that changes a decision.
        Compare = "compare",
    }
}

setting! {
    /// What a value decides.
    Decision {
        #[default]
        Branch = "a branch",
        /// A branch that the optimiser may have taken out of the test that guards it. If its
        /// condition is not set, both ways are right.
        Speculation = "a speculative branch",
        /// A comparison's operands, which may differ while its result does not.
        Comparison = "a comparison",
        Address = "an address",
        Output = "the output",
    }
}

/// An array inside a structure. A C string follows it: the structure's name.
#[repr(C)]
pub struct Field {
    pub offset: u64,
    pub size: u64,
    /// 0 if the access may be to a longer array with the same end, of another type.
    pub is_start_certain: u64,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_reads_back_and_a_wrong_word_is_named() {
        for checks in (0..16).map(Checks::from_bits) {
            assert_eq!(Checks::parse(&checks.to_string()), Ok(checks));
        }
        assert_eq!(Checks::parse("uninit, bounds").unwrap().to_string(), "bounds+uninit");
        assert_eq!(Checks::parse("all"), Ok(Checks::ALL));
        assert_eq!(["bounds,retrun", ""].map(Checks::parse), [Err("retrun"), Err("")]);
    }
}
