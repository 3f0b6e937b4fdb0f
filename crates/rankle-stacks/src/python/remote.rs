//! Reads another process's structures, a block at a time, so that neighbouring fields cost one call.

use std::collections::HashMap;

/// Divides a page, so that a block is readable as a whole or not at all.
const BLOCK: u64 = 512;

/// Never sees a change to what it has once read, so it serves one moment only.
pub struct Remote<'a> {
    /// As much of a range, given by address and length, as is readable.
    read: Box<dyn Fn(u64, u64) -> Vec<u8> + 'a>,
    blocks: HashMap<u64, Vec<u8>>,
}

impl<'a> Remote<'a> {
    pub fn new(read: impl Fn(u64, u64) -> Vec<u8> + 'a) -> Self {
        Self { read: Box::new(read), blocks: HashMap::new() }
    }

    pub fn bytes(&mut self, address: u64, length: u64) -> Option<Vec<u8>> {
        let into = address % BLOCK;
        if into + length > BLOCK {
            return Some((self.read)(address, length)).filter(|bytes| bytes.len() as u64 == length);
        }
        let block = self.blocks.entry(address - into).or_insert_with_key(|&start| (self.read)(start, BLOCK));
        block.get(into as usize..(into + length) as usize).map(<[u8]>::to_vec)
    }

    /// The bytes of a field. `base` may be any number at all, since it came from the process.
    pub fn field<const N: usize>(&mut self, base: u64, offset: u64) -> Option<[u8; N]> {
        self.bytes(base.checked_add(offset)?, N as u64)?.try_into().ok()
    }

    pub fn word(&mut self, base: u64, offset: u64) -> Option<u64> {
        self.field(base, offset).map(u64::from_ne_bytes)
    }

    pub fn int(&mut self, base: u64, offset: u64) -> Option<i32> {
        self.field(base, offset).map(i32::from_ne_bytes)
    }

    /// The nodes of a linked list, up to a number. `None` for one that runs in a circle.
    pub fn list(&mut self, mut node: u64, next: u64, most: usize) -> Option<Vec<u64>> {
        let mut nodes = Vec::new();
        while node != 0 && nodes.len() < most {
            if nodes.contains(&node) {
                return None;
            }
            nodes.push(node);
            node = self.word(node, next)?;
        }
        Some(nodes)
    }
}
