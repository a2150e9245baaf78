//! Follows a pointer back through casts, PHIs and selects to the globals and stack slots that it
//! may point into. This is MemFuzz's intraprocedural filter.

use crate::address::Address;
use crate::ir::{Opcode, Value};
use inkwell::targets::TargetData;
use rustc_hash::FxHashMap;
use std::rc::Rc;

/// A search that meets more pointers than this gives up.
const LONGEST_SEARCH: usize = 64;

/// Where a pointer may point: objects, and offsets from their starts.
struct Places<'ctx> {
    places: Vec<(Value<'ctx>, i64)>,
    /// False if an index or a loop moves the pointer, so that the offsets mean nothing.
    are_constant: bool,
}

pub struct Origins<'a, 'ctx> {
    pub layout: &'a TargetData,
    /// By root; `None` where the pointer may come from elsewhere.
    cache: FxHashMap<Value<'ctx>, Option<Rc<Places<'ctx>>>>,
}

impl<'a, 'ctx> Origins<'a, 'ctx> {
    pub fn new(layout: &'a TargetData) -> Self {
        Self { layout, cache: FxHashMap::default() }
    }

    /// Each object and offset that the pointer may stand for, if they are all constant.
    pub fn constant_places(&mut self, pointer: Value<'ctx>) -> Option<Vec<(Value<'ctx>, i64)>> {
        let address = Address::of(pointer, self.layout);
        let found = self
            .of_root(address.base.root)
            .filter(|found| found.are_constant && address.base.indexes.is_empty())?;
        let moved = |&(object, offset): &(_, i64)| (object, offset + address.offset);
        Some(found.places.iter().map(moved).collect())
    }

    /// The one object that the pointer is derived from, and its size.
    pub fn only_object(&mut self, pointer: Value<'ctx>) -> Option<(Value<'ctx>, u64)> {
        let found = self.of_root(Address::of(pointer, self.layout).base.root)?;
        let object = found.places.first()?.0;
        let has_fixed_address =
            object.global_variable().is_none_or(|global| !global.is_thread_local());
        let size = object.object_size(self.layout).filter(|&size| size > 0 && has_fixed_address)?;
        found.places.iter().all(|place| place.0 == object).then_some((object, size))
    }

    fn of_root(&mut self, root: Value<'ctx>) -> Option<Rc<Places<'ctx>>> {
        self.cache.entry(root).or_insert_with(|| search(root, self.layout).map(Rc::new)).clone()
    }
}

fn search<'ctx>(root: Value<'ctx>, layout: &TargetData) -> Option<Places<'ctx>> {
    let mut found = Places { places: Vec::new(), are_constant: true };
    let (mut pending, mut merges) = (vec![(root, 0)], FxHashMap::default());
    while let Some((pointer, offset)) = pending.pop() {
        let address = Address::of(pointer, layout);
        let (root, offset) = (address.base.root, offset + address.offset);
        found.are_constant &= address.base.indexes.is_empty();
        let conditions = match root.opcode() {
            Some(Opcode::LLVMPHI) => 0,
            Some(Opcode::LLVMSelect) => 1,
            _ if root.global_variable().is_some()
                || root.allocated_type().is_some()
                || root.by_value_type().is_some() =>
            {
                found.places.push((root, offset));
                continue;
            }
            _ => return None,
        };
        match merges.get(&root) {
            // Coming round to a PHI with another offset means that a loop walks the pointer.
            Some(&earlier) => found.are_constant &= earlier == offset,
            None => {
                merges.insert(root, offset);
                pending.extend(root.operands().skip(conditions).map(|choice| (choice, offset)));
            }
        }
        (merges.len() + found.places.len() + pending.len() <= LONGEST_SEARCH).then_some(())?;
    }
    Some(found)
}
