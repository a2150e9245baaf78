//! One access at the edge of one object, for each kind of storage, size, width and library call.

use crate::program::{Program, assert_no_mistakes};

const SIZES: &[isize] = &[1, 5, 8, 13, 16, 28, 61, 64, 4093, 4096];
const HEAP_SIZES: &[isize] = &[1, 5, 8, 13, 16, 28, 61, 64, 4093, 4096, 300_001];
const FEW_SIZES: &[isize] = &[13, 16];
/// The name in `bounds.c`, the region that reports name, and the sizes to try.
const STORAGES: &[(&str, &str, &[isize])] = &[
    ("malloc", "heap", HEAP_SIZES),
    ("calloc", "heap", FEW_SIZES),
    ("grown", "heap", FEW_SIZES),
    ("shrunk", "heap", FEW_SIZES),
    ("aligned", "heap", FEW_SIZES),
    ("stack", "stack", SIZES),
    ("alloca", "stack", FEW_SIZES),
    ("vla", "stack", FEW_SIZES),
    ("global", "global", SIZES),
    ("constant", "global", FEW_SIZES),
];
const READING_CALLS: &str = "memcpy-from memcmp memchr write fwrite";
const WRITING_CALLS: &str = "memcpy-to memmove-to memset strcpy-to strncpy-to strcat-to sprintf-to \
    snprintf-to read fread fgets wcscpy-to strlen strcpy-from strdup strchr strcmp printf-%s";

struct Touch {
    storage: &'static str,
    region: &'static str,
    size: isize,
    operation: String,
    /// An offset for a load or a store, and a length for a call.
    n: isize,
    bytes: std::ops::Range<isize>,
}

impl Touch {
    fn is_valid(&self) -> bool {
        self.bytes.start >= 0 && self.bytes.end <= self.size
    }

    fn stays_in_padding(&self) -> bool {
        self.bytes.start >= 0 && (self.size + 1..=(self.size + 7) & !7).contains(&self.bytes.end)
    }

    fn mistake(&self, program: &Program) -> Option<String> {
        let (size, n) = (self.size.to_string(), self.n.to_string());
        let kind = format!("{}-buffer-", self.region);
        let phrases = if self.is_valid() { vec![] } else { vec![kind.as_str()] };
        program.mistake(&[self.storage, &size, &self.operation, &n], "", &phrases)
    }
}

fn touches_of(storage: &'static str, region: &'static str, size: isize) -> Vec<Touch> {
    let (mut touches, is_writable) = (Vec::new(), storage != "constant");
    let mut add = |operation: &str, n, bytes| {
        touches.push(Touch { storage, region, size, operation: operation.into(), n, bytes })
    };
    let mut access = |verb: &str, width: isize, offset: isize| {
        // Globals have no redzone before them.
        if (is_writable || verb == "load") && (offset >= 0 || region != "global") {
            add(&format!("{verb}{width}"), offset, offset..offset + width);
        }
    };
    for width in [1, 2, 4, 8, 16, 64].into_iter().filter(|&width| width <= size) {
        for offset in [size - width, size - width + 1, -1] {
            access("load", width, offset);
            access("store", width, offset);
        }
    }
    access("load", 1, size + 15);
    access("load", 1, if region == "heap" { -16 } else { -32 });
    access("atomic", 1, size - 1);
    access("atomic", 1, size);
    if FEW_SIZES.contains(&size) && ["malloc", "stack", "global", "constant"].contains(&storage) {
        let writing = WRITING_CALLS.split(' ').filter(|_| is_writable);
        for call in READING_CALLS.split(' ').chain(writing) {
            if call != "wcscpy-to" || size % 4 == 0 {
                add(call, size, 0..size);
                add(call, size + 1, 0..size + 1);
            }
        }
    }
    touches
}

#[track_caller]
fn check(flags: &[&str], is_wanted: impl Fn(&Touch) -> bool) {
    let program = Program::build("bounds.c", flags);
    let touches = STORAGES.iter().flat_map(|&(storage, region, sizes)| {
        sizes.iter().flat_map(move |&size| touches_of(storage, region, size))
    });
    assert_no_mistakes(touches.filter(is_wanted).map(|touch| touch.mistake(&program)));
}

/// A size for each way in which an object gets its redzone.
#[track_caller]
pub fn check_most_sizes(flags: &[&str]) {
    check(flags, |touch| [1, 13, 16, 4093, 300_001].contains(&touch.size));
}

#[test]
fn every_byte_counts_unoptimised() {
    check(&["-O0"], |_| true);
}

#[test]
fn every_byte_counts_optimised() {
    check(&["-O2"], |_| true);
}

#[test]
fn every_byte_counts_when_fortified() {
    check(&["-Os", "-D_FORTIFY_SOURCE=2"], |touch| FEW_SIZES.contains(&touch.size));
}

#[test]
fn token_lite_catches_whatever_reaches_a_token() {
    check(&["-O2", "--memrezz-sanitizer=token-lite"], |touch| !touch.stays_in_padding());
}

#[test]
fn token_paper_catches_accesses_that_end_outside() {
    // The published check looks only at an access's last byte. It misses padding at the end of a
    // page, where chance may put a stack object.
    check(&["-O2", "--memrezz-sanitizer=token-paper"], |touch| {
        touch.size < 64
            && !(touch.region == "stack" && touch.stays_in_padding())
            && (touch.is_valid() || !(1..=touch.size).contains(&touch.bytes.end))
    });
}
