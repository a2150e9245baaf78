//! What string functions touch, for narrow and for wide characters.

use super::{Call, strictness};
use crate::deep::uninit::trace;
use crate::log;
use crate::options::OPTIONS;
use crate::readable::is_readable;
use crate::sys::{self, peek, poke, view};

pub const UNLIMITED: usize = usize::MAX;

pub trait Char: Copy + Into<u32> {
    const SIZE: usize = size_of::<Self>();

    /// The string's length in characters, up to `limit`.
    fn length(string: usize, limit: usize) -> usize;

    #[inline(always)]
    fn at(string: usize, index: usize) -> u32 {
        peek::<Self>(string + index * Self::SIZE).into()
    }

    fn bytes(characters: usize) -> usize {
        characters.saturating_mul(Self::SIZE)
    }

    /// The bytes that are read to find the string's end, or its first `limit` characters.
    #[inline(always)]
    fn extent(string: usize, limit: usize) -> usize {
        Self::extent_of(Self::length(string, limit), limit)
    }

    #[inline(always)]
    fn extent_of(length: usize, limit: usize) -> usize {
        Self::bytes((length + 1).min(limit))
    }
}

impl Char for u8 {
    #[inline(always)]
    fn length(string: usize, limit: usize) -> usize {
        match limit {
            UNLIMITED => real!(strlen as fn(usize) -> usize)(string),
            _ => real!(strnlen as fn(usize, usize) -> usize)(string, limit),
        }
    }
}

pub type Wide = u32;

impl Char for Wide {
    fn length(string: usize, limit: usize) -> usize {
        (0..limit).find(|&index| Self::at(string, index) == 0).unwrap_or(limit)
    }
}

pub fn exact(character: u32) -> u32 {
    character
}

pub fn folded(character: u32) -> u32 {
    // SAFETY: the argument is a byte.
    unsafe { libc::tolower(character as i32) as u32 }
}

impl Call {
    /// For a function that may stop early. `strict_string_checks` wants the whole string, or its
    /// first `limit` characters, all the same.
    #[inline(always)]
    pub(super) fn strictly<C: Char>(self, string: usize, limit: usize) -> Self {
        if strictness::is_unusual() && OPTIONS.strict_string_checks {
            self.reads(string, C::extent(string, limit));
        }
        self
    }

    #[inline(always)]
    pub(super) fn string<C: Char>(self, string: usize) -> Self {
        self.reads(string, C::extent(string, UNLIMITED))
    }

    /// For a string that may be null, or that the kernel may refuse with `EFAULT`.
    pub(super) fn path(self, string: usize) -> Self {
        if is_readable(string) { self.string::<u8>(string) } else { self }
    }

    /// For `strlen` and `strnlen`.
    #[inline(always)]
    pub(super) fn measures<C: Char>(self, string: usize, limit: usize) -> usize {
        self.then(|length| self.reads(string, C::bytes((length + 1).min(limit))))
    }

    #[inline(always)]
    pub(super) fn copies_string<C: Char>(self, to: usize, from: usize) -> Self {
        let size = C::extent(from, UNLIMITED);
        self.keeps_apart((to, size), (from, size)).moves(to, from, size)
    }

    /// For `strncpy`, which fills all `limit` characters.
    pub(super) fn copies_padded<C: Char>(self, to: usize, from: usize, limit: usize) -> Self {
        let size = C::extent(from, limit);
        self.keeps_apart((to, size), (from, size)).reads(from, size).writes(to, C::bytes(limit))
    }

    pub(super) fn appends<C: Char>(self, to: usize, from: usize, limit: usize) -> Self {
        let (kept, read) = (C::bytes(C::length(to, UNLIMITED)), C::extent(from, limit));
        let added = C::bytes(C::length(from, limit) + 1);
        self.reads(from, read).reads(to, kept + C::SIZE).writes(to + kept, added);
        if added > C::SIZE { self.keeps_apart((to, kept + added), (from, read)) } else { self }
    }

    /// Allocates here, not in the C library, whose frame would cut the allocation's stack short.
    pub(super) fn duplicates<C: Char>(self, string: usize, limit: usize) -> usize {
        let size = C::bytes(C::length(string, limit));
        self.reads(string, (size + C::SIZE).min(C::bytes(limit)));
        let copy = linked!(crate::heap::malloc::malloc as fn(usize) -> usize)(size + C::SIZE);
        if copy != 0 {
            sys::copy(copy, string, size);
            poke(copy + size, sys::zeroed::<C>());
        }
        copy
    }

