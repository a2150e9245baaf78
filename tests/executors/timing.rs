//! How long a run is said to have taken.

use crate::session::{STATES, Session, TIMEOUT};
use memrezz_abi::channel::flags::CPU_TIME;
use memrezz_target::executor::ExecutorKind::{Fork, Snapshot};
use memrezz_target::executor::{Executor, Request};

#[test]
fn cpu_time_has_the_work_of_a_run_but_not_its_waiting() {
    for kind in [Fork, Snapshot] {
        let Session { executor, run, .. } = &mut Session::start(&STATES, &["@@"], kind);
        for _ in 0..2 {
            let outcome = executor.inspect(b"work_and_sleep", Request::new(CPU_TIME, TIMEOUT), run);
            let milliseconds = outcome.unwrap().slot.nanoseconds / 1_000_000;
            assert!((20..500).contains(&milliseconds), "{kind:?}: {milliseconds}");
        }
    }
}
