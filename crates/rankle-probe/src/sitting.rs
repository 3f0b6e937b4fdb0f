//! Holds a rank still for a moment before it unloads its libraries or exits, so that the agent can read its
//! fingerprint however short its life was.

use crate::{agent, sys};
use core::ffi::CStr;
use rankle_shm::{RANK_VARIABLES, SOCKET_VARIABLE, U32, U64, hello};

/// In nanoseconds.
const PATIENCE: u64 = 1_000_000_000;

/// The process that has yet to sit. A child that it forks does not.
static SITTER: U32 = U32::zero();
/// Where its `NAME=VALUE` for the agent's socket is, and that for its rank. By its end, `environ` may be damaged.
static MARKS: [U64; 2] = [const { U64::zero() }; 2];

pub fn expect() {
    let pair = |name: &CStr| Some(agent::variable(name)?.as_ptr() as u64 - name.count_bytes() as u64 - 1);
    MARKS[0].set(pair(SOCKET_VARIABLE).unwrap_or(0));
    MARKS[1].set(RANK_VARIABLES.into_iter().find_map(pair).unwrap_or(0));
    SITTER.set(sys::getpid() as u32);
}

/// Once in a process's life. The commands of a rank's script are not held, unless they have an MPI library.
pub fn sit() {
    if crate::hooks::is_sandboxed() || !SITTER.claim(sys::getpid() as u32, 0, true) {
        return;
    }
    let (_errno, _uncancelled) = (sys::KeepErrno::new(), sys::Uncancelled::new());
    if crate::death::is_rank() || !is_like_parent() {
        agent::send(&[agent::piece(&hello::SITTING)], false, PATIENCE);
    }
}

/// Whether its parent is watched too, and as the same rank.
fn is_like_parent() -> bool {
    // SAFETY: the C library never frees a variable's text.
    let pair = |mark: &U64| (mark.get() != 0).then(|| unsafe { CStr::from_ptr(mark.get() as *const _) });
    let wanted = MARKS.each_ref().map(pair);
    let mut path = *b"/proc/0000000000/environ\0";
    let parent = sys::getppid() as u32;
    let digits = parent.checked_ilog10().unwrap_or(0) as usize + 1;
    for (place, digit) in path.iter_mut().skip(6).take(digits).rev().enumerate() {
        *digit = b'0' + (parent / 10u32.pow(place as u32) % 10) as u8;
    }
    path.copy_within(16.., 6 + digits);
    // SAFETY: the path is a C string.
    let Some(file) = sys::Descriptor::new(unsafe { sys::open(path.as_ptr().cast(), sys::O_CLOEXEC) }) else {
        return false;
    };
    // For each, how much of the parent's current variable agrees with it.
    let (mut agreed, mut found) = ([Some(0); 2], wanted.map(|variable| variable.is_none()));
    let mut bytes = [0u8; 2048];
    // SAFETY: the length is the buffer's.
    while let count @ 1.. = unsafe { sys::read(file.0, bytes.as_mut_ptr(), bytes.len()) } {
        for &byte in bytes.iter().take(count as usize) {
            for ((variable, agreed), found) in wanted.iter().zip(&mut agreed).zip(&mut found) {
                let text = variable.map_or(&[][..], CStr::to_bytes_with_nul);
                *agreed = agreed.filter(|&at| text.get(at) == Some(&byte)).map(|at| at + 1);
                if byte == 0 {
                    *found |= agreed.replace(0).is_some();
                }
            }
        }
    }
    found == [true; 2]
}
