//! The MPI routines that the probe wraps, and where each has its arguments.

use crate::{Epoch, Object};

/// What a routine does. Numbers are argument positions; a routine's request, status or new
/// communicator is its last argument unless said otherwise.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    Init,
    Finalize,
    Abort,
    Send,
    Recv,
    /// The position of the source. The receive tag and the communicator follow it.
    Sendrecv(u8),
    Isend,
    Irecv,
    Isendrecv(u8),
    SendInit,
    RecvInit,
    Start,
    Startall,
    /// Whether it takes the message out of matching, as `MPI_Mprobe` does.
    Probe(bool),
    Iprobe(bool),
    Wait(Many),
    Test(Many),
    GetStatus,
    Cancel,
    RequestFree,
    /// The communicator and the root.
    Collective(u8, u8),
    Icollective(u8, u8),
    /// A collective on the first argument that makes a communicator.
    Derive,
    /// The position of the new communicator.
    Idup(u8),
    /// Makes a communicator, but is not a collective on the whole of the first argument.
    Gather,
    CommFree,
    /// A collective on the communicator at this position, which makes a window or a file.
    Make(Object, u8),
    /// A collective on a window or a file, which has its own sequence of them.
    On(Object, u8),
    /// The same on a file, the first argument, with a request.
    FileRequest,
    /// Ends the split collective that is the latest on that file.
    FileEnd,
    /// A collective that frees what the first argument points to.
    Free(Object),
    /// Synchronises with some members of a window, which is the last argument but in `MPI_Win_test`.
    Window(Epoch),
    GroupFree,
    /// Counts as progress when it returns; whom it waits for is not followed.
    Opaque,
}

impl Shape {
    pub const fn is_poll(self) -> bool {
        matches!(self, Shape::Test(_) | Shape::Iprobe(_) | Shape::GetStatus | Shape::Window(Epoch::Test))
    }

    /// Whether such a routine may take only nanoseconds, so that its wrapper is worth more code.
    pub const fn is_fast(self) -> bool {
        use Shape::*;
        matches!(self, Send | Recv | Sendrecv(_) | Isend | Irecv | Wait(_) | Test(_))
    }
}

/// How many of its requests a wait or test completes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Many {
    One,
    All,
    Any,
    Some,
}

pub const NO_ROOT: u8 = u8::MAX;

pub struct Routine {
    /// Without `MPI_`.
    pub name: &'static str,
    pub shape: Shape,
}

