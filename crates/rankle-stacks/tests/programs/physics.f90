! Waits in an external procedure that a module procedure calls.
module physics
contains
  subroutine step()
    call relax()
    print *, 'stepped'
  end subroutine
end module

subroutine relax()
  write (*, '(a)') 'ready'
  flush (6)
  call sleep(1000)
  print *, 'relaxed'
end subroutine

program solver
  use physics
  call step()
  print *, 'solved'
end program
