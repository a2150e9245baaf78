//! Tells AFL++ the map's size, how inputs should come, and the words that the program compares with.

use super::comparisons::ComparisonMap;
use crate::environment::variable;
use crate::fuzzer::send;
use crate::sys;
use crate::{edge_map, modules, program};
use alloc::vec::Vec;
use memrezz_abi::afl::{INPUT_VARIABLE, new_handshake, old_handshake};
use memrezz_abi::channel::{CONTROL_FD, STATUS_FD};

struct Offer {
    map_size: usize,
    wants_shared_input: bool,
    dictionary: Vec<u8>,
}

/// If AFL++ listens, returns where it will put inputs that stay in memory.
pub fn greet(slots: usize, comparisons: &Option<ComparisonMap>) -> Option<Option<usize>> {
    edge_map::freeze();
    let input =
        program::takes_input_from_memory().then(|| edge_map::attach(INPUT_VARIABLE)).flatten();
    let mut dictionary = Vec::new();
    if variable(c"AFL_NO_AUTODICT").is_none() {
        modules::for_each_dictionary(|words| dictionary.extend(words));
    }
    let map_size = edge_map::needed() + slots;
    let offer = Offer { map_size, wants_shared_input: input.is_some(), dictionary };
    // Only versions that know the new handshake set this variable.
    let is_recent = variable(c"__AFL_SHM_FUZZ_MAP_SIZE").is_some();
    if comparisons.as_ref().map_or(is_recent, ComparisonMap::needs_new_handshake) {
        offer.make_in_new_way()?;
    } else {
        offer.make_in_old_way()?;
    }
    Some(input.map(|(address, _)| address))
}

fn receive() -> u32 {
    let mut word = [0; 4];
    sys::read(CONTROL_FD, &mut word);
    u32::from_ne_bytes(word)
}

impl Offer {
    fn options(&self, shared_input: u32, dictionary: u32) -> u32 {
        (u32::from(self.wants_shared_input) * shared_input)
            | (u32::from(!self.dictionary.is_empty()) * dictionary)
    }

    fn send_dictionary(&self) {
        send(self.dictionary.len() as u32);
        sys::write_all(STATUS_FD, &self.dictionary);
    }

    fn make_in_old_way(&self) -> Option<()> {
        use old_handshake::*;
        let needing_reply = self.options(SHARED_INPUT, DICTIONARY);
        send(OPTIONS | COMPARISONS | pack_map_size(self.map_size) | needing_reply).then_some(())?;
        if needing_reply != 0 && receive() & DICTIONARY != 0 {
            self.send_dictionary();
        }
        Some(())
    }

    fn make_in_new_way(&self) -> Option<()> {
        use new_handshake::*;
        send(GREETING).then_some(())?;
        receive();
        send(MAP_SIZE | self.options(SHARED_INPUT, DICTIONARY));
        send(self.map_size as u32);
        if !self.dictionary.is_empty() {
            self.send_dictionary();
        }
        send(GREETING).then_some(())
    }
}
