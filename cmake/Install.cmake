# Installs libsardonyx, its headers, and the files that find_package(sardonyx) reads.

include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/sardonyx)
install(TARGETS sardonyx EXPORT sardonyx COMPONENT library INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
  # A component of their own, to leave out where ONNX Runtime is installed in the same place.
  list(TRANSFORM SARDONYX_ORT_NAMES PREPEND $<TARGET_FILE_DIR:sardonyx>/ OUTPUT_VARIABLE links)
  install(FILES ${links} TYPE LIB COMPONENT onnxruntime)
endif()
install(DIRECTORY include/sardonyx TYPE INCLUDE COMPONENT library)
install(EXPORT sardonyx NAMESPACE sardonyx:: FILE sardonyx-config.cmake DESTINATION ${package_dir} COMPONENT library)
# A program written against one release keeps working with every later one.
write_basic_package_version_file(${PROJECT_BINARY_DIR}/sardonyx-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/sardonyx-config-version.cmake DESTINATION ${package_dir} COMPONENT library)
