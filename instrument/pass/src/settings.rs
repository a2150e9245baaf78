//! The pass's settings. The driver has checked them, and passes them in the environment.

use memrezz_abi::module::{DECLINES_CHECKS, Feedback, Sanitizer};

#[derive(Clone, Copy)]
pub struct Settings {
    pub sanitizer: Sanitizer,
    pub feedback: Feedback,
    pub filters_logs: bool,
    pub prints_statistics: bool,
    pub declines_checks: bool,
}

impl Settings {
    pub fn from_environment() -> Self {
        let variable = |name| std::env::var(name).unwrap_or_default();
        Self {
            sanitizer: Sanitizer::from_name(&variable("MEMREZZ_SANITIZER")).unwrap_or_default(),
            feedback: Feedback::from_name(&variable("MEMREZZ_FEEDBACK")).unwrap_or_default(),
            filters_logs: variable("MEMREZZ_STATIC_FILTER") != "0",
            prints_statistics: variable("MEMREZZ_STATS") == "1",
            declines_checks: variable(DECLINES_CHECKS) == "1",
        }
    }
}
