//! Lists how close each site comes to the ends of its objects.

use super::logger::Logger;
use memrezz_abi::distance::Distances;

impl Logger {
    /// Merges `new` with what the run has listed for the same place.
    #[inline(always)]
    pub fn list_distances(&self, new: Distances) {
        const PROBES: usize = 8;
        let (list, listed) = (&mut self.channel().distances, &mut self.scratch().listed);
        let hash = new.place.site.wrapping_add(new.place.context.wrapping_mul(0x9E37_79B9) >> 16);
        let count = list.as_slice().len();
        for probe in 0..PROBES {
            let slot = usize::from((hash as u16).wrapping_mul(5).wrapping_add(probe as u16));
            let (position, owners) = (usize::from(listed[slot]), &mut self.scratch().listed_at);
            if position >= count || usize::from(owners[position]) != slot {
                if let Some(owner) = owners.get_mut(count) {
                    (listed[slot], *owner) = (count as u16, slot as u16);
                }
                return list.push(new);
            }
            let old = &mut list.as_mut_slice()[position];
            if old.place == new.place {
                if new.to_end < old.to_end || new.to_end == old.to_end && new.size > old.size {
                    (old.to_end, old.size) = (new.to_end, new.size);
                }
                old.to_start = old.to_start.min(new.to_start);
                return;
            }
        }
    }
}
