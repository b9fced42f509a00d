# culprit-onnx holds the text of the two Python scripts that it runs, so that it works wherever it is copied.
set(runner_file ${PROJECT_SOURCE_DIR}/python/culprit/_onnx_runtimes.py)
set(releases_file ${PROJECT_SOURCE_DIR}/tools/onnx/backends/releases.py)
file(READ ${runner_file} runner_script)
file(READ ${releases_file} releases_script)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${runner_file} ${releases_file})
configure_file(${PROJECT_SOURCE_DIR}/tools/onnx/backends/scripts.hpp.in generated/scripts.hpp @ONLY)
include_directories(SYSTEM ${CMAKE_CURRENT_BINARY_DIR}/generated)
