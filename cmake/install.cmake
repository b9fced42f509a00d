# meson.build installs the same files, from the same templates.
include(GNUInstallDirs)
file(RELATIVE_PATH include_from_config ${CMAKE_INSTALL_FULL_DATADIR}/cmake/culprit ${CMAKE_INSTALL_FULL_INCLUDEDIR})
file(RELATIVE_PATH include_from_pkgconfig ${CMAKE_INSTALL_FULL_DATADIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
foreach(name culprit-config.cmake culprit-config-version.cmake culprit.pc)
  configure_file(cmake/${name}.in package/${name} @ONLY)
endforeach()

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME library)
install(DIRECTORY include/culprit TYPE INCLUDE)
install(FILES cmake/culprit-targets.cmake ${PROJECT_BINARY_DIR}/package/culprit-config.cmake
              ${PROJECT_BINARY_DIR}/package/culprit-config-version.cmake DESTINATION ${CMAKE_INSTALL_DATADIR}/cmake/culprit)
install(FILES ${PROJECT_BINARY_DIR}/package/culprit.pc DESTINATION ${CMAKE_INSTALL_DATADIR}/pkgconfig)
install(FILES LICENSE README.md TYPE DOC)
install(DIRECTORY docs TYPE DOC)

set(depends "librange-v3-dev")
if(TARGET culprit-onnx)
  # Debian has no ONNX Runtime, so it and what it needs go into a folder of the tool's own.
  file(RELATIVE_PATH runtime_from_tool ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR}/culprit)
  set_target_properties(culprit-onnx PROPERTIES INSTALL_RPATH "$ORIGIN/${runtime_from_tool}")
  install(TARGETS culprit-onnx RUNTIME_DEPENDENCIES POST_EXCLUDE_REGEXES "^/lib" "^/usr/lib"
          LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}/culprit)
  install(DIRECTORY examples/onnx/runners DESTINATION ${CMAKE_INSTALL_DATADIR}/culprit USE_SOURCE_PERMISSIONS
          FILES_MATCHING PATTERN *.py PATTERN __pycache__ EXCLUDE)
  string(APPEND depends ", libonnx1, libprotobuf32, libopencv-dnn406, libzip4")
endif()

if(TARGET culprit-gguf)
  # It tests the llama.cpp that it was built against, so it goes on using that one where it lies.
  set_target_properties(culprit-gguf PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS culprit-gguf)
endif()

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TGZ DEB)
  set(CPACK_PACKAGE_VENDOR "The culprit project")
  set(CPACK_PACKAGE_CONTACT "The culprit project")
  set(CPACK_PACKAGE_DESCRIPTION "A header-only C++20 library that finds the nodes of a graph on which two backends differ.")
  set(CPACK_RESOURCE_FILE_LICENSE ${PROJECT_SOURCE_DIR}/LICENSE)
  set(CPACK_SOURCE_GENERATOR TGZ)
  set(CPACK_SOURCE_IGNORE_FILES "/\\.git/" "${PROJECT_SOURCE_DIR}/build")
  set(CPACK_VERBATIM_VARIABLES ON)
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_SECTION libdevel)
  set(CPACK_DEBIAN_PACKAGE_DEPENDS "${depends}")
  set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "nlohmann-json3-dev, libxxhash-dev, libcli11-dev")
  include(CPack)
endif()
