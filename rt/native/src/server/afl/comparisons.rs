//! For `afl-fuzz -c`: copies a run's failed comparisons into AFL++'s CmpLog map.
//!
//! The map has a header for each key, and then for each key a row of operands.

use crate::environment::variable;
use crate::sys::{self, peek, poke};
use crate::{edge_map, fuzzer, output};
use memrezz_abi::afl::COMPARISONS_VARIABLE;
use memrezz_abi::channel::Channel;
use memrezz_abi::comparison::Comparison;
use memrezz_abi::comparison::shape::IS_BYTES;
use memrezz_rt_core::connection::Log;
use xxhash_rust::xxh3::xxh3_64;

/// Set only for the second of the two servers that `-c` starts.
const ROLE_VARIABLE: &core::ffi::CStr = c"___AFL_EINS_ZWEI_POLIZEI___";
const KEYS: usize = 1 << 16;
const CELLS_IN_ROW: usize = 32;
/// The log does not say how the operands were compared.
const EQUALITY: u64 = 1;

struct Layout {
    needs_new_handshake: bool,
    header_bytes: usize,
    /// A header starts with its count of hits. These are the first bits of its other fields.
    hits_bits: u32,
    shape_shift: u32,
    kind_shift: u32,
    attribute_shift: u32,
    /// For integers, then for bytes.
    cells: [Cell; 2],
}

struct Cell {
    kind: u64,
    bytes: usize,
    most: usize,
    operands_at: [usize; 2],
    longest_operand: usize,
    lens_at: Option<[usize; 2]>,
}

#[rustfmt::skip]
const LAYOUTS: [Layout; 2] = [
    // AFL++ 4.04c
    Layout {
        needs_new_handshake: false,
        header_bytes: 8, hits_bits: 24, shape_shift: 48, kind_shift: 53, attribute_shift: 55,
        cells: [
            Cell { kind: 1, bytes: 32, most: 32, operands_at: [0, 8], longest_operand: 8, lens_at: None },
            Cell { kind: 2, bytes: 64, most: 8, operands_at: [0, 32], longest_operand: 31, lens_at: Some([31, 63]) },
        ],
    },
    // AFL++ 4.40c
    Layout {
        needs_new_handshake: true,
        header_bytes: 2, hits_bits: 6, shape_shift: 6, kind_shift: 11, attribute_shift: 12,
        cells: [
            Cell { kind: 0, bytes: 72, most: 32, operands_at: [0, 32], longest_operand: 8, lens_at: None },
            Cell { kind: 1, bytes: 72, most: 16, operands_at: [0, 32], longest_operand: 32, lens_at: Some([64, 65]) },
        ],
    },
];

impl Layout {
    fn row_at(&self, key: usize) -> usize {
        KEYS * self.header_bytes + key * CELLS_IN_ROW * self.cells[0].bytes
    }
}

pub struct ComparisonMap {
    address: usize,
    layout: &'static Layout,
    channel: *mut Channel,
}

impl ComparisonMap {
    /// Nothing but the map's size tells which version of AFL++ made it.
    pub fn attach() -> Option<Self> {
        variable(ROLE_VARIABLE)?;
        let (address, size) = edge_map::attach(COMPARISONS_VARIABLE)?;
        let Some(layout) = LAYOUTS.iter().find(|layout| layout.row_at(KEYS) == size) else {
            output::fatal(format_args!(
                "this AFL++ logs comparisons unlike 4.04c and 4.40c; run it without -c"
            ));
        };
        Some(Self { address, layout, channel: fuzzer::shared_memory() })
    }

    pub fn needs_new_handshake(&self) -> bool {
        self.layout.needs_new_handshake
    }

    pub fn log(&self) -> Log {
        // SAFETY: both mappings last for ever. The seen features stay zero, which means none.
        unsafe { (&mut *self.channel, &*fuzzer::shared_memory()) }
    }

    pub fn finish_run(&self) {
        // SAFETY: the mapping lasts for ever, and the run that wrote it is over.
        let comparisons = unsafe { &(*self.channel).comparisons };
        comparisons.as_slice().iter().for_each(|comparison| self.add(comparison));
    }

    fn add(&self, comparison: &Comparison) {
        let (layout, key) = (self.layout, xxh3_64(&comparison.site.to_le_bytes()) as usize % KEYS);
        let cell = &layout.cells[usize::from(comparison.has(IS_BYTES))];
        let header_at = self.address + key * layout.header_bytes;
        let header: u64 = peek(header_at);
        let field = |first: u32, end: u32| header >> first & ((1 << (end - first)) - 1);
        let hits = field(0, layout.hits_bits);
        let is_of_other_kind = field(layout.kind_shift, layout.attribute_shift) != cell.kind;
        if hits as usize >= cell.most || hits > 0 && is_of_other_kind {
            return;
        }

        let cell_at = self.address + layout.row_at(key) + hits as usize * cell.bytes;
        sys::zero(cell_at..cell_at + cell.bytes);
        let mut shape = field(layout.shape_shift, layout.kind_shift);
        for side in 0..2 {
            let operand = comparison.operand(side);
            let len = operand.len().min(cell.longest_operand);
            sys::copy(cell_at + cell.operands_at[side], operand.as_ptr() as usize, len);
            if let Some(lens_at) = cell.lens_at {
                poke(cell_at + lens_at[side], len as u8);
            }
            shape = shape.max(len.saturating_sub(1) as u64);
        }
        let header = (hits + 1)
            | shape << layout.shape_shift
            | cell.kind << layout.kind_shift
            | EQUALITY << layout.attribute_shift;
        sys::copy(header_at, &raw const header as usize, layout.header_bytes);
    }
}