    /// Comparing stops at the first difference, so finding that gives the result too.
    #[inline(always)]
    pub(super) fn compares<C: Char>(
        self,
        left: usize,
        right: usize,
        limit: usize,
        fold: impl Fn(u32) -> u32,
    ) -> usize {
        let (mut size, mut last_left, mut last_right) = (0, 0, 0);
        while size < limit {
            (last_left, last_right) = (fold(C::at(left, size)), fold(C::at(right, size)));
            size += 1;
            if last_left != last_right || last_left == 0 {
                break;
            }
        }
        self.reads(left, C::bytes(size)).reads(right, C::bytes(size));
        self.strictly::<C>(left, limit).strictly::<C>(right, limit);
        trace::compare(last_left.into(), last_right.into(), u32::BITS);
        if C::SIZE > 1 {
            return (last_left as i32).cmp(&(last_right as i32)) as isize as usize;
        }
        if last_left != last_right {
            log::strings(left, right, limit);
        }
        self.tells(last_left.wrapping_sub(last_right) as usize)
    }

    #[inline(always)]
    pub(super) fn compares_bytes(self, left: usize, right: usize, size: usize) -> usize {
        let differs = |&at: &usize| peek::<u8>(left + at) != peek::<u8>(right + at);
        let checked = match strictness::is_unusual() && !OPTIONS.strict_memcmp {
            true => (0..size).find(differs).map_or(size, |at| at + 1),
            false => size,
        };
        let result = self.reads(left, checked).reads(right, checked).run();
        if trace::is_on() {
            let mut pairs = view::<u8>(left, size).iter().zip(view::<u8>(right, size));
            let (&left, &right) = pairs.find(|(left, right)| left != right).unwrap_or((&0, &0));
            trace::compare(left.into(), right.into(), u8::BITS);
        }
        log::of_compared([left, right], checked);
        if result as i32 != 0 {
            log::bytes((left, checked), (right, checked));
        }
        self.tells(result)
    }

    /// For a search that stops at a match of `size` bytes, or after `all()` bytes.
    #[inline(always)]
    pub(super) fn searches(self, start: usize, size: usize, all: impl FnOnce() -> usize) -> usize {
        self.then(|found| self.reads(start, if found == 0 { all() } else { found - start + size }))
    }

    #[inline(always)]
    pub(super) fn finds<C: Char>(self, string: usize) -> usize {
        self.strictly::<C>(string, UNLIMITED)
            .searches(string, C::SIZE, || C::extent(string, UNLIMITED))
    }

    pub(super) fn finds_string<C: Char>(self, string: usize, needle: usize) -> usize {
        let size = C::bytes(C::length(needle, UNLIMITED));
        self.strictly::<C>(string, UNLIMITED).reads(needle, size + C::SIZE);
        self.tells(self.searches(string, size, || {
            log::strings(string, needle, size);
            C::extent(string, UNLIMITED)
        }))
    }

    /// For `strspn` and `strcspn`.
    pub(super) fn spans<C: Char>(self, string: usize, set: usize) -> usize {
        self.strictly::<C>(string, UNLIMITED)
            .string::<C>(set)
            .then(|length| self.reads(string, C::bytes(length + 1)))
    }

    /// For `strtok` and its kin, whose string is null after the first call.
    pub(super) fn splits<C: Char>(self, string: usize, separators: usize) -> Self {
        if string == 0 { self } else { self.string::<C>(string) }.string::<C>(separators)
    }

    /// For `strtol` and its kin, which read one character past the number.
    pub(super) fn parses<C: Char, R>(mut self, string: usize, end_at: usize) -> R {
        let mut end = 0;
        self.strictly::<C>(string, UNLIMITED).stores::<usize>(end_at);
        self.arguments[1] = &raw mut end as usize;
        let result = self.run_as();
        // With an invalid base, nothing is read or stored.
        if end == 0 {
            return result;
        }
        // Blanks and a sign are read even where no number follows them.
        self.reads(string, (end - string).max(C::bytes(number_start::<C>(string))) + C::SIZE);
        if end_at != 0 {
            poke(end_at, end);
        }
        result
    }

