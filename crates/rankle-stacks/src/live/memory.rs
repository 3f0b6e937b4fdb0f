//! Copies of another process's memory.

use std::collections::HashMap;
use std::io;

use crate::arch;

/// No larger than a page, so that a block is readable as a whole or not at all.
const BLOCK: u64 = 4096;
/// How much of a stack is copied at once, from its inner end.
const INNER_STACK: u64 = 64 << 10;

fn read_into(task: u32, address: u64, buffer: &mut [u8]) -> io::Result<usize> {
    let local = libc::iovec { iov_base: buffer.as_mut_ptr().cast(), iov_len: buffer.len() };
    let remote = libc::iovec { iov_base: address as *mut _, iov_len: buffer.len() };
    // SAFETY: the kernel writes only to `buffer`, within its length, and checks the remote address.
    let count = unsafe { libc::process_vm_readv(task as libc::pid_t, &local, 1, &remote, 1, 0) };
    usize::try_from(count).map_err(|_| io::Error::last_os_error())
}

/// Fails if the process's memory may not be read, and waits if its memory map is locked.
pub fn probe(task: u32) -> io::Result<()> {
    match read_into(task, 0, &mut [0]) {
        Err(error) if error.raw_os_error() != Some(libc::EFAULT) => Err(error),
        _ => Ok(()),
    }
}

/// As much of a range as is readable from its start.
pub fn read_memory(task: u32, address: u64, length: u64) -> Vec<u8> {
    let mut bytes = vec![0; length as usize];
    let count = read_into(task, address, &mut bytes).unwrap_or(0);
    bytes.truncate(count);
    bytes
}

/// A thread's stack as it was at one moment. What the copy lacks is read from the process later.
pub struct Memory {
    task: u32,
    start: u64,
    stack: Vec<u8>,
    blocks: HashMap<u64, Vec<u8>>,
    /// The blocks that were read later.
    pub late: Vec<u64>,
}

impl Memory {
    /// Copies the stack from `sp` towards `top`, and the blocks in `more`.
    pub fn copy(task: u32, sp: u64, top: Option<u64>, more: &[u64]) -> Self {
        let length = top.map_or(INNER_STACK, |top| top.saturating_sub(sp).min(INNER_STACK));
        let mut start = sp.saturating_sub(arch::RED_ZONE);
        let mut stack = read_memory(task, start, length + (sp - start));
        if stack.is_empty() {
            (start, stack) = (sp, read_memory(task, sp, length));
        }
        let blocks = more.iter().map(|&block| (block, read_memory(task, block, BLOCK))).collect();
        Self { task, start, stack, blocks, late: Vec::new() }
    }

    /// Returns whether all of `buffer` was filled.
    pub fn read(&mut self, mut address: u64, mut buffer: &mut [u8]) -> bool {
        while !buffer.is_empty() {
            let copied = self.stack.get(address.wrapping_sub(self.start) as usize..);
            let source = copied.filter(|bytes| !bytes.is_empty()).unwrap_or_else(|| {
                let start = address - address % BLOCK;
                let block = self.blocks.entry(start).or_insert_with(|| {
                    self.late.push(start);
                    read_memory(self.task, start, BLOCK)
                });
                block.get((address - start) as usize..).unwrap_or_default()
            });
            let count = source.len().min(buffer.len());
            if count == 0 {
                return false;
            }
            buffer[..count].copy_from_slice(&source[..count]);
            buffer = &mut buffer[count..];
            address += count as u64;
        }
        true
    }

    pub fn word(&mut self, address: u64) -> Option<u64> {
        let mut bytes = [0; 8];
        self.read(address, &mut bytes).then(|| u64::from_ne_bytes(bytes))
    }
}
