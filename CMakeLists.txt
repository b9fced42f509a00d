cmake_minimum_required(VERSION 3.25)
project(culprit VERSION 0.1.0 LANGUAGES CXX DESCRIPTION "Names the nodes that make one backend differ from another")

option(CULPRIT_BUILD_PROGRAMS "Build the tool, the examples, the benchmarks and the tests" ${PROJECT_IS_TOP_LEVEL})
option(CULPRIT_INSTALL "Add install rules" ${PROJECT_IS_TOP_LEVEL})

if(CULPRIT_BUILD_PROGRAMS)
  include(cmake/development.cmake)
endif()

find_package(range-v3 REQUIRED GLOBAL)
find_package(Threads REQUIRED GLOBAL)
set(culprit_include_dir ${CMAKE_CURRENT_SOURCE_DIR}/include)
set(culprit_compiled_dir ${CMAKE_CURRENT_SOURCE_DIR}/src)
include(cmake/culprit-targets.cmake)

if(CULPRIT_BUILD_PROGRAMS)
  # Or the compiler would keep quiet about the library's own headers.
  set_target_properties(culprit::culprit PROPERTIES SYSTEM OFF)
  include(cmake/optional.cmake)
  enable_testing()
  add_subdirectory(examples)
  add_subdirectory(bench)
  add_subdirectory(tests)
endif()
if(CULPRIT_INSTALL)
  include(cmake/install.cmake)
endif()
