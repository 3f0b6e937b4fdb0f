! Rank 2 of a Fortran program skips a fence, or with the argument "file", a collective write.
! It uses mpi_f08; compile with -DUSE_MPI for the older binding.
program skipped_sync
#ifdef USE_MPI
  use mpi
  implicit none
  integer :: window, file
#else
  use mpi_f08
  implicit none
  type(MPI_Win) :: window
  type(MPI_File) :: file
#endif
  integer :: me, error, cells(4)
  character(8) :: mode
  call get_command_argument(1, mode)
  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, me, error)
  cells = me
  if (mode == 'file') then
    call MPI_File_open(MPI_COMM_WORLD, 'cells.dat', MPI_MODE_CREATE + MPI_MODE_WRONLY, MPI_INFO_NULL, file, error)
    if (me /= 2) call MPI_File_write_ordered(file, cells, 4, MPI_INTEGER, MPI_STATUS_IGNORE, error)
  else
    call MPI_Win_create(cells, 16_MPI_ADDRESS_KIND, 4, MPI_INFO_NULL, MPI_COMM_WORLD, window, error)
    if (me /= 2) call MPI_Win_fence(0, window, error)
  end if
  call MPI_Barrier(MPI_COMM_WORLD, error)
  call MPI_Finalize(error)
end program
