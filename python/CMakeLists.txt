# The wheel. scikit-build-core comes here through pyproject.toml.
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
find_package(nanobind CONFIG REQUIRED)
foreach(adapter json dlpack repro)
  if(NOT TARGET culprit::${adapter})
    message(FATAL_ERROR "The Python package needs ${culprit_${adapter}_missing}; see docs/installing.md")
  endif()
endforeach()

# CULPRIT_PREBUILT names a build folder of the checkout, whose libraries then need not be compiled again.
set(compiled culprit::compiled)
file(GLOB_RECURSE tool_sources CONFIGURE_DEPENDS ../tools/onnx/*.cpp)
if(CULPRIT_PREBUILT)
  set(compiled ${CULPRIT_PREBUILT}/libculprit_compiled_repro.a ${CULPRIT_PREBUILT}/libculprit_compiled_core.a culprit::repro)
  set(tool_sources ../tools/onnx/backends/table.cpp)
  set(tool_parts ${CULPRIT_PREBUILT}/tools/libculprit-onnx-parts.a)
  add_compile_definitions(CULPRIT_COMPILED)
endif()

nanobind_add_module(_core STABLE_ABI NB_STATIC NB_SUPPRESS_WARNINGS bindings/core.cpp)
target_link_libraries(_core PRIVATE ${compiled} culprit::json culprit::dlpack)
install(TARGETS _core DESTINATION culprit)

option(CULPRIT_WITH_ONNX "Put culprit-onnx into the package" ON)
if(WIN32)
  message(WARNING "Leaving out culprit-onnx: it needs workers, which Windows does not have")
endif()
if(WIN32 OR NOT CULPRIT_WITH_ONNX)
  return()
endif()
# The tool needs only ONNX Runtime's headers here. "./dev" leaves them in its cache.
list(APPEND CMAKE_PREFIX_PATH $ENV{CULPRIT_DEPS}/onnxruntime $ENV{XDG_CACHE_HOME}/culprit/onnxruntime $ENV{HOME}/.cache/culprit/onnxruntime)
find_path(CULPRIT_PATH_onnxruntime_cxx_api_h onnxruntime_cxx_api.h HINTS ${ONNXRUNTIME_ROOT} $ENV{ONNXRUNTIME_ROOT}
          PATH_SUFFIXES include include/onnxruntime onnxruntime onnxruntime/core/session include/onnxruntime/core/session)
find_program(CULPRIT_CONDA NAMES micromamba mamba conda)
if(NOT CULPRIT_PATH_onnxruntime_cxx_api_h AND CULPRIT_CONDA)
  set(ONNXRUNTIME_ROOT ${CMAKE_CURRENT_BINARY_DIR}/onnxruntime)
  execute_process(COMMAND ${CULPRIT_CONDA} create -y -q -p ${ONNXRUNTIME_ROOT} --no-deps --override-channels -c conda-forge
                          "onnxruntime-cpp=1.24.2=*cpu*")
endif()
culprit_adapter(onnx_tool ROOT ONNXRUNTIME_ROOT HEADERS onnxruntime_cxx_api.h onnx/onnx_pb.h LIBRARIES onnx_proto protobuf
                USES culprit::npz culprit::repro)
if(NOT TARGET culprit::onnx_tool)
  message(FATAL_ERROR "culprit-onnx needs ${culprit_onnx_tool_missing}; see docs/installing.md. "
                      "To do without the tool, give pip -Ccmake.define.CULPRIT_WITH_ONNX=OFF")
endif()
# From version 22 on, its inline functions call Abseil, which only its own CMake files say.
find_package(Protobuf CONFIG QUIET)
include(../cmake/onnx-scripts.cmake)
add_executable(culprit-onnx ${tool_sources} bindings/onnxruntime_loader.cpp)
target_include_directories(culprit-onnx PRIVATE ../tools ../tools/onnx)
target_compile_definitions(culprit-onnx PRIVATE ONNX_ML ONNX_NAMESPACE=onnx CULPRIT_WITHOUT_OPENCV)
target_compile_options(culprit-onnx PRIVATE -O1)
target_link_libraries(culprit-onnx PRIVATE ${tool_parts} ${compiled} culprit::onnx_tool ${CMAKE_DL_LIBS}
                      $<TARGET_NAME_IF_EXISTS:protobuf::libprotobuf>)
set_target_properties(culprit-onnx PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 16 INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS culprit-onnx DESTINATION culprit/bin)
