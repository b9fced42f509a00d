include_directories(${CMAKE_CURRENT_SOURCE_DIR})

if(TARGET culprit::json)
  culprit_program(conformance conformance/conformance.cpp USES culprit::json)
endif()

if(CMAKE_CUDA_COMPILER AND CULPRIT_WITH_CUDA AND TARGET culprit::doctest)
  culprit_program(thrust-cuda-tests compare/thrust_test.cu USES culprit::doctest)
  culprit_gpu_test(thrust-cuda-tests)
  add_test(NAME gpu-registers COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/compare/check-registers ${CMAKE_CUDA_COMPILER})
  set_tests_properties(gpu-registers PROPERTIES LABELS gpu)
endif()

culprit_has(has_libraries "the tests" doctest eigen json repro)
if(NOT rapidcheck_FOUND)
  culprit_left_out("the tests" "no RapidCheck")
endif()
if(NOT (has_libraries AND rapidcheck_FOUND))
  return()
endif()

file(STRINGS core-sources.txt core_sources)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS core-sources.txt)
culprit_program(core-tests ${core_sources} USES culprit::doctest rapidcheck culprit::eigen culprit::json)
target_compile_definitions(core-tests PRIVATE CULPRIT_FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}/fixtures")
# Every file would compile the searches afresh, so they are joined into a few, at a low level.
set_target_properties(core-tests PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 7)
target_compile_options(core-tests PRIVATE -O1)
foreach(area graph tensor compare probe search pair report adapt)
  add_test(NAME ${area} COMMAND core-tests --source-file=*/tests/${area}/*)
  set_tests_properties(${area} PROPERTIES LABELS core FAIL_REGULAR_EXPRESSION "test cases: +0 ")
endforeach()
# The longest start first.
set_tests_properties(pair search PROPERTIES COST 50)

file(STRINGS process-sources.txt process_sources)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS process-sources.txt)
culprit_program(process-tests ${process_sources} USES culprit::compiled culprit::doctest rapidcheck culprit::eigen)
target_compile_definitions(process-tests PRIVATE CULPRIT_FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}/fixtures")
target_compile_options(process-tests PRIVATE -O0)
set_target_properties(process-tests PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 5)
foreach(area isolate resume store repro guard)
  add_test(NAME ${area}-processes COMMAND process-tests --source-file=*/tests/${area}/*)
  set_tests_properties(${area}-processes PROPERTIES LABELS ${area} FAIL_REGULAR_EXPRESSION "test cases: +0 ")
endforeach()

# culprit_test(NAME LABEL SOURCE... [USES TARGET...]): a program of its own, for a library that only it needs.
function(culprit_test name label)
  culprit_program(${name}-tests ${ARGN} culprit::doctest)
  target_compile_definitions(${name}-tests PRIVATE CULPRIT_FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}/fixtures")
  target_compile_options(${name}-tests PRIVATE -O0)
  add_test(NAME ${name} COMMAND ${name}-tests)
  set_tests_properties(${name} PROPERTIES LABELS ${label})
endfunction()

foreach(adapter boost dlpack ggml libtorch)
  if(TARGET example-${adapter})
    culprit_test(${adapter} ${adapter} adapt/${adapter}_test.cpp USES culprit::${adapter} culprit::compiled)
  endif()
endforeach()
if(TARGET example-libtorch)
  # Debian's DLPack is older than versioned tensors. LibTorch brings a newer header.
  file(CONFIGURE OUTPUT dlpack-1/dlpack/dlpack.h CONTENT "#include \"${CULPRIT_PATH_torch_script_h}/ATen/dlpack.h\"\n")
  culprit_test(dlpack-1 libtorch adapt/dlpack_test.cpp USES culprit::compiled)
  target_include_directories(dlpack-1-tests SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/dlpack-1)
  target_compile_definitions(dlpack-1-tests PRIVATE CULPRIT_NEEDS_DLPACK_1)
  set_target_properties(dlpack-1-tests PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
  # The Python tests build this for their own PyTorch. It is here for clang-tidy.
  add_library(toy-device OBJECT EXCLUDE_FROM_ALL python/toy/toy.cpp)
  target_link_libraries(toy-device PRIVATE culprit::libtorch)
endif()
if(TARGET example-ggml)
  # Without this, ggml passes over Mesa's software device.
  set_tests_properties(ggml PROPERTIES ENVIRONMENT GGML_VK_VISIBLE_DEVICES=0)
endif()
# Header-only, as the other programs are not.
add_executable(compatibility-tests compatibility/api_0_1.cpp)
target_link_libraries(compatibility-tests PRIVATE culprit::guard)
target_compile_options(compatibility-tests PRIVATE -O0)
add_test(NAME compatibility COMMAND compatibility-tests)

# tests/fuzz/run links these with libFuzzer. They are listed for clang-tidy.
add_library(fuzz-sources OBJECT EXCLUDE_FROM_ALL fuzz/npy.cpp fuzz/signature.cpp fuzz/bundle.cpp)
target_link_libraries(fuzz-sources PRIVATE culprit::compiled)
target_compile_definitions(fuzz-sources PRIVATE CULPRIT_FIXTURES="")

culprit_has(has_gtest "the GoogleTest assertions" gtest)
if(has_gtest)
  culprit_test(gtest report report/gtest_test.cpp USES culprit::gtest)
endif()

# For a build with CULPRIT_SANITIZE=thread.
add_executable(thread-tests EXCLUDE_FROM_ALL main.cpp guard/cache_test.cpp)
target_link_libraries(thread-tests PRIVATE culprit::compiled culprit::doctest)
target_compile_definitions(thread-tests PRIVATE CULPRIT_FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}/fixtures")
set_target_properties(thread-tests PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

culprit_program(scale-tests compare/scale_test.cpp USES culprit::doctest)
add_test(NAME scale COMMAND scale-tests)

function(misuse_test mistake message)
  add_test(NAME misuse-${mistake}
           COMMAND ${CMAKE_CXX_COMPILER} -std=c++20 -fsyntax-only -DCULPRIT_COMPILED -D${mistake} -I${PROJECT_SOURCE_DIR}/include ${CMAKE_CURRENT_SOURCE_DIR}/misuse/misuse.cpp)
  set_tests_properties(misuse-${mistake} PROPERTIES PASS_REGULAR_EXPRESSION "error: static assertion failed[^\n]*${message}"
                                                      FAIL_REGULAR_EXPRESSION "error: .*error: ")
endfunction()
misuse_test(NO_TRAITS "specialize culprit::graph_traits<G>")
misuse_test(NO_INPUTS "needs a static inputs")
misuse_test(NO_HASH "needs std::hash or a static hash")
misuse_test(NO_BACKEND "a backend must take")
misuse_test(UNWRAPPED "this function evaluates one node")
misuse_test(PER_NODE_ARGUMENTS "the function of per_node must take")
misuse_test(BOOL_RULE "must give a culprit::comparison, and not a bool")
misuse_test(BOOL_RULE_IN_OPTIONS "must give a culprit::comparison, and not a bool")
misuse_test(NOT_COMPARABLE "these values cannot be compared")
misuse_test(COMPARES_OPAQUE "these values cannot be compared")
misuse_test(OPTIONS_AS_POLICY "the options come after the policy")
misuse_test(BRACES_AS_POLICY "the options come after the policy")
misuse_test(RULE_AS_POLICY "a rule goes into the options")
misuse_test(GIVES_NUMBER "the comparison gives a number")
misuse_test(NO_CLONE "a move-only value needs tensor_traits<T>::clone")
# An error for each trait.
add_test(NAME misuse-traits
         COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/misuse/check-traits ${CMAKE_CXX_COMPILER} ${PROJECT_SOURCE_DIR}/include)

if(TARGET culprit_thrust_omp)
  culprit_program(thrust-openmp-tests compare/thrust_openmp_test.cpp USES culprit::doctest culprit_thrust_omp)
  add_test(NAME thrust-openmp COMMAND thrust-openmp-tests)
endif()

if(TARGET culprit-onnx)
  culprit_test(guard-onnx guard guard/onnx_test.cpp USES culprit::onnx culprit::compiled)
  find_program(CULPRIT_PYTHON python3 DOC "A Python with the packages of tests/requirements.txt")
  execute_process(COMMAND ${CULPRIT_PYTHON} -c "import onnx, onnxruntime, pytest" RESULT_VARIABLE no_packages ERROR_QUIET)
  if(no_packages)
    culprit_left_out("the tests of culprit-onnx" "${CULPRIT_PYTHON} lacks the packages of tests/requirements.txt")
  else()
    set(pytest ${CULPRIT_PYTHON} -B -m pytest -q -p no:cacheprovider ${CMAKE_CURRENT_SOURCE_DIR}/tools/onnx)
    add_library(custom-op MODULE tools/onnx/custom_op.cpp)
    target_link_libraries(custom-op PRIVATE culprit::onnx)
    # Two halves of about equal length, which start before the short tests.
    set(slow "dies or killed_at_random or test_verdicts")
    add_test(NAME onnx-deaths COMMAND ${pytest} -k "${slow}")
    add_test(NAME onnx COMMAND ${pytest} -k "not (${slow})")
    # It starts a cluster of one node, so it is there only where Slurm is installed: see "./dev test slurm".
    find_program(CULPRIT_SLURMCTLD slurmctld PATHS /usr/sbin)
    if(CULPRIT_SLURMCTLD)
      add_test(NAME slurm COMMAND ${CULPRIT_PYTHON} -B -m pytest -q -p no:cacheprovider ${CMAKE_CURRENT_SOURCE_DIR}/tools/onnx/on_slurm.py)
      set_tests_properties(slurm PROPERTIES LABELS slurm ENVIRONMENT CULPRIT_ONNX=$<TARGET_FILE:culprit-onnx>)
    endif()
    set_tests_properties(onnx onnx-deaths PROPERTIES LABELS onnx COST 100
                         ENVIRONMENT "CULPRIT_ONNX=$<TARGET_FILE:culprit-onnx>;CULPRIT_CUSTOM_OP=$<TARGET_FILE:custom-op>")
  endif()
endif()

if(TARGET culprit-gguf AND CULPRIT_PYTHON)
  add_library(faulty-ggml MODULE tools/gguf/faulty.cpp)
  target_link_libraries(faulty-ggml PRIVATE culprit::ggml ${CMAKE_DL_LIBS})
  add_test(NAME gguf COMMAND ${CULPRIT_PYTHON} -B -m pytest -q -p no:cacheprovider ${CMAKE_CURRENT_SOURCE_DIR}/tools/gguf)
  set_tests_properties(gguf PROPERTIES LABELS ggml
                       ENVIRONMENT "CULPRIT_GGUF=$<TARGET_FILE:culprit-gguf>;CULPRIT_FAULTY=$<TARGET_FILE:faulty-ggml>;CULPRIT_LLAMA=${CULPRIT_LIBRARY_llama};GGML_VK_VISIBLE_DEVICES=0")
endif()
