//! A copy of the fixtures, in which tests type commands as a user would.

use crate::support::Workspace;

/// Ends with status 1 and one bug in `out`, in two instances.
pub const CAMPAIGN: &str = "
    memrezz-cc -O1 main.c parser.c -o target
    mkdir seeds; printf '\\001' > seeds/near; printf '\\074' > seeds/nearer; printf '!' > seeds/crashing
    memrezz-fuzz -i seeds -o out -j 2 -s 1 -E 3000 -- ./target @@";

pub fn project() -> Workspace {
    Workspace::copy_of("tests/report/fixtures")
}

impl Workspace {
    /// The number of the line of `parser.c` that holds `text`.
    pub fn line_of(&self, text: &str) -> usize {
        1 + self.text("parser.c").lines().position(|line| line.contains(text)).unwrap()
    }

    /// Returns the script's stdout, then its stderr.
    #[track_caller]
    pub fn expect(&self, status: i32, script: &str) -> String {
        self.shell(script).expect(status, "").text.clone()
    }
}
