# Flags for the project's own programs. A project that includes culprit gets none of them.
option(CULPRIT_WERROR "Treat warnings as errors" OFF)
set(CULPRIT_SANITIZE "" CACHE STRING "Sanitizers, such as address,undefined")

set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

set(culprit_flags -Wall -Wextra -Wpedantic -Wconversion -Wshadow)
if(CULPRIT_WERROR)
  list(APPEND culprit_flags -Werror)
endif()
# The documented figures are for a plain -O2 build.
if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CXX_FLAGS MATCHES "-O")
  list(APPEND culprit_flags -O2)
endif()
if(CULPRIT_SANITIZE)
  list(APPEND culprit_flags -fsanitize=${CULPRIT_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${CULPRIT_SANITIZE})
endif()
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:${culprit_flags}>")

# culprit_program(NAME SOURCE... [USES TARGET...])
function(culprit_program name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" USES)
  add_executable(${name} ${arg_UNPARSED_ARGUMENTS})
  target_link_libraries(${name} PRIVATE culprit_compiled_core ${arg_USES})
endfunction()

# A test that is skipped, with a line that says so, on a machine without a GPU.
function(culprit_gpu_test name)
  add_test(NAME ${name} COMMAND ${PROJECT_SOURCE_DIR}/tests/on-gpu $<TARGET_FILE:${name}>)
  set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77 LABELS gpu)
endfunction()
