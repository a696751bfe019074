! Regions, marks, channels and pauses for hpcprof, in Fortran 2003. Compile this file with the program.
!
! There is nothing to link but, before glibc 2.34, -ldl. In a program that is not profiled each call returns at once.
! Trailing blanks are no part of a name. Procedures are recursive so that threads share none of their variables.
module hpcprof
  use, intrinsic :: iso_c_binding
  implicit none
  private
  public :: hpcprof_push, hpcprof_pop, hpcprof_begin, hpcprof_end, hpcprof_mark
  public :: hpcprof_enable_channel, hpcprof_disable_channel, hpcprof_pause, hpcprof_resume

  ! Whose work a region encloses.
  integer, parameter, public :: HPCPROF_THREAD = 0, HPCPROF_PROCESS = 1, HPCPROF_TASK = 2

  type, public :: hpcprof_region
    private
    integer(c_int64_t) :: key = 0, task = 0
    integer(c_int) :: scope = 0
  end type

  ! struct hpcprof_table_v1 of hpcprof.h
  type, bind(c) :: table_v1
    integer(c_size_t) :: size
    type(c_funptr) :: push, pop, begin, end, mark, switch_channel, pause, resume
  end type

  ! Threads that race to set these write the same values.
  type(c_ptr), save :: address = c_null_ptr
  logical, save :: absent = .false.

  interface
    type(c_ptr) function dlsym(handle, name) bind(c, name="dlsym")
      import
      type(c_ptr), value :: handle
      character(kind=c_char), intent(in) :: name(*)
    end function
    type(c_ptr) function dlerror() bind(c, name="dlerror")
      import
    end function
  end interface

  abstract interface
    subroutine plain_entry() bind(c)
    end subroutine
    subroutine push_entry(name, length) bind(c)
      import
      character(kind=c_char), intent(in) :: name(*)
      integer(c_size_t), value :: length
    end subroutine
    integer(c_int64_t) function begin_entry(name, length, channel, channel_length, scope, task) bind(c)
      import
      character(kind=c_char), intent(in) :: name(*), channel(*)
      integer(c_size_t), value :: length, channel_length
      integer(c_int), value :: scope
      integer(c_int64_t), value :: task
    end function
    subroutine end_entry(key, scope, task) bind(c)
      import
      integer(c_int64_t), value :: key, task
      integer(c_int), value :: scope
    end subroutine
    subroutine mark_entry(name, length, channel, channel_length) bind(c)
      import
      character(kind=c_char), intent(in) :: name(*), channel(*)
      integer(c_size_t), value :: length, channel_length
    end subroutine
    subroutine switch_entry(channel, length, on) bind(c)
      import
      character(kind=c_char), intent(in) :: channel(*)
      integer(c_size_t), value :: length
      integer(c_int), value :: on
    end subroutine
  end interface

contains

  recursive logical function found(table)
    type(table_v1), pointer, intent(out) :: table
    type(c_ptr) :: seen
    found = .false.
    nullify (table)
    if (absent) return
    seen = address
    if (.not. c_associated(seen)) then
      seen = dlsym(c_null_ptr, "hpcprof_api_v1"//c_null_char)
      if (.not. c_associated(seen)) then
        seen = dlerror()
        absent = .true.
        return
      end if
      address = seen
    end if
    call c_f_pointer(seen, table)
    found = .true.
  end function

  ! Opens a region of this thread, in the default channel.
  recursive subroutine hpcprof_push(name)
    character(*), intent(in) :: name
    type(table_v1), pointer :: table
    procedure(push_entry), pointer :: push
    if (.not. found(table)) return
    call c_f_procpointer(table%push, push)
    call push(name, len_trim(name, c_size_t))
  end subroutine

  ! Closes the last one that this thread pushed.
  recursive subroutine hpcprof_pop()
    type(table_v1), pointer :: table
    if (found(table)) call call_plain(table%pop)
  end subroutine

  ! The scope is HPCPROF_THREAD, or HPCPROF_TASK where `task` is given: any number but 0 that no other live task has.
  recursive subroutine hpcprof_begin(region, name, scope, channel, task)
    type(hpcprof_region), intent(out) :: region
    character(*), intent(in) :: name
    integer, intent(in), optional :: scope, task
    character(*), intent(in), optional :: channel
    type(table_v1), pointer :: table
    procedure(begin_entry), pointer :: begin
    if (.not. found(table)) return
    if (present(task)) region%task = int(task, c_int64_t)
    if (present(task)) region%scope = HPCPROF_TASK
    if (present(scope)) region%scope = int(scope, c_int)
    call c_f_procpointer(table%begin, begin)
    if (present(channel)) then
      region%key = begin(name, len_trim(name, c_size_t), channel, len_trim(channel, c_size_t), region%scope, region%task)
    else
      region%key = begin(name, len_trim(name, c_size_t), " ", 0_c_size_t, region%scope, region%task)
    end if
  end subroutine

  ! Does nothing to a region that is not open.
  recursive subroutine hpcprof_end(region)
    type(hpcprof_region), intent(inout) :: region
    type(table_v1), pointer :: table
    procedure(end_entry), pointer :: finish
    if (region%key == 0) return
    if (.not. found(table)) return
    call c_f_procpointer(table%end, finish)
    call finish(region%key, region%scope, region%task)
    region%key = 0
  end subroutine

  ! Records a moment.
  recursive subroutine hpcprof_mark(name, channel)
    character(*), intent(in) :: name
    character(*), intent(in), optional :: channel
    type(table_v1), pointer :: table
    procedure(mark_entry), pointer :: mark
    if (.not. found(table)) return
    call c_f_procpointer(table%mark, mark)
    if (present(channel)) then
      call mark(name, len_trim(name, c_size_t), channel, len_trim(channel, c_size_t))
    else
      call mark(name, len_trim(name, c_size_t), " ", 0_c_size_t)
    end if
  end subroutine

  ! These four act on all threads, and do not nest.
  recursive subroutine hpcprof_enable_channel(channel)
    character(*), intent(in) :: channel
    call switch_channel(channel, 1_c_int)
  end subroutine

  recursive subroutine hpcprof_disable_channel(channel)
    character(*), intent(in) :: channel
    call switch_channel(channel, 0_c_int)
  end subroutine

  recursive subroutine hpcprof_pause()
    type(table_v1), pointer :: table
    if (found(table)) call call_plain(table%pause)
  end subroutine

  recursive subroutine hpcprof_resume()
    type(table_v1), pointer :: table
    if (found(table)) call call_plain(table%resume)
  end subroutine

  recursive subroutine switch_channel(channel, on)
    character(*), intent(in) :: channel
    integer(c_int), intent(in) :: on
    type(table_v1), pointer :: table
    procedure(switch_entry), pointer :: switch
    if (.not. found(table)) return
    call c_f_procpointer(table%switch_channel, switch)
    call switch(channel, len_trim(channel, c_size_t), on)
  end subroutine

  recursive subroutine call_plain(target)
    type(c_funptr), intent(in) :: target
    procedure(plain_entry), pointer :: plain
    call c_f_procpointer(target, plain)
    call plain()
  end subroutine

end module
