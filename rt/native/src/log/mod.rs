//! The calls through which instrumented code logs its loads, stores and comparisons.

mod accesses;
mod comparisons;
mod frames;

pub use comparisons::{bytes, strings};
pub use frames::enter_frame;
pub use memrezz_rt_core::log::{Logger, Scratch};

use memrezz_rt_core::log::{LOGGING, wanting};

pub fn begin_run(logger: Logger) {
    logger.begin_run();
    if *LOGGING {
        frames::forget_all();
    }
}