/// Calls a macro with every routine: its name, its number of arguments and its [`Shape`].
#[macro_export]
macro_rules! with_routines {
    ($then:ident) => {
        $then! {
            Init 2 Init; Init_thread 4 Init; Finalize 0 Finalize; Abort 2 Abort;

            Send 6 Send; Ssend 6 Send; Bsend 6 Send; Rsend 6 Send; Recv 7 Recv;
            Isend 7 Isend; Issend 7 Isend; Ibsend 7 Isend; Irsend 7 Isend; Irecv 7 Irecv;
            Sendrecv 12 Sendrecv(8); Sendrecv_replace 9 Sendrecv(5);
            Isendrecv 12 Isendrecv(8); Isendrecv_replace 9 Isendrecv(5);
            Send_init 7 SendInit; Ssend_init 7 SendInit; Bsend_init 7 SendInit; Rsend_init 7 SendInit;
            Recv_init 7 RecvInit; Start 1 Start; Startall 2 Startall;
            Probe 4 Probe(false); Mprobe 5 Probe(true); Iprobe 5 Iprobe(false); Improbe 6 Iprobe(true);
            Mrecv 5 Opaque;

            Wait 2 Wait(Many::One); Waitall 3 Wait(Many::All);
            Waitany 4 Wait(Many::Any); Waitsome 5 Wait(Many::Some);
            Test 3 Test(Many::One); Testall 4 Test(Many::All);
            Testany 5 Test(Many::Any); Testsome 5 Test(Many::Some);
            Request_get_status 3 GetStatus; Cancel 1 Cancel; Request_free 1 RequestFree;

            Barrier 1 Collective(0, NO_ROOT); Ibarrier 2 Icollective(0, NO_ROOT);
            Bcast 5 Collective(4, 3); Ibcast 6 Icollective(4, 3);
            Gather 8 Collective(7, 6); Igather 9 Icollective(7, 6);
            Gatherv 9 Collective(8, 7); Igatherv 10 Icollective(8, 7);
            Scatter 8 Collective(7, 6); Iscatter 9 Icollective(7, 6);
            Scatterv 9 Collective(8, 7); Iscatterv 10 Icollective(8, 7);
            Reduce 7 Collective(6, 5); Ireduce 8 Icollective(6, 5);
            Allgather 7 Collective(6, NO_ROOT); Iallgather 8 Icollective(6, NO_ROOT);
            Allgatherv 8 Collective(7, NO_ROOT); Iallgatherv 9 Icollective(7, NO_ROOT);
            Alltoall 7 Collective(6, NO_ROOT); Ialltoall 8 Icollective(6, NO_ROOT);
            Alltoallv 9 Collective(8, NO_ROOT); Ialltoallv 10 Icollective(8, NO_ROOT);
            Alltoallw 9 Collective(8, NO_ROOT); Ialltoallw 10 Icollective(8, NO_ROOT);
            Allreduce 6 Collective(5, NO_ROOT); Iallreduce 7 Icollective(5, NO_ROOT);
            Reduce_scatter 6 Collective(5, NO_ROOT); Ireduce_scatter 7 Icollective(5, NO_ROOT);
            Reduce_scatter_block 6 Collective(5, NO_ROOT); Ireduce_scatter_block 7 Icollective(5, NO_ROOT);
            Scan 6 Collective(5, NO_ROOT); Iscan 7 Icollective(5, NO_ROOT);
            Exscan 6 Collective(5, NO_ROOT); Iexscan 7 Icollective(5, NO_ROOT);
            Neighbor_allgather 7 Collective(6, NO_ROOT); Ineighbor_allgather 8 Icollective(6, NO_ROOT);
            Neighbor_allgatherv 8 Collective(7, NO_ROOT); Ineighbor_allgatherv 9 Icollective(7, NO_ROOT);
            Neighbor_alltoall 7 Collective(6, NO_ROOT); Ineighbor_alltoall 8 Icollective(6, NO_ROOT);
            Neighbor_alltoallv 9 Collective(8, NO_ROOT); Ineighbor_alltoallv 10 Icollective(8, NO_ROOT);
            Neighbor_alltoallw 9 Collective(8, NO_ROOT); Ineighbor_alltoallw 10 Icollective(8, NO_ROOT);

            Comm_dup 2 Derive; Comm_dup_with_info 3 Derive; Comm_create 3 Derive;
            Comm_split 4 Derive; Comm_split_type 5 Derive; Intercomm_merge 3 Derive;
            Cart_create 6 Derive; Cart_sub 3 Derive; Graph_create 6 Derive;
            Dist_graph_create 9 Derive; Dist_graph_create_adjacent 10 Derive;
            Comm_idup 3 Idup(1); Comm_idup_with_info 4 Idup(2);
            Comm_create_group 4 Gather; Intercomm_create 6 Gather;
            Comm_free 1 CommFree; Comm_disconnect 1 CommFree;

            Win_create 6 Make(Object::Window, 4); Win_create_dynamic 3 Make(Object::Window, 1);
            Win_allocate 6 Make(Object::Window, 3); Win_allocate_shared 6 Make(Object::Window, 3);
            Win_fence 2 On(Object::Window, 1); Win_free 1 Free(Object::Window);
            Win_post 3 Window(Epoch::Post); Win_start 3 Window(Epoch::Start);
            Win_complete 1 Window(Epoch::Complete); Win_wait 1 Window(Epoch::Wait); Win_test 2 Window(Epoch::Test);
            Win_lock 4 Window(Epoch::Lock); Win_lock_all 2 Window(Epoch::Lock);
            Win_unlock 2 Window(Epoch::Unlock); Win_unlock_all 1 Window(Epoch::Unlock);
            Win_flush 2 Window(Epoch::Flush); Win_flush_all 1 Window(Epoch::Flush);
            Win_flush_local 2 Window(Epoch::Flush); Win_flush_local_all 1 Window(Epoch::Flush);
            Group_free 1 GroupFree;

            File_open 5 Make(Object::File, 0); File_close 1 Free(Object::File);
            File_sync 1 On(Object::File, 0); File_set_view 6 On(Object::File, 0);
            File_set_size 2 On(Object::File, 0); File_preallocate 2 On(Object::File, 0);
            File_set_info 2 On(Object::File, 0); File_set_atomicity 2 On(Object::File, 0);
            File_seek_shared 3 On(Object::File, 0);
            File_read_all 5 On(Object::File, 0); File_write_all 5 On(Object::File, 0);
            File_read_at_all 6 On(Object::File, 0); File_write_at_all 6 On(Object::File, 0);
            File_read_ordered 5 On(Object::File, 0); File_write_ordered 5 On(Object::File, 0);
            File_iread_all 5 FileRequest; File_iwrite_all 5 FileRequest;
            File_iread_at_all 6 FileRequest; File_iwrite_at_all 6 FileRequest;
            File_read_all_begin 4 On(Object::File, 0); File_read_all_end 3 FileEnd;
            File_write_all_begin 4 On(Object::File, 0); File_write_all_end 3 FileEnd;
            File_read_at_all_begin 5 On(Object::File, 0); File_read_at_all_end 3 FileEnd;
            File_write_at_all_begin 5 On(Object::File, 0); File_write_at_all_end 3 FileEnd;
            File_read_ordered_begin 4 On(Object::File, 0); File_read_ordered_end 3 FileEnd;
            File_write_ordered_begin 4 On(Object::File, 0); File_write_ordered_end 3 FileEnd;
        }
    };
}

macro_rules! table {
    ($($name:ident $arguments:tt $shape:expr;)*) => {
        pub const ROUTINES: &[Routine] = {
            use Shape::*;
            &[$(Routine { name: stringify!($name), shape: $shape }),*]
        };
    };
}

with_routines!(table);

const _: () = assert!(ROUTINES.len() <= 160, "Thread::mix has a counter for each routine");
