//! The parts of the C library that the allocator uses. The values hold on 64-bit Linux.

use core::ffi::{CStr, c_char, c_int, c_long};

pub const PROT_NONE: c_int = 0;
pub const PROT_READ: c_int = 1;
pub const PROT_READ_WRITE: c_int = 3;
pub const MAP_PRIVATE_ANONYMOUS_NORESERVE: c_int = 0x4022;
pub const MADV_DONTNEED: c_int = 4;
pub const MADV_DONTDUMP: c_int = 16;
pub const MADV_DODUMP: c_int = 17;
pub const RLIMIT_AS: c_int = 9;
pub const AT_PHDR: usize = 3;
pub const AT_PHNUM: usize = 5;
pub const ENOMEM: c_int = 12;
pub const RTLD_DEFAULT: isize = 0;
pub const RTLD_NEXT: isize = -1;
const O_RDONLY_CLOEXEC: c_int = 0o2000000;
const CLOCK_MONOTONIC: c_int = 1;
const PROCESS_VM_READV: c_long = if cfg!(target_arch = "x86_64") { 310 } else { 270 };

#[link(name = "c")]
#[link(name = "dl")]
unsafe extern "C" {
    pub safe fn abort() -> !;
    pub safe fn getauxval(kind: usize) -> usize;
    pub safe fn getpagesize() -> c_int;
    pub safe fn getpid() -> c_int;
    pub safe fn getrlimit(resource: c_int, limits: &mut [u64; 2]) -> c_int;
    safe fn __errno_location() -> *mut c_int;
    safe fn clock_gettime(clock: c_int, time: &mut [usize; 2]) -> c_int;
    safe fn dlerror() -> *const c_char;

    pub fn mmap(at: usize, length: usize, protection: c_int, flags: c_int, file: c_int, offset: i64)
    -> isize;
    pub fn mprotect(at: usize, length: usize, protection: c_int) -> c_int;
    pub fn madvise(at: usize, length: usize, advice: c_int) -> c_int;
    fn close(file: c_int) -> c_int;
    fn dlsym(handle: isize, name: *const c_char) -> usize;
    fn getenv(name: *const c_char) -> *const c_char;
    fn open(path: *const c_char, flags: c_int, ...) -> c_int;
    fn read(file: c_int, bytes: *mut u8, count: usize) -> isize;
    fn syscall(number: c_long, ...) -> c_long;
    fn write(file: c_int, bytes: *const u8, count: usize) -> isize;
}

/// In nanoseconds.
pub fn now() -> usize {
    let mut time = [0; 2];
    clock_gettime(CLOCK_MONOTONIC, &mut time);
    time[0] * 1_000_000_000 + time[1]
}

/// Zero if there is none.
pub fn symbol(handle: isize, name: &CStr) -> usize {
    // SAFETY: the name ends with a zero byte.
    let address = unsafe { dlsym(handle, name.as_ptr()) };
    if address == 0 {
        // The program would take the error for its own.
        dlerror();
    }
    address
}

pub fn variable(name: &CStr) -> Option<&'static CStr> {
    // SAFETY: getenv gives null or a string, and is called before `main` can change the environment.
    unsafe { getenv(name.as_ptr()).as_ref().map(|value| CStr::from_ptr(value)) }
}

pub fn number_in(path: &CStr) -> Option<usize> {
    let mut text = [0u8; 24];
    // SAFETY: the path is a string, the read stays within `text`, and the descriptor is ours.
    let count = unsafe {
        let file = Some(open(path.as_ptr(), O_RDONLY_CLOEXEC)).filter(|&file| file >= 0)?;
        let count = read(file, text.as_mut_ptr(), text.len());
        close(file);
        count
    };
    core::str::from_utf8(text.get(..count as usize)?).ok()?.trim_ascii().parse().ok()
}

/// Copies this process's memory until the first page that cannot be read. Returns how much.
pub fn copy_readable(from: usize, to: &mut [u8]) -> usize {
    let (local, remote) = ([to.as_mut_ptr() as usize, to.len()], [from, to.len()]);
    let (pid, one) = (c_long::from(getpid()), 1 as c_long);
    // SAFETY: the kernel writes only to `to`, within its length, and checks the other address.
    let count =
        unsafe { syscall(PROCESS_VM_READV, pid, &raw const local, one, &raw const remote, one, 0usize) };
    count.max(0) as usize
}

pub fn say(line: &str) {
    // SAFETY: the bytes are those of the string.
    unsafe { write(2, line.as_ptr(), line.len()) };
}

pub fn set_errno(value: c_int) {
    // SAFETY: the C library gives every thread a valid errno.
    unsafe { *__errno_location() = value }
}

/// Restores errno when dropped, so that the program never sees the allocator's failures.
pub struct KeepErrno(c_int);

impl KeepErrno {
    pub fn new() -> Self {
        // SAFETY: the C library gives every thread a valid errno.
        KeepErrno(unsafe { *__errno_location() })
    }
}

impl Drop for KeepErrno {
    fn drop(&mut self) {
        set_errno(self.0)
    }
}
