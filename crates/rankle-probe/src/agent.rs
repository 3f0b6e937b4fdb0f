//! Finds this node's agent, or starts it, and hands it the shared memory.

use crate::sys::{self, Address, Descriptor};
use core::ffi::CStr;
use core::ptr;
use rankle_shm::{
    AGENT_VARIABLE, MEMORY_NAME, Notice, RANK_VARIABLES, SOCKET_VARIABLE, Shared, Tail, U8, hello,
};

/// The socket's name. A program may have cleared or overwritten its environment when it crashes.
static NAME: [U8; 96] = [const { U8::zero() }; 96];

/// Returns whether this process is one that an agent watches.
pub fn remember_socket() -> bool {
    let Some(name) = variable(SOCKET_VARIABLE).filter(|_| !is_rankle()) else { return false };
    NAME.iter().zip(name.to_bytes()).for_each(|(slot, &byte)| slot.set(byte));
    true
}

/// Sends a notice if an agent listens, and returns the connection. It starts none.
pub fn send(notice: &Notice, tail: &Tail, patient: bool) -> Option<Descriptor> {
    let name = NAME.each_ref().map(U8::get);
    let name = name.split(|&byte| byte == 0).next().filter(|name| !name.is_empty())?;
    let (socket, _) = connect(name, patient).ok()?;
    let pieces = [
        [ptr::from_ref(notice) as usize, size_of::<Notice>()],
        [ptr::from_ref(tail) as usize, size_of::<Tail>()],
    ];
    transmit(&socket, &pieces, None).then_some(socket)
}

/// Before `main`: tells the agent of a process that may be a rank, and lets it trace this one.
pub fn announce(linked: bool) {
    // rankle's own processes get the probe too, and the agent must not wait here for itself.
    if !linked && (!has_rank_variable() || is_rankle()) {
        return;
    }
    let Some((socket, agent)) = reach() else { return };
    // Never later than this: Open MPI and UCX allow any tracer in MPI_Init, for their own use.
    // SAFETY: this option takes a pid and no pointer.
    unsafe { sys::prctl(sys::PR_SET_PTRACER, agent as usize, 0usize, 0usize, 0usize) };
    greet(&socket, if linked { hello::LINKED } else { hello::LAUNCHED }, None);
}

/// Maps new shared memory, and passes it to the agent once `prepare` has filled it in.
///
/// It has no name in any file system, so it is private, cannot be left behind, and cannot raise
/// SIGBUS as a file in a full `/dev/shm` does.
pub fn share(prepare: impl FnOnce(&Shared)) -> Option<&'static Shared> {
    let mut file_size_limit = [0; 2];
    sys::getrlimit(sys::RLIMIT_FSIZE, &mut file_size_limit);
    if file_size_limit[0] < size_of::<Shared>() as u64 {
        return None; // Growing it would raise SIGXFSZ.
    }
    let (socket, _) = reach()?;
    // SAFETY: the name is a C string.
    let created = unsafe { sys::syscall(sys::MEMFD_CREATE, MEMORY_NAME.as_ptr(), sys::MFD_CLOEXEC) };
    let memory = Descriptor::new(created as i32)?;
    sys::fchmod(memory.0, 0o600);
    if sys::ftruncate(memory.0, size_of::<Shared>() as i64) != 0 {
        return None;
    }
    let protection = sys::PROT_READ | sys::PROT_WRITE;
    // SAFETY: a new mapping at an address of the kernel's choice disturbs nothing.
    let address = unsafe { sys::mmap(0, size_of::<Shared>(), protection, sys::MAP_SHARED, memory.0, 0) };
    if address == -1 {
        return None;
    }
    // SAFETY: the mapping is never removed, and zeros are a valid `Shared`.
    let shared = unsafe { &*(address as *const Shared) };
    prepare(shared);
    greet(&socket, hello::INIT, Some(&memory));
    Some(shared)
}

pub fn variable(name: &CStr) -> Option<&'static CStr> {
    // SAFETY: getenv returns null or a C string, which is used before the program runs on.
    unsafe { sys::getenv(name.as_ptr()).as_ref().map(|text| CStr::from_ptr(text)) }
}

fn has_rank_variable() -> bool {
    // A batch script has SLURM_PROCID too, but no step.
    RANK_VARIABLES.iter().any(|&name| {
        variable(name).is_some() && (name != c"SLURM_PROCID" || variable(c"SLURM_STEP_ID").is_some())
    })
}