    /// For `atoi` and its kin.
    pub(super) fn parses_decimal(self, string: usize) -> Self {
        let end =
            (string + number_start::<u8>(string)..).find(|&at| !peek::<u8>(at).is_ascii_digit());
        self.strictly::<u8>(string, UNLIMITED).reads(string, end.unwrap_or(string) + 1 - string)
    }

    /// For `atof`, which is `strtod` without its end.
    pub(super) fn parses_float(self, string: usize) -> f64 {
        let mut end = string;
        let value = real!(strtod as fn(usize, *mut usize) -> f64)(string, &raw mut end);
        self.reads(string, (end - string).max(number_start::<u8>(string)) + 1);
        value
    }

    /// As [`Call::fills`], for a function that leaves a string unless it returns null. `call` takes
    /// the count of characters to offer.
    pub(super) fn receives_string<C: Char>(
        self,
        buffer: usize,
        limit: usize,
        call: impl FnOnce(usize) -> usize,
    ) -> usize {
        let written = |result| if result == 0 { 0 } else { C::extent(buffer, limit) };
        self.fills(buffer, C::bytes(limit), |size| call(size.div_ceil(C::SIZE)), written)
    }

    /// For `mbsrtowcs` and its kin, which take at most `most_read` characters from the string that
    /// `from_at` points to, and make at most `room`.
    pub(super) fn recodes<From: Char, To: Char>(
        self,
        to: usize,
        from_at: usize,
        most_read: usize,
        room: usize,
    ) -> usize {
        /// The most bytes that encode one character, in any locale.
        const LONGEST: usize = 6;
        self.stores::<usize>(from_at);
        let from = peek(from_at);
        let surely_read = if to == 0 {
            UNLIMITED
        } else if From::SIZE > 1 {
            room / LONGEST
        } else {
            room
        };
        self.reads(from, From::extent(from, surely_read.min(most_read)));
        // The pointer becomes null if the end of the string was converted too.
        let written =
            |length| To::bytes(super::bytes(length) + usize::from(peek::<usize>(from_at) == 0));
        self.fills(to, if to == 0 { 0 } else { To::bytes(room) }, |_| self.run(), written)
    }

    /// For `iconv`, which moves both pointers past what it has converted.
    pub(super) fn converts_text(
        self,
        from_at: usize,
        left_at: usize,
        to_at: usize,
        room_at: usize,
    ) -> usize {
        let value = |place| {
            self.stores::<usize>(place);
            if place == 0 { 0 } else { peek(place) }
        };
        let [from, left, to, room] = [from_at, left_at, to_at, room_at].map(value);
        self.reads(from, if from == 0 { 0 } else { left });
        self.fills(
            to,
            if to == 0 { 0 } else { room },
            |_| self.run(),
            |_| value(to_at).saturating_sub(to),
        )
    }

    /// For `regexec`. With `REG_STARTEND`, the first match says which bytes are the string.
    pub(super) fn matches(
        self,
        string: usize,
        count: usize,
        matches: usize,
        flags: usize,
    ) -> usize {
        if flags as i32 & libc::REG_STARTEND == 0 {
            self.string::<u8>(string);
        } else {
            let [start, end] = peek::<[i32; 2]>(matches).map(|it| it.max(0) as usize);
            self.reads(string + start, end.saturating_sub(start));
        }
        self.may_fill(matches, count.saturating_mul(size_of::<libc::regmatch_t>()))
    }

    /// For `realpath`. `dlsym` may find its old version, which refuses a null buffer.
    pub(super) fn resolves(self, path: usize, buffer: usize) -> usize {
        match buffer {
            0 => real!(canonicalize_file_name as fn(usize) -> usize)(path),
            _ => self.receives_string::<u8>(buffer, libc::PATH_MAX as usize, |_| self.run()),
        }
    }

    /// For a function that returns the length of the string that it has, or would have, written.
    pub(super) fn produces<C: Char>(self, buffer: usize, limit: usize) -> usize {
        let size = if buffer == 0 { 0 } else { C::bytes(limit) };
        self.fills(
            buffer,
            size,
            |_| self.run(),
            |length| C::bytes(length.wrapping_add(1).min(limit)),
        )
    }
}

fn number_start<C: Char>(string: usize) -> usize {
    let is_blank = |index: &usize| matches!(C::at(string, *index), 9..=13 | 32);
    let blanks = (0..).take_while(is_blank).count();
    blanks + usize::from([b'+', b'-'].map(u32::from).contains(&C::at(string, blanks)))
}
