# Installs libsardonyx, its headers, and the files that find_package(sardonyx) and pkg-config read.

include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/sardonyx)
install(TARGETS sardonyx EXPORT sardonyx COMPONENT library INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
if(SARDONYX_ORT_NAMES)
  # A component of their own, to leave out where ONNX Runtime is installed in the same place.
  list(TRANSFORM SARDONYX_ORT_NAMES PREPEND $<TARGET_FILE_DIR:sardonyx>/ OUTPUT_VARIABLE links)
  install(FILES ${links} TYPE LIB COMPONENT onnxruntime)
elseif(WIN32)
  install(FILES ${SARDONYX_ORT_DLL} TYPE BIN COMPONENT onnxruntime)
  install(FILES ${SARDONYX_ORT_IMPORTS} TYPE LIB COMPONENT onnxruntime)
  install(FILES $<TARGET_LINKER_FILE:sardonyx> TYPE LIB RENAME sardonyx.lib COMPONENT library) # As MSVC names it.
endif()
install(DIRECTORY include/sardonyx TYPE INCLUDE COMPONENT library)
install(EXPORT sardonyx NAMESPACE sardonyx:: FILE sardonyx-config.cmake DESTINATION ${package_dir} COMPONENT library)
# A program written against one release keeps working with every later one.
write_basic_package_version_file(${PROJECT_BINARY_DIR}/sardonyx-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/sardonyx-config-version.cmake DESTINATION ${package_dir} COMPONENT library)

# Its paths start from the file's own folder, so that an archive works wherever it is unpacked.
file(RELATIVE_PATH to_headers ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/sardonyx.pc @ONLY CONTENT [[
libdir=${pcfiledir}/..
includedir=${pcfiledir}/@to_headers@

Name: Sardonyx
Description: @PROJECT_DESCRIPTION@
Version: @PROJECT_VERSION@
Cflags: -I${includedir}
Libs: -L${libdir} -lsardonyx
]])
install(FILES ${PROJECT_BINARY_DIR}/sardonyx.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig COMPONENT library)
install(DIRECTORY ${SARDONYX_LICENSES}/engine/ DESTINATION ${CMAKE_INSTALL_DATAROOTDIR}/doc/libsardonyx/licenses
        COMPONENT library)

if(PROJECT_IS_TOP_LEVEL)
  include(${CMAKE_CURRENT_LIST_DIR}/Package.cmake)
endif()
