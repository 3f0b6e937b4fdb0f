! Ranks 1 and 2 of a Fortran program both wait for a message before they send theirs.
! It uses mpi_f08; compile with -DUSE_MPI or -DMPIF_H for the older bindings.
module tides
#if defined(MPIF_H)
  implicit none
  include 'mpif.h'
#define REQUEST integer
#elif defined(USE_MPI)
  use mpi
  implicit none
#define REQUEST integer
#else
  use mpi_f08
  implicit none
#define REQUEST type(MPI_Request)
#endif
contains
  subroutine swap_levels(partner)
    integer, intent(in) :: partner
    double precision :: mine(4), theirs(4)
    REQUEST :: pending
    integer :: error
    mine = 1
    call MPI_Irecv(theirs, 4, MPI_DOUBLE_PRECISION, partner, 9, MPI_COMM_WORLD, pending, error)
    ! The condition also makes gfortran 12 record this line, where a bare call gets that of the subroutine.
    if (error == MPI_SUCCESS) call MPI_Wait(pending, MPI_STATUS_IGNORE, error) ! <- here
    call MPI_Send(mine, 4, MPI_DOUBLE_PRECISION, partner, 9, MPI_COMM_WORLD, error)
  end subroutine
end module

program ocean
  use tides
  implicit none
  integer :: me, error
  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, me, error)
  call MPI_Barrier(MPI_COMM_WORLD, error)
  if (me == 1 .or. me == 2) call swap_levels(3 - me)
  call MPI_Barrier(MPI_COMM_WORLD, error)
  call MPI_Finalize(error)
end program
