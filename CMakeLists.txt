cmake_minimum_required(VERSION 3.18)
project(hpcprof LANGUAGES C CXX)

option(HPCPROF_WERROR "Treat warnings as errors" OFF)
option(HPCPROF_TESTS "Build the C++ tests" OFF)
option(HPCPROF_COLLECTOR "Build the Python extension, which needs the target's Python headers" ON)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
add_compile_options(-Wall -Wextra $<$<BOOL:${HPCPROF_WERROR}>:-Werror>)

find_package(Threads REQUIRED)
if(HPCPROF_COLLECTOR)
  find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
else()
  find_package(Python REQUIRED COMPONENTS Interpreter)
endif()

# The record layout, the options and the MPI functions are declared once, in Python.
set(generated records options variables mpi_functions)
list(TRANSFORM generated REPLACE "(.+)" "${CMAKE_BINARY_DIR}/generated/\\1.hpp")
add_custom_command(
  OUTPUT ${generated}
  COMMAND "${Python_EXECUTABLE}" -B "${CMAKE_SOURCE_DIR}/src_cpp/generate.py" "${CMAKE_BINARY_DIR}/generated"
  DEPENDS src_cpp/generate.py src_cpp/probes/mpi/functions.py hpcprof/store/schema.py hpcprof/record/options.py
          hpcprof/record/variables.py
  VERBATIM)
add_custom_target(generate DEPENDS ${generated})
include_directories(src_cpp hpcprof/include "${CMAKE_BINARY_DIR}")

function(sources_in variable)
  list(TRANSFORM ARGN REPLACE "(.+)" "src_cpp/\\1/*.cpp")
  file(GLOB found CONFIGURE_DEPENDS ${ARGN})
  set(${variable} ${found} PARENT_SCOPE)
endfunction()

# What runs in the job's own environment is linked as C, so that it cannot come to depend on any libstdc++.
function(without_cxx_runtime target)
  add_dependencies(${target} generate)
  set_target_properties(${target} PROPERTIES LINKER_LANGUAGE C)
  target_compile_options(${target} PRIVATE -fno-exceptions -fno-rtti -fno-threadsafe-statics -fasynchronous-unwind-tables
                                           -U_GLIBCXX_ASSERTIONS)
  target_link_options(${target} PRIVATE -static-libgcc LINKER:--as-needed LINKER:-z,defs LINKER:-z,now)
endfunction()

sources_in(probe_sources runtime probes/*)
add_library(probes MODULE ${probe_sources} src_cpp/probes/install.cpp)
without_cxx_runtime(probes)
set_target_properties(probes PROPERTIES OUTPUT_NAME hpcprof LINK_DEPENDS "${CMAKE_SOURCE_DIR}/src_cpp/probes/exports.map")
target_link_options(probes PRIVATE "LINKER:--version-script=${CMAKE_SOURCE_DIR}/src_cpp/probes/exports.map"
                                   LINKER:-z,nodelete)
# Inlining across files takes a tenth off a call. One partition, because GCC cannot follow names into assembly.
include(CheckIPOSupported)
check_ipo_supported(RESULT can_inline_across_files)
if(can_inline_across_files AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_C_COMPILER_VERSION STREQUAL CMAKE_CXX_COMPILER_VERSION)
  set_target_properties(probes PROPERTIES INTERPROCEDURAL_OPTIMIZATION ON)
  target_link_options(probes PRIVATE -flto-partition=one)
endif()
target_link_libraries(probes PRIVATE Threads::Threads ${CMAKE_DL_LIBS})

add_library(hpcprof-rocm MODULE src_cpp/probes/rocm/tool/tool.cpp)
without_cxx_runtime(hpcprof-rocm)
target_link_libraries(hpcprof-rocm PRIVATE ${CMAKE_DL_LIBS})
install(TARGETS hpcprof-rocm DESTINATION hpcprof/native)

sources_in(supervisor_sources supervisor)
add_executable(supervisor ${supervisor_sources} src_cpp/probes/container/runtimes.cpp)
without_cxx_runtime(supervisor)
set_target_properties(supervisor PROPERTIES OUTPUT_NAME hpcprof)
target_compile_definitions(supervisor PRIVATE HPCPROF_BUILD_PYTHON="${Python_EXECUTABLE}"
                           HPCPROF_PYTHON_VERSION="${Python_VERSION_MAJOR}.${Python_VERSION_MINOR}")

add_executable(signal-witness src_cpp/witness/main.cpp)
without_cxx_runtime(signal-witness)

install(TARGETS probes supervisor signal-witness DESTINATION hpcprof/native)
if(SKBUILD)
  install(TARGETS supervisor DESTINATION "${SKBUILD_SCRIPTS_DIR}")
endif()

sources_in(collector_sources collector json nesting)
list(FILTER collector_sources EXCLUDE REGEX "module.cpp$")
add_library(collector STATIC ${collector_sources})
add_dependencies(collector generate)
target_link_libraries(collector PUBLIC Threads::Threads)
if(HPCPROF_COLLECTOR)
  find_package(pybind11 CONFIG REQUIRED)
  pybind11_add_module(_collector NO_EXTRAS src_cpp/collector/module.cpp src_cpp/supervisor/environment.cpp)
  target_link_libraries(_collector PRIVATE collector)
  sources_in(loop_sources loops)
  pybind11_add_module(_loops NO_EXTRAS ${loop_sources})
  # The recorder inherits the job's LD_LIBRARY_PATH, which may lead to an older libstdc++ than this compiler's.
  include(CheckLinkerFlag)
  check_linker_flag(CXX -static-libstdc++ has_static_cxx_runtime)
  if(has_static_cxx_runtime)
    foreach(module _collector _loops)
      target_link_options(${module} PRIVATE -static-libstdc++ -static-libgcc LINKER:--exclude-libs,ALL)
    endforeach()
  endif()
  install(TARGETS _collector _loops DESTINATION hpcprof)

  add_library(mpi-alias MODULE src_cpp/mpi_alias/alias.cpp)
  without_cxx_runtime(mpi-alias)
  target_link_options(mpi-alias PRIVATE LINKER:-soname,libmpi.so.12)
  install(TARGETS mpi-alias DESTINATION hpcprof/native)

  sources_in(region_sources regions)
  Python_add_library(_regions MODULE WITH_SOABI ${region_sources})
  set_target_properties(_regions PROPERTIES LINKER_LANGUAGE C)
  target_compile_options(_regions PRIVATE -fno-exceptions -fno-rtti -fno-threadsafe-statics -U_GLIBCXX_ASSERTIONS)
  target_link_options(_regions PRIVATE LINKER:--as-needed)
  target_link_libraries(_regions PRIVATE ${CMAKE_DL_LIBS})
  install(TARGETS _regions DESTINATION hpcprof)
endif()

if(HPCPROF_TESTS)
  foreach(test ring_test containers_test collector_test)
    add_executable(${test} tests/cpp/${test}.cpp)
    target_link_libraries(${test} PRIVATE collector)
  endforeach()
  set_target_properties(collector_test PROPERTIES EXCLUDE_FROM_ALL ON)
endif()
