//! The pass's settings. The driver has checked them, and passes them in the environment.

use memrezz_abi::module::{COVERAGE_LISTS, DECLINES_CHECKS, Feedback, POINTER_CHECKS, Sanitizer};

#[derive(Clone, Copy)]
pub struct Settings {
    pub sanitizer: Sanitizer,
    pub feedback: Feedback,
    pub filters_logs: bool,
    pub keeps_branches: bool,
    pub prints_statistics: bool,
    pub declines_checks: bool,
    pub checks_pointer_comparisons: bool,
    pub checks_pointer_subtractions: bool,
}

impl Settings {
    pub fn from_environment() -> Self {
        let variable = |name| std::env::var(name).unwrap_or_default();
        Self {
            sanitizer: Sanitizer::from_name(&variable("MEMREZZ_SANITIZER")).unwrap_or_default(),
            feedback: Feedback::from_name(&variable("MEMREZZ_FEEDBACK")).unwrap_or_default(),
            filters_logs: variable("MEMREZZ_STATIC_FILTER") != "0",
            keeps_branches: variable("MEMREZZ_KEEP_BRANCHES") != "0",
            prints_statistics: variable("MEMREZZ_STATS") == "1",
            declines_checks: variable(DECLINES_CHECKS) == "1",
            checks_pointer_comparisons: variable(POINTER_CHECKS[0]) == "1",
            checks_pointer_subtractions: variable(POINTER_CHECKS[1]) == "1",
        }
    }
}

/// The paths of the allow lists, and those of the ignore lists.
pub fn coverage_lists() -> [String; 2] {
    COVERAGE_LISTS.map(|name| std::env::var(name).unwrap_or_default())
}
