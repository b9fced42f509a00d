culprit_program(demo demo.cpp USES Eigen3::Eigen)
add_test(NAME demo COMMAND demo)

if(TARGET culprit_onnx)
  culprit_program(culprit-onnx onnx/main.cpp onnx/find.cpp onnx/backends.cpp USES culprit_onnx CLI11::CLI11 nlohmann_json::nlohmann_json)
endif()
