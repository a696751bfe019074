! The stand-in's Fortran module. As Caliper's does, it trims a name and calls the C interface.
module caliper_mod
  use iso_c_binding
  implicit none
  integer, parameter :: cali_id_t = c_int64_t
  interface
    subroutine c_begin_region(name) bind(C, name="cali_begin_region")
      character :: name(*)
    end
    subroutine c_end_region(name) bind(C, name="cali_end_region")
      character :: name(*)
    end
    integer(cali_id_t) function c_iteration_attribute(name) bind(C, name="cali_make_loop_iteration_attribute")
      import
      character :: name(*)
    end
    subroutine cali_begin_int(attribute, number) bind(C)
      import
      integer(cali_id_t), value :: attribute
      integer(c_int), value :: number
    end
    subroutine cali_end(attribute) bind(C)
      import
      integer(cali_id_t), value :: attribute
    end
  end interface
contains
  subroutine cali_begin_region(name)
    character(*) :: name
    call c_begin_region(trim(name)//c_null_char)
  end
  subroutine cali_end_region(name)
    character(*) :: name
    call c_end_region(trim(name)//c_null_char)
  end
  integer(cali_id_t) function cali_make_loop_iteration_attribute(name)
    character(*) :: name
    cali_make_loop_iteration_attribute = c_iteration_attribute(trim(name)//c_null_char)
  end
end
