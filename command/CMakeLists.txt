# `sardonyx exec` as a native program, and the parts of it that the Python package has too.

add_library(sardonyx_command_variables STATIC EXCLUDE_FROM_ALL variables.cc)
target_include_directories(sardonyx_command_variables PUBLIC . ${PROJECT_SOURCE_DIR}/include)
sardonyx_warnings(sardonyx_command_variables)

# Makes the shared library `target` the loader's audit module.
function(sardonyx_build_redirect target)
  target_sources(${target} PRIVATE ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/redirect.cc)
  sardonyx_warnings(${target})
  target_compile_options(${target} PRIVATE -ffreestanding -fno-exceptions -fno-stack-protector -fno-sanitize=all)
  target_link_options(${target} PRIVATE -nostdlib -fno-sanitize=all LINKER:--no-undefined)
endfunction()

# Makes the shared library `target`, which has one of ONNX Runtime's names, call the `engine` in `folder`. It must
# define the C functions itself, since a linker takes none from a library's dependencies.
function(sardonyx_build_namesake target engine folder)
  target_sources(${target} PRIVATE ${PROJECT_SOURCE_DIR}/src/c_api/exports.cc)
  sardonyx_stand_in_for_onnxruntime(${target})
  target_link_libraries(${target} PRIVATE sardonyx_internals ${engine})
  set_target_properties(${target} PROPERTIES INSTALL_RPATH ${folder} BUILD_WITH_INSTALL_RPATH ON)
endfunction()

if(NOT SARDONYX_COMMAND)
  return()
endif()

# The redirect has a folder of its own, where no program finds ONNX Runtime's names unasked.
set(folder ${CMAKE_INSTALL_LIBDIR}/sardonyx)
function(sardonyx_command_library target file)
  add_library(${target} SHARED)
  set_target_properties(${target} PROPERTIES PREFIX "" OUTPUT_NAME ${file} SUFFIX "")
  install(TARGETS ${target} LIBRARY DESTINATION ${folder} COMPONENT library)
endfunction()

sardonyx_command_library(sardonyx_command_redirect redirect.so)
sardonyx_build_redirect(sardonyx_command_redirect)
target_compile_definitions(sardonyx_command_redirect PRIVATE SARDONYX_WITHOUT_PYTHON)
# Not links: the loader would take two of them for one library, and then miss the second one's name.
foreach(name IN LISTS SARDONYX_ORT_NAMES)
  string(MAKE_C_IDENTIFIER sardonyx_command_${name} target)
  sardonyx_command_library(${target} ${name})
  sardonyx_build_namesake(${target} sardonyx $ORIGIN/..)
endforeach()
file(CREATE_LINK ../libsardonyx.so.${PROJECT_VERSION_MAJOR} ${CMAKE_CURRENT_BINARY_DIR}/libsardonyx.so SYMBOLIC)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/libsardonyx.so DESTINATION ${folder} COMPONENT library)

add_executable(sardonyx_command main.cc)
target_link_libraries(sardonyx_command PRIVATE sardonyx_command_variables sardonyx)
sardonyx_warnings(sardonyx_command)
file(RELATIVE_PATH to_libraries ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
target_compile_definitions(sardonyx_command PRIVATE SARDONYX_VERSION="${PROJECT_VERSION}"
                                                    SARDONYX_TO_REDIRECT="${to_libraries}/sardonyx")
set_target_properties(sardonyx_command PROPERTIES OUTPUT_NAME sardonyx INSTALL_RPATH $ORIGIN/${to_libraries}
                                                  BUILD_WITH_INSTALL_RPATH ON)
install(TARGETS sardonyx_command COMPONENT library)
