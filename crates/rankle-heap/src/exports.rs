//! The C library's allocation functions. Each guards its block, or passes its call on unchanged.

use crate::layout::{Caller, Word};
use crate::{behind, pool, sampling, sys};

/// What `malloc` promises, and compilers rely on.
const ALIGNMENT: usize = 16;

/// Exports `$name` as a few instructions that add the caller's registers to the arguments of `$body`,
/// and jump to it.
macro_rules! export {
    ($($name:ident => $body:ident,)*) => {$(
        const _: () = {
            extern "C" fn entry(a: usize, b: usize, c: usize, pc: usize, sp: usize, fp: usize) -> usize {
                // SAFETY: the arguments are those of the C function, whose contract is the caller's to keep.
                unsafe { $body([a, b, c], Caller { pc, sp, fp }) }
            }

            #[unsafe(naked)]
            #[unsafe(no_mangle)]
            extern "C" fn $name() {
                #[cfg(target_arch = "x86_64")]
                core::arch::naked_asm!(
                    ".cfi_startproc", "mov rcx, [rsp]", "lea r8, [rsp + 8]", "mov r9, rbp", "jmp {}",
                    ".cfi_endproc", sym entry
                );
                #[cfg(target_arch = "aarch64")]
                core::arch::naked_asm!(
                    ".cfi_startproc", "mov x3, x30", "mov x4, sp", "mov x5, x29", "b {}",
                    ".cfi_endproc", sym entry
                );
            }
        };
    )*};
}

export! {
    malloc => allocate,
    calloc => allocate_zeroed,
    realloc => resize,
    reallocarray => resize_array,
    memalign => allocate_aligned,
    aligned_alloc => allocate_aligned_c11,
    posix_memalign => allocate_aligned_posix,
    valloc => allocate_pages,
    malloc_usable_size => usable_size,
    free => release,
    free_sized => release,
    free_aligned_sized => release,
}

/// How many blocks that might have been guarded came back here before the pool was made.
pub static RETURNS: Word = Word::zero();

#[inline(always)]
fn count_return() {
    if !pool::is_ready() {
        RETURNS.set(RETURNS.get().wrapping_add(1));
    }
}

#[inline(always)]
unsafe fn allocate([size, ..]: [usize; 3], caller: Caller) -> usize {
    // SAFETY: any size may be asked for.
    sampling::guard(size, ALIGNMENT, caller).unwrap_or_else(|| unsafe { behind::MALLOC.call(size, 0, 0) })
}

#[inline(always)]
unsafe fn allocate_zeroed([count, size, _]: [usize; 3], caller: Caller) -> usize {
    let guarded = sampling::guard(count.saturating_mul(size), ALIGNMENT, caller);
    // SAFETY: any size may be asked for.
    guarded.unwrap_or_else(|| unsafe { behind::CALLOC.call(count, size, 0) })
}

/// An alignment that is not valid is left for the allocator behind to refuse in its own way.
fn guard_aligned(alignment: usize, size: usize, caller: Caller) -> Option<usize> {
    let possible = alignment.is_power_of_two() && (8..=sys::getpagesize() as usize).contains(&alignment);
    possible.then(|| sampling::guard(size, alignment.max(ALIGNMENT), caller))?
}

unsafe fn allocate_aligned([alignment, size, _]: [usize; 3], caller: Caller) -> usize {
    // SAFETY: any alignment and size may be asked for.
    guard_aligned(alignment, size, caller)
        .unwrap_or_else(|| unsafe { behind::MEMALIGN.call(alignment, size, 0) })
}

unsafe fn allocate_aligned_c11([alignment, size, _]: [usize; 3], caller: Caller) -> usize {
    let guarded = guard_aligned(alignment, size, caller);
    // SAFETY: any alignment and size may be asked for.
    guarded.unwrap_or_else(|| unsafe { behind::ALIGNED_ALLOC.call(alignment, size, 0) })
}

unsafe fn allocate_aligned_posix([result, alignment, size]: [usize; 3], caller: Caller) -> usize {
    let guarded = guard_aligned(alignment, size, caller);
    // SAFETY: the caller gives a place for the result.
    unsafe {
        let Some(block) = guarded else { return behind::POSIX_MEMALIGN.call(result, alignment, size) };
        *(result as *mut usize) = block;
    }
    0
}

unsafe fn allocate_pages([size, ..]: [usize; 3], caller: Caller) -> usize {
    let guarded = guard_aligned(sys::getpagesize() as usize, size, caller);
    // SAFETY: any size may be asked for.
    guarded.unwrap_or_else(|| unsafe { behind::VALLOC.call(size, 0, 0) })
}

/// A block from behind stays there, since only that allocator knows its size.
#[inline(always)]
unsafe fn resize([old, size, _]: [usize; 3], caller: Caller) -> usize {
    if !pool::holds(old) {
        count_return();
        let guarded = (old == 0).then(|| sampling::guard(size, ALIGNMENT, caller)).flatten();
        // SAFETY: the block is null or that allocator's.
        return guarded.unwrap_or_else(|| unsafe { behind::REALLOC.call(old, size, 0) });
    }
    let (kept, mut new) = (pool::size_of_block(old).unwrap_or(0).min(size), 0);
    if size > 0 {
        // SAFETY: both blocks have room for `kept` bytes, and the new one is nobody else's yet.
        unsafe {
            new = allocate([size, 0, 0], caller);
            if new == 0 {
                return 0;
            }
            core::ptr::copy_nonoverlapping(old as *const u8, new as *mut u8, kept);
        }
    }
    sampling::release(old, caller);
    new
}

unsafe fn resize_array([old, count, size]: [usize; 3], caller: Caller) -> usize {
    let Some(size) = count.checked_mul(size) else {
        sys::set_errno(sys::ENOMEM);
        return 0;
    };
    // SAFETY: the contract is the same.
    unsafe { resize([old, size, 0], caller) }
}

unsafe fn usable_size([block, ..]: [usize; 3], _: Caller) -> usize {
    if pool::holds(block) {
        return pool::size_of_block(block).unwrap_or(0);
    }
    // SAFETY: the block is null or that allocator's.
    unsafe { behind::USABLE_SIZE.call(block, 0, 0) }
}

#[inline(always)]
unsafe fn release([block, ..]: [usize; 3], caller: Caller) -> usize {
    if pool::holds(block) {
        sampling::release(block, caller);
        return 0;
    }
    count_return();
    // SAFETY: the block is null or that allocator's.
    unsafe { behind::FREE.call(block, 0, 0) }
}
