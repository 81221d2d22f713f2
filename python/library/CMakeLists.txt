# sardonyx/lib: the engine, ONNX Runtime's names for it, and the loader's redirect.

if(WIN32)
  include(Windows.cmake)
  return()
endif()

function(sardonyx_package_library target file)
  add_library(${target} SHARED ${ARGN})
  set_target_properties(${target} PROPERTIES PREFIX "" OUTPUT_NAME ${file} SUFFIX "")
  add_dependencies(sardonyx_native ${target}) # So that one target makes the whole package.
  if(SKBUILD)
    install(TARGETS ${target} LIBRARY DESTINATION sardonyx/lib COMPONENT python)
  else()
    set_target_properties(${target} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${SARDONYX_PACKAGE_FOLDER}/lib)
  endif()
endfunction()

sardonyx_package_library(sardonyx_packaged libsardonyx.so $<TARGET_OBJECTS:sardonyx_objects>)
target_link_libraries(sardonyx_packaged PRIVATE $<TARGET_PROPERTY:sardonyx,LINK_LIBRARIES>)
target_link_options(sardonyx_packaged PRIVATE $<TARGET_PROPERTY:sardonyx,LINK_OPTIONS>)
set_target_properties(sardonyx_packaged PROPERTIES LINKER_LANGUAGE CXX LINK_DEPENDS ${SARDONYX_VERSION_SCRIPT})
if(APPLE) # The rest is for Linux's loader.
  return()
endif()

# A wheel cannot hold symbolic links.
foreach(name IN LISTS SARDONYX_ORT_NAMES)
  string(MAKE_C_IDENTIFIER sardonyx_${name} target)
  sardonyx_package_library(${target} ${name})
  sardonyx_build_namesake(${target} sardonyx_packaged $ORIGIN)
endforeach()

# Programs such as onnxruntime-genai look for the library inside the package that `import onnxruntime` would find.
set(capi _stand_in/onnxruntime/capi)
file(CONFIGURE OUTPUT in_stand_in.cc CONTENT "")
add_library(sardonyx_in_stand_in MODULE ${CMAKE_CURRENT_BINARY_DIR}/in_stand_in.cc)
add_dependencies(sardonyx_native sardonyx_in_stand_in)
target_link_libraries(sardonyx_in_stand_in PRIVATE sardonyx_packaged)
target_link_options(sardonyx_in_stand_in PRIVATE LINKER:--no-as-needed)
set_target_properties(sardonyx_in_stand_in PROPERTIES OUTPUT_NAME onnxruntime INSTALL_RPATH $ORIGIN/../../../lib
                                                      BUILD_WITH_INSTALL_RPATH ON)
if(SKBUILD)
  set_target_properties(sardonyx_in_stand_in PROPERTIES LIBRARY_OUTPUT_DIRECTORY capi) # Its name is taken here.
  install(TARGETS sardonyx_in_stand_in LIBRARY DESTINATION sardonyx/${capi} COMPONENT python)
else()
  set_target_properties(sardonyx_in_stand_in PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${SARDONYX_PACKAGE_FOLDER}/${capi})
endif()

sardonyx_package_library(sardonyx_redirect redirect.so)
sardonyx_build_redirect(sardonyx_redirect)
