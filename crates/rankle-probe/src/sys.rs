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
pub const AT_PHDR: usize = 3;
pub const AT_PHNUM: usize = 5;
pub const AT_RANDOM: usize = 25;
pub const AT_EXECFN: usize = 31;
pub const AT_MINSIGSTKSZ: usize = 51;
pub const RLIMIT_FSIZE: c_int = 1;
pub const RLIMIT_DATA: c_int = 2;
pub const RLIMIT_NOFILE: c_int = 7;
pub const RLIMIT_AS: c_int = 9;
/// Private, anonymous, for a stack, and not reserved.
pub const MAP_STACK_MEMORY: c_int = 0x24022;
/// Private, anonymous and not reserved.
pub const MAP_SPARSE: c_int = 0x4022;
/// And for reading.
pub const O_CLOEXEC: c_int = 0o2000000;
pub const RTLD_NEXT: isize = -1;
pub const EPERM: c_int = 1;
pub const EINTR: c_int = 4;
pub const EAGAIN: c_int = 11;
pub const ENOMEM: c_int = 12;
pub const EMFILE: c_int = 24;
pub const ENOSPC: c_int = 28;
pub const POLLIN: i16 = 1;
pub const CLOCK_REALTIME: c_int = 0;
pub const CLOCK_MONOTONIC: c_int = 1;
pub const CLOCK_REALTIME_COARSE: c_int = 5;
pub const SIGILL: c_int = 4;
pub const SIGTRAP: c_int = 5;
pub const SIGABRT: c_int = 6;
pub const SIGBUS: c_int = 7;
pub const SIGFPE: c_int = 8;
pub const SIGSEGV: c_int = 11;
pub const SIGTERM: c_int = 15;
pub const SIG_SETMASK: c_int = 2;
pub const SI_KERNEL: c_int = 0x80;
pub const SA_SIGINFO: c_int = 4;
pub const SA_ONSTACK: c_int = 0x0800_0000;
pub const SA_RESTART: c_int = 0x1000_0000;

#[cfg(target_arch = "x86_64")]
mod number {
    pub const GETTID: core::ffi::c_long = 186;
    pub const MEMFD_CREATE: core::ffi::c_long = 319;
    pub const RT_TGSIGQUEUEINFO: core::ffi::c_long = 297;
    pub const PROCESS_VM_READV: core::ffi::c_long = 310;
    pub const DWARF_FP: i32 = 6;
    pub const DWARF_SP: i32 = 7;
    pub const ADDRESS_BITS: u64 = u64::MAX;
    /// Where a `ucontext_t` has the stack pointer and the signal mask, in words.
    pub const CONTEXT_SP: usize = 20;
    pub const CONTEXT_MASK: usize = 37;
}

#[cfg(target_arch = "aarch64")]
mod number {
    pub const GETTID: core::ffi::c_long = 178;
    pub const MEMFD_CREATE: core::ffi::c_long = 279;
    pub const RT_TGSIGQUEUEINFO: core::ffi::c_long = 240;
    pub const PROCESS_VM_READV: core::ffi::c_long = 270;
    pub const DWARF_FP: i32 = 29;
    pub const DWARF_SP: i32 = 31;
    /// A return address may be signed in the others.
    pub const ADDRESS_BITS: u64 = (1 << 48) - 1;
    /// Where a `ucontext_t` has the stack pointer and the signal mask, in words.
    pub const CONTEXT_SP: usize = 54;
    pub const CONTEXT_MASK: usize = 5;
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

/// `struct sigaction`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Action {
    pub handler: usize,
    pub mask: [u64; 16],
    pub flags: c_int,
    pub restorer: usize,
}

impl Action {
    pub const EMPTY: Action = Action { handler: 0, mask: [0; 16], flags: 0, restorer: 0 };
}

/// `siginfo_t`.
#[repr(C)]
pub struct Info {
    signal: c_int,
    errno: c_int,
    pub code: c_int,
    /// The address of a fault, or in its low half the sender's pid.
    pub detail: usize,
    rest: [usize; 13],
}

/// `stack_t`.
#[repr(C)]
pub struct SignalStack {
    pub start: usize,
    pub flags: c_int,
    pub size: usize,
}

impl SignalStack {
    pub const NONE: SignalStack = SignalStack { start: 0, flags: 2, size: 0 };
}

/// `struct pollfd`.
#[repr(C)]
pub struct Poll {
    pub descriptor: c_int,
    pub wanted: i16,
    pub found: i16,
}

type Hook = Option<extern "C" fn()>;

