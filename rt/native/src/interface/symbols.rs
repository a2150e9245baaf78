//! The names of code and of globals, in the formats of `stack_trace_format`.

use super::{give, give_text};
use crate::output::{Text, lossy};
use crate::report::{Symbolizer, own_stack};
use crate::sys::c_string;
use crate::{loader, modules};
use alloc::vec::Vec;
use core::ffi::{c_char, c_int};
use core::fmt::{self, Write};

/// `field` writes what `%` and a letter stand for.
fn render(format: *const c_char, field: impl Fn(char, &mut Text) -> fmt::Result) -> Text {
    let (format, mut out) = (c_string(format).to_string_lossy(), Text::new());
    let mut letters = format.chars();
    while let Some(letter) = letters.next() {
        _ = match (letter == '%').then(|| letters.next()).flatten() {
            None | Some('%') => out.write_char(letter),
            Some(name) => field(name, &mut out),
        };
    }
    out
}

/// A source's file, line and column.
fn split_source(mut source: &str) -> (&str, u32, u32) {
    let mut numbers = Vec::new();
    while let Some((rest, Ok(number))) = source.rsplit_once(':').map(|it| (it.0, it.1.parse())) {
        numbers.push(number);
        source = rest;
    }
    (source, numbers.pop().unwrap_or(0), numbers.pop().unwrap_or(0))
}

/// A string for each frame, inlined ones first, each with a zero after it.
fn describe_code(address: usize, format: *const c_char) -> Vec<u8> {
    let location = loader::locate(address).map(|it| (it.path(), it.offset));
    let ((module, offset), mut frames, mut number) = (location.unwrap_or_default(), Vec::new(), 0);
    Symbolizer::start().for_each_frame(address, |function, source| {
        let (file, line, column) = split_source(source.unwrap_or("<null>"));
        let frame = render(format, |name, out| match (name, function, source) {
            ('n', ..) => write!(out, "{number}"),
            ('p', ..) => write!(out, "{address:#x}"),
            ('m', ..) => write!(out, "{module}"),
            ('o', ..) => write!(out, "{offset:#x}"),
            ('f', ..) => write!(out, "{}", function.unwrap_or("<null>")),
            ('F', Some(function), _) => write!(out, "in {function}"),
            ('s', ..) => write!(out, "{file}"),
            ('l', ..) => write!(out, "{line}"),
            ('c', ..) => write!(out, "{column}"),
            ('S' | 'L', _, Some(source)) => write!(out, "{source}"),
            ('L' | 'M', ..) => write!(out, "({module}+{offset:#x})"),
            _ => Ok(()),
        });
        frames.extend(frame.bytes().chain([0]));
        number += 1;
    });
    frames
}

export! {
    /// `address` is one that a call returns to.
    fn __sanitizer_symbolize_pc(address: usize, format: *const c_char, buffer: usize, size: usize) {
        own_stack::run(&mut || give_text(buffer, size, &describe_code(address.wrapping_sub(1), format)));
    }

    fn __sanitizer_symbolize_global(address: usize, format: *const c_char, buffer: usize, size: usize) {
        let describe = |global: crate::metadata::GlobalObject| render(format, |name, out| match name {
            'g' => write!(out, "{}", lossy(global.name())),
            's' => write!(out, "{}", lossy(global.source)),
            'l' => write!(out, "0"),
            _ => Ok(()),
        });
        let mut text = modules::global_near(address).map(describe).unwrap_or_default();
        _ = text.try_push('\0');
        give_text(buffer, size, text.as_bytes());
    }

    fn __sanitizer_get_module_and_offset_for_pc(address: usize, path: usize, room: usize, offset: usize) -> c_int {
        let location = loader::locate(address);
        if let Some(location) = &location {
            give_text(path, room, location.path().as_bytes());
            give(offset, location.offset);
        }
        location.is_some().into()
    }
}
