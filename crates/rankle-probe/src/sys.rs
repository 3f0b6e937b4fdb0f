//! The parts of the C library that the probe uses. The values hold on 64-bit Linux.

use core::ffi::{c_char, c_int, c_long, c_uint, c_void};

pub const AF_UNIX: c_int = 1;
pub const SOCK_SEQPACKET: c_int = 5;
pub const SOCK_CLOEXEC: c_int = 0o2000000;
pub const SOL_SOCKET: c_int = 1;
pub const SCM_RIGHTS: c_int = 1;
pub const SO_PEERCRED: c_int = 17;
pub const SO_SNDTIMEO: c_int = 21;
pub const MSG_DONTWAIT: c_int = 0x40;
pub const MSG_NOSIGNAL: c_int = 0x4000;
pub const ECONNREFUSED: c_int = 111;
pub const PROT_READ: c_int = 1;
pub const PROT_WRITE: c_int = 2;
pub const PROT_EXEC: c_int = 4;
pub const MAP_SHARED: c_int = 1;
pub const MFD_CLOEXEC: c_long = 1;
pub const PR_SET_PTRACER: c_int = 0x59616d61;
pub const AT_EXECFN: usize = 31;
pub const RLIMIT_FSIZE: c_int = 1;

#[cfg(target_arch = "x86_64")]
mod number {
    pub const GETTID: core::ffi::c_long = 186;
    pub const MEMFD_CREATE: core::ffi::c_long = 319;
}

#[cfg(target_arch = "aarch64")]
mod number {
    pub const GETTID: core::ffi::c_long = 178;
    pub const MEMFD_CREATE: core::ffi::c_long = 279;
}

pub use number::*;

#[repr(C)]
pub struct Address {
    pub family: u16,
    pub path: [u8; 108],
}

#[repr(C)]
pub struct Message {
    pub name: usize,
    pub name_length: u32,
    pub pieces: *const [usize; 2],
    pub piece_count: usize,
    pub control: *const Rights,
    pub control_length: usize,
    pub flags: c_int,
}

/// A control message that passes one descriptor.
#[repr(C)]
pub struct Rights {
    pub length: usize,
    pub level: c_int,
    pub kind: c_int,
    pub descriptor: c_int,
    pub padding: c_int,
}

#[link(name = "c")]
#[link(name = "pthread")]
unsafe extern "C" {
    pub static environ: *const *const c_char;

    #[cfg(preload)]
    pub safe fn abort() -> !;
    pub safe fn __errno_location() -> *mut c_int;
    pub safe fn geteuid() -> c_uint;
    pub safe fn getauxval(kind: usize) -> usize;
    pub safe fn getpagesize() -> c_int;
    pub safe fn socket(domain: c_int, kind: c_int, protocol: c_int) -> c_int;
    pub safe fn ftruncate(descriptor: c_int, length: i64) -> c_int;
    pub safe fn fchmod(descriptor: c_int, mode: c_uint) -> c_int;
    pub safe fn usleep(microseconds: c_uint) -> c_int;
    pub safe fn getrlimit(resource: c_int, limits: &mut [u64; 2]) -> c_int;
    pub safe fn waitpid(pid: c_int, status: &mut c_int, options: c_int) -> c_int;
    pub safe fn pthread_key_create(key: &mut c_uint, destructor: extern "C" fn(usize)) -> c_int;
    pub safe fn pthread_getspecific(key: c_uint) -> usize;
    pub safe fn pthread_setspecific(key: c_uint, value: usize) -> c_int;

    pub fn close(descriptor: c_int) -> c_int;
    pub fn getenv(name: *const c_char) -> *const c_char;
    pub fn bind(socket: c_int, address: &Address, length: u32) -> c_int;
    pub fn connect(socket: c_int, address: &Address, length: u32) -> c_int;
    pub fn getsockopt(
        socket: c_int,
        level: c_int,
        name: c_int,
        value: *mut c_void,
        length: &mut u32,
    ) -> c_int;
    pub fn setsockopt(socket: c_int, level: c_int, name: c_int, value: *const c_void, length: u32) -> c_int;
    pub fn sendmsg(socket: c_int, message: &Message, flags: c_int) -> isize;
    pub fn mmap(
        at: usize,
        length: usize,
        protection: c_int,
        flags: c_int,
        descriptor: c_int,
        offset: i64,
    ) -> isize;
    pub fn mprotect(at: usize, length: usize, protection: c_int) -> c_int;
    pub fn prctl(option: c_int, ...) -> c_int;
    pub fn syscall(number: c_long, ...) -> c_long;
    pub fn posix_spawn(
        pid: &mut c_int,
        path: *const c_char,
        actions: usize,
        attributes: usize,
        arguments: *const *const c_char,
        environment: *const *const c_char,
    ) -> c_int;
    pub fn dl_iterate_phdr(
        visit: extern "C" fn(&crate::elf::Loaded, usize, *mut c_void) -> c_int,
        data: *mut c_void,
    ) -> c_int;
}

/// A value that is this thread's alone while it lives.
#[inline(always)]
pub fn thread_pointer() -> u64 {
    let pointer;
    // SAFETY: this only reads the register, or the word, that the ABI reserves for it.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        core::arch::asm!("mov {}, fs:0", out(reg) pointer, options(nostack, readonly, preserves_flags));
        #[cfg(target_arch = "aarch64")]
        core::arch::asm!("mrs {}, tpidr_el0", out(reg) pointer, options(nostack, nomem, preserves_flags));
    }
    pointer
}

pub fn errno() -> c_int {
    // SAFETY: the C library gives every thread a valid errno.
    unsafe { *__errno_location() }
}

/// Restores errno when dropped, so that the program never sees the probe's failures.
pub struct KeepErrno(c_int);

impl KeepErrno {
    pub fn new() -> Self {
        KeepErrno(errno())
    }
}

impl Drop for KeepErrno {
    fn drop(&mut self) {
        // SAFETY: the C library gives every thread a valid errno.
        unsafe { *__errno_location() = self.0 }
    }
}

/// An open descriptor, closed when dropped: the probe leaves none in the program.
pub struct Descriptor(pub c_int);

impl Descriptor {
    pub fn new(result: c_int) -> Option<Self> {
        (result >= 0).then(|| Descriptor(result))
    }
}

impl Drop for Descriptor {
    fn drop(&mut self) {
        // SAFETY: this value owns the descriptor.
        unsafe { close(self.0) };
    }
}
