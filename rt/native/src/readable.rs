//! Tells without a system call, where it can, that an address may be read.

use crate::environment::{Strings, strings};
use crate::loader::{self, File};
use crate::sync::Setting;
use crate::{sys, threads};
use core::ops::Range;
use memrezz_rt_core::heap::object_at;

static PROGRAM: Setting<Option<File>> = Setting::new(None);
static ARGUMENTS: Setting<Range<usize>> = Setting::new(0..0);

pub fn initialize(arguments: Strings) {
    loader::for_each(|file| PROGRAM.set(PROGRAM.or(Some(file))));
    let last = strings(arguments).last().map(|it| it.to_bytes_with_nul().as_ptr_range().end);
    ARGUMENTS.set(arguments as usize..last.map_or(0, |end| end as usize));
}

pub fn is_on_live_stack(bytes: &Range<usize>) -> bool {
    let pointer = sys::stack_pointer();
    threads::is_main_stack(pointer)
        && pointer <= bytes.start
        && bytes.end <= threads::main_stack().end
}

pub fn is_readable(address: usize) -> bool {
    ARGUMENTS.contains(&address)
        || is_on_live_stack(&(address..address.saturating_add(1)))
        || object_at(address).is_some()
        || PROGRAM.is_some_and(|program| program.holds(address))
        || sys::is_readable(address)
}