#[link(name = "c")]
#[link(name = "dl")]
#[link(name = "pthread")]
unsafe extern "C" {
    pub static environ: *const *const c_char;

    #[cfg(preload)]
    pub safe fn abort() -> !;
    pub safe fn __errno_location() -> *mut c_int;
    pub safe fn geteuid() -> c_uint;
    pub safe fn getpid() -> c_int;
    pub safe fn getppid() -> c_int;
    pub safe fn raise(signal: c_int) -> c_int;
    pub safe fn on_exit(hook: extern "C" fn(c_int, usize), argument: usize) -> c_int;
    pub safe fn __register_atfork(before: Hook, parent: Hook, child: Hook, library: usize) -> c_int;
    pub safe fn pthread_sigmask(how: c_int, new: &[u64; 16], old: Option<&mut [u64; 16]>) -> c_int;

    pub safe fn poll(source: &mut Poll, one: usize, milliseconds: c_int) -> c_int;
    safe fn clock_gettime(clock: c_int, time: &mut [u64; 2]) -> c_int;
    pub safe fn getauxval(kind: usize) -> usize;
    pub safe fn getpagesize() -> c_int;
    pub safe fn socket(domain: c_int, kind: c_int, protocol: c_int) -> c_int;
    pub safe fn ftruncate(descriptor: c_int, length: i64) -> c_int;
    pub safe fn fchmod(descriptor: c_int, mode: c_uint) -> c_int;
    pub safe fn usleep(microseconds: c_uint) -> c_int;
    safe fn getrlimit(resource: c_int, limits: &mut [u64; 2]) -> c_int;
    pub safe fn waitpid(pid: c_int, status: &mut c_int, options: c_int) -> c_int;
    pub safe fn pthread_key_create(key: &mut c_uint, destructor: extern "C" fn(usize)) -> c_int;
    pub safe fn pthread_getspecific(key: c_uint) -> usize;
    pub safe fn pthread_setspecific(key: c_uint, value: usize) -> c_int;

    pub fn open(path: *const c_char, flags: c_int, ...) -> c_int;
    pub fn read(descriptor: c_int, bytes: *mut u8, count: usize) -> isize;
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
    fn mmap(
        at: usize,
        length: usize,
        protection: c_int,
        flags: c_int,
        descriptor: c_int,
        offset: i64,
    ) -> isize;
    pub safe fn munlock(at: usize, length: usize) -> c_int;
    pub safe fn pthread_self() -> usize;
    safe fn pthread_setcancelstate(state: c_int, old: &mut c_int) -> c_int;
    pub fn munmap(at: usize, length: usize) -> c_int;
    pub fn dlsym(scope: isize, name: *const c_char) -> *mut ();
    pub fn clone(
        start: extern "C" fn(usize) -> c_int,
        stack: usize,
        flags: c_int,
        argument: usize,
        ...
    ) -> c_int;
    pub fn mprotect(at: usize, length: usize, protection: c_int) -> c_int;
    pub fn execve(
        path: *const c_char,
        arguments: *const *const c_char,
        environment: *const *const c_char,
    ) -> c_int;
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

/// In nanoseconds.
pub fn now(clock: c_int) -> u64 {
    let mut time = [0; 2];
    clock_gettime(clock, &mut time);
    time[0] * 1_000_000_000 + time[1]
}

/// The soft limit; all ones for none.
pub fn limit(resource: c_int) -> u64 {
    let mut limits = [u64::MAX; 2];
    getrlimit(resource, &mut limits);
    limits[0]
}

pub fn map(length: usize, protection: c_int, flags: c_int, descriptor: c_int) -> Option<usize> {
    // SAFETY: a new mapping at an address of the kernel's choice disturbs nothing.
    Some(unsafe { mmap(0, length, protection, flags, descriptor, 0) })
        .filter(|&at| at != -1)
        .map(|at| at as usize)
}

pub fn set_errno(value: c_int) {
    // SAFETY: the C library gives every thread a valid errno.
    unsafe { *__errno_location() = value }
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
        set_errno(self.0)
    }
}

/// Keeps the thread from being cancelled until it is dropped. Sockets are cancellation points, and
/// `malloc` must not be one.
pub struct Uncancelled(c_int);

impl Uncancelled {
    pub fn new() -> Self {
        let mut old = 0;
        pthread_setcancelstate(1, &mut old);
        Uncancelled(old)
    }
}

impl Drop for Uncancelled {
    fn drop(&mut self) {
        pthread_setcancelstate(self.0, &mut 0);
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
