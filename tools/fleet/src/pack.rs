//! Many byte strings as one object: each after its length as a varint, and all through gzip.

use anyhow::{Result, ensure};
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use memrezz_target::executor::MAX_INPUT_LEN;
use std::io::{Read, Write};

/// A pack of inputs is closed once it holds this much.
const USUAL_BYTES: usize = 1 << 22;
const USUAL_ITEMS: usize = 4096;
/// No object is larger, packed or unpacked.
pub const MOST_BYTES: usize = MAX_INPUT_LEN + 2 * USUAL_BYTES;
const MOST_ITEMS: usize = 1 << 18;

pub fn is_full(items: &[Vec<u8>]) -> bool {
    items.len() >= USUAL_ITEMS || items.iter().map(Vec::len).sum::<usize>() >= USUAL_BYTES
}

pub fn pack(items: &[Vec<u8>]) -> Result<Vec<u8>> {
    let mut plain = Vec::new();
    for item in items {
        plain = postcard::to_extend(item, plain)?;
    }
    ensure!(plain.len() < MOST_BYTES && items.len() <= MOST_ITEMS, "it is too large");
    let mut packed = GzEncoder::new(Vec::new(), Compression::default());
    packed.write_all(&plain)?;
    Ok(packed.finish()?)
}

pub fn unpack(object: &[u8]) -> Result<Vec<Vec<u8>>> {
    let (mut plain, mut items) = (Vec::new(), Vec::new());
    GzDecoder::new(object).take(MOST_BYTES as u64).read_to_end(&mut plain)?;
    let mut rest = &plain[..];
    while !rest.is_empty() {
        ensure!(plain.len() < MOST_BYTES && items.len() < MOST_ITEMS, "it is too large");
        let item: &[u8];
        (item, rest) = postcard::take_from_bytes(rest)?;
        items.push(item.to_vec());
    }
    Ok(items)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pack_is_whole_or_refused() {
        let items = [b"one".to_vec(), Vec::new(), vec![0xFF; 300]];
        let packed = pack(&items).unwrap();
        assert_eq!(unpack(&packed).unwrap(), items);
        assert!((0..packed.len()).all(|len| unpack(&packed[..len]).is_err()));
    }

    #[test]
    fn a_huge_length_and_a_bomb_are_refused() {
        for plain in [vec![0xFF, 0xFF, 0xFF, 0xFF, 0x7F], vec![0; MOST_BYTES + 1]] {
            let mut packed = GzEncoder::new(Vec::new(), Compression::fast());
            packed.write_all(&plain).unwrap();
            assert!(unpack(&packed.finish().unwrap()).is_err());
        }
    }
}
