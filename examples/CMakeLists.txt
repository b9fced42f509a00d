culprit_program(demo demo.cpp USES Eigen3::Eigen)
add_test(NAME demo COMMAND demo)

if(TARGET culprit_onnx)
  culprit_program(culprit-onnx onnx/main.cpp onnx/find.cpp onnx/backends.cpp onnx/precision.cpp onnx/reproducers.cpp
                  USES culprit_onnx CLI11::CLI11 nlohmann_json::nlohmann_json)
endif()

culprit_program(minimal minimal.cpp)
add_test(NAME minimal COMMAND minimal)
set_tests_properties(minimal PROPERTIES PASS_REGULAR_EXPRESSION "culprit 1: root")

add_library(device-search OBJECT EXCLUDE_FROM_ALL device/main.cpp)
target_link_libraries(device-search PRIVATE culprit_compiled)
if(CMAKE_CUDA_COMPILER)
  culprit_program(device-cuda device/gpu.cu USES device-search)
  culprit_gpu_test(device-cuda)
endif()
if(TARGET culprit_thrust_omp)
  culprit_program(device-openmp device/gpu_openmp.cpp USES device-search culprit_thrust_omp)
  add_test(NAME device-openmp COMMAND device-openmp)
endif()
