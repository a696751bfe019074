! Caliper's Fortran module.
program regions
  use caliper_mod
  implicit none
  character(20) :: padded = "solve"
  integer(8) :: steps
  integer :: step

  call cali_begin_region("main")
  steps = cali_make_loop_iteration_attribute("steps")
  do step = 1, 2
    call cali_begin_int(steps, step)
    call cali_begin_region(padded)
    call cali_end_region("solve")
    call cali_end(steps)
  end do
  call cali_end_region("main")
end
