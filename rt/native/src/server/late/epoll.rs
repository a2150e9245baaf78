//! The `epoll` sets of start-up. All runs would share what one of them changes in a set, so each
//! gets new ones, made by the same calls.

use crate::sync::Setting;
use crate::sys::{self, call, peek};
use arrayvec::ArrayVec;
use core::ffi::c_int;
use libc::{EPOLL_CTL_DEL, F_GETFD, FD_CLOEXEC, O_CLOEXEC, epoll_event};

#[derive(Clone)]
struct Control {
    set: c_int,
    operation: c_int,
    watched: c_int,
    event: epoll_event,
}

static SETS: Setting<ArrayVec<c_int, 8>> = Setting::new(ArrayVec::new_const());
static CONTROLS: Setting<ArrayVec<Control, 64>> = Setting::new(ArrayVec::new_const());

/// Before the program makes a set. Returns false if it cannot be followed.
pub fn note_new_set() -> bool {
    // The program's will get the same number.
    let (set, mut sets) = (call!(SYS_epoll_create1, 0) as c_int, SETS.clone());
    sys::close(set);
    let has_room = set >= 0 && sets.try_push(set).is_ok();
    SETS.set(sets);
    has_room
}

/// Likewise, before an `epoll_ctl`.
pub fn note_control([set, operation, watched, event, ..]: [usize; 6]) -> bool {
    let [set, operation, watched] = [set, operation, watched].map(|it| it as c_int);
    let event = match operation {
        EPOLL_CTL_DEL => sys::zeroed(),
        _ if sys::is_readable(event) => peek(event),
        _ => return false,
    };
    let (control, mut controls) = (Control { set, operation, watched, event }, CONTROLS.clone());
    let has_room = SETS.contains(&set) && controls.try_push(control).is_ok();
    CONTROLS.set(controls);
    has_room
}

/// Whether the calls would mean something else once this descriptor is closed or copied.
pub fn involves(descriptor: c_int) -> bool {
    SETS.contains(&descriptor) || CONTROLS.iter().any(|it| it.watched == descriptor)
}

#[inline]
pub fn renew() {
    for &set in SETS.iter() {
        let closes_on_exec = call!(SYS_fcntl, set, F_GETFD) == FD_CLOEXEC as isize;
        let new = call!(SYS_epoll_create1, 0) as c_int;
        call!(SYS_dup3, new, set, if closes_on_exec { O_CLOEXEC } else { 0 });
        sys::close(new);
    }
    for Control { set, operation, watched, event } in CONTROLS.iter() {
        call!(SYS_epoll_ctl, *set, *operation, *watched, &raw const *event);
    }
}
