! Rank 2 of a Fortran program writes far beyond an array. With -fcheck=bounds that is a run-time error.
module grid
  implicit none
contains
  subroutine set_depth(depths, cell)
    double precision, intent(inout) :: depths(:)
    integer(8), intent(in) :: cell
    depths(cell) = 1 ! <- here
  end subroutine
end module

program bounds
  use grid
  use mpi
  implicit none
  double precision, allocatable :: depths(:)
  integer :: rank, error
  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  allocate(depths(10), source=0d0)
  call set_depth(depths, merge(-2_8**42, 1_8, rank == 2))
  call MPI_Barrier(MPI_COMM_WORLD, error)
  print *, sum(depths)
  call MPI_Finalize(error)
end program
