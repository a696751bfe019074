! Every call of the hpcprof module, with names in blank-padded variables.
program regions
  use hpcprof
  implicit none
  character(len=20) :: name = "inner", channel = "io"
  type(hpcprof_region) :: region

  call hpcprof_push("outer   ")
  call hpcprof_begin(region, name, channel=channel)
  call hpcprof_mark(name(1:2), channel)
  call hpcprof_end(region)
  call hpcprof_end(region)
  call hpcprof_pop()
  call hpcprof_begin(region, "shared", scope=HPCPROF_PROCESS)
  call hpcprof_end(region)
  call hpcprof_begin(region, "task", task=7)
  call hpcprof_end(region)
  call hpcprof_disable_channel(channel)
  call hpcprof_mark("switched off", "io")
  call hpcprof_enable_channel("io")
  call hpcprof_pause()
  call hpcprof_mark("paused")
  call hpcprof_resume()
  call hpcprof_mark("  ", channel)
end program
