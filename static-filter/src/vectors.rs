//! The intrinsics that load or store a vector, or some of its lanes.

use crate::ir::Value;
use crate::size::{Lanes, Places, Size};
use inkwell::targets::TargetData;

/// The pointer and size of the access that `call` makes, and whether that is a store.
pub fn access_of<'ctx>(
    call: Value<'ctx>,
    layout: &TargetData,
) -> Option<(Value<'ctx>, Size<'ctx>, bool)> {
    use Places::{InOrder, Own, Packed};
    let name = call.callee_name().strip_prefix(b"llvm.")?;
    let is = |starts: &[&str]| starts.iter().any(|start| name.starts_with(start.as_bytes()));
    let indexed =
        |indexes, scale: Value| Some(Places::Indexed { indexes, scale: scale.unsigned()? });
    // Up to LLVM 21, an alignment stands before the mask of the portable intrinsics.
    let (pointer, mask, stored, places) = match call.arguments().collect::<Vec<_>>()[..] {
        [from] if is(&["x86.sse3.ldu.dq", "x86.avx.ldu.dq"]) => {
            return Some((from, Size::Fixed(call.ty().stored_size(layout)), false));
        }
        [from, .., mask, _] if is(&["masked.load."]) => (from, mask, None, InOrder),
        [from, .., mask, _] if is(&["masked.gather."]) => (from, mask, None, Own),
        [from, mask, _] if is(&["masked.expandload."]) => (from, mask, None, Packed),
        [value, to, .., mask] if is(&["masked.store."]) => (to, mask, Some(value), InOrder),
        [value, to, .., mask] if is(&["masked.scatter."]) => (to, mask, Some(value), Own),
        [value, to, mask] if is(&["masked.compressstore."]) => (to, mask, Some(value), Packed),
        [from, mask] if is(&["x86.avx.maskload.", "x86.avx2.maskload."]) => {
            (from, mask, None, InOrder)
        }
        [to, mask, value] if is(&["x86.avx.maskstore.", "x86.avx2.maskstore."]) => {
            (to, mask, Some(value), InOrder)
        }
        [value, mask, to] if is(&["x86.sse2.maskmov.dqu"]) => (to, mask, Some(value), InOrder),
        [_, from, indexes, mask, scale] if is(&["x86.avx2.gather.", "x86.avx512.mask.gather"]) => {
            (from, mask, None, indexed(indexes, scale)?)
        }
        [to, mask, indexes, value, scale] if is(&["x86.avx512.mask.scatter"]) => {
            (to, mask, Some(value), indexed(indexes, scale)?)
        }
        _ => return None,
    };
    let count = match places {
        Places::Indexed { indexes, .. } => mask.ty().lanes().min(indexes.ty().lanes()),
        _ => mask.ty().lanes(),
    };
    let bytes = stored.unwrap_or(call).ty().element().stored_size(layout);
    Some((pointer, Size::Masked(Lanes { mask, count, bytes, places }), stored.is_some()))
}