fn is_rankle() -> bool {
    let path = sys::getauxval(sys::AT_EXECFN) as *const core::ffi::c_char;
    // SAFETY: the kernel leaves the path of the executable on the initial stack.
    !path.is_null() && variable(AGENT_VARIABLE) == Some(unsafe { CStr::from_ptr(path) })
}

/// A connection to the agent, and its pid.
fn reach() -> Option<(Descriptor, i32)> {
    let name = variable(SOCKET_VARIABLE)?.to_bytes();
    // Waits up to three seconds for another process's attempt to start it.
    for _ in 0..600 {
        match connect(name, true) {
            Err(sys::ECONNREFUSED) => {}
            result => return result.ok(),
        }
        let turn = socket()?;
        let (address, length) = address(name, b".start");
        // SAFETY: the length is that of the address.
        if unsafe { sys::bind(turn.0, &address, length) } == 0 {
            return connect(name, true).ok().or_else(|| start().and_then(|()| connect(name, true).ok()));
        }
        sys::usleep(5000);
    }
    None
}

/// Runs `rankle agent`, which returns as soon as a detached copy of it listens.
fn start() -> Option<()> {
    let program = variable(AGENT_VARIABLE)?;
    let arguments = [program.as_ptr(), c"agent".as_ptr(), ptr::null()];
    let mut pid = 0;
    // SAFETY: both arrays are of C strings and end with null.
    let failed =
        unsafe { sys::posix_spawn(&mut pid, program.as_ptr(), 0, 0, arguments.as_ptr(), sys::environ) } != 0;
    (!failed).then(|| {
        sys::waitpid(pid, &mut 0, 0);
    })
}

fn socket() -> Option<Descriptor> {
    Descriptor::new(sys::socket(sys::AF_UNIX, sys::SOCK_SEQPACKET | sys::SOCK_CLOEXEC, 0))
}

fn address(name: &[u8], suffix: &[u8]) -> (Address, u32) {
    let mut address = Address { family: sys::AF_UNIX as u16, path: [0; 108] };
    let mut length = 3;
    for (slot, byte) in address.path.iter_mut().skip(1).zip(name.iter().chain(suffix)) {
        *slot = *byte;
        length += 1;
    }
    (address, length)
}

fn connect(name: &[u8], patient: bool) -> Result<(Descriptor, i32), i32> {
    let socket = socket().ok_or(0)?;
    let (address, length) = address(name, b"");
    // An agent that has stopped accepting may delay a process by this much, and no more.
    let patience = [0i64, if patient { 250_000 } else { 1 }];
    let mut peer = [0u32; 3];
    // SAFETY: each pointer is passed with the size of what it points to.
    unsafe {
        sys::setsockopt(socket.0, sys::SOL_SOCKET, sys::SO_SNDTIMEO, patience.as_ptr().cast(), 16);
        if sys::connect(socket.0, &address, length) != 0 {
            return Err(sys::errno());
        }
        sys::getsockopt(socket.0, sys::SOL_SOCKET, sys::SO_PEERCRED, peer.as_mut_ptr().cast(), &mut 12);
    }
    let [pid, uid, _] = peer;
    // Anyone can listen on an abstract name.
    if uid == sys::geteuid() { Ok((socket, pid as i32)) } else { Err(0) }
}

fn greet(socket: &Descriptor, greeting: u8, memory: Option<&Descriptor>) {
    let tail = &raw const crate::stderr::RING as u64;
    transmit(socket, &[[&raw const greeting as usize, 1], [&raw const tail as usize, 8]], memory);
}

/// Each piece is an address and a length.
fn transmit(socket: &Descriptor, pieces: &[[usize; 2]; 2], memory: Option<&Descriptor>) -> bool {
    let descriptor = memory.map_or(-1, |memory| memory.0);
    let rights =
        sys::Rights { length: 20, level: sys::SOL_SOCKET, kind: sys::SCM_RIGHTS, descriptor, padding: 0 };
    let (control, control_length) = match memory {
        Some(_) => (&raw const rights, size_of::<sys::Rights>()),
        None => (ptr::null(), 0),
    };
    let message = sys::Message {
        name: 0,
        name_length: 0,
        pieces: pieces.as_ptr(),
        piece_count: pieces.len(),
        control,
        control_length,
        flags: 0,
    };
    // SAFETY: everything that the message points to lives until the call returns.
    unsafe { sys::sendmsg(socket.0, &message, sys::MSG_DONTWAIT | sys::MSG_NOSIGNAL) > 0 }
}
