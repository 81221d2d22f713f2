# What `sardonyx compare` and `sardonyx exec --report` put into a program. See docs/contributors/architecture.md.

add_library(sardonyx_journal_objects OBJECT journal.cc $<IF:$<BOOL:${WIN32}>,windows,posix>/journal_files.cc)
target_link_libraries(sardonyx_journal_objects PRIVATE sardonyx_internals)
sardonyx_warnings(sardonyx_journal_objects)

if(WIN32) # Its loader gives no way into native programs, so only Python's are observed.
  target_compile_definitions(sardonyx_journal_objects PRIVATE "SARDONYX_API=__declspec(dllexport)")
  add_library(sardonyx_journal MODULE $<TARGET_OBJECTS:sardonyx_journal_objects>)
  set_target_properties(sardonyx_journal PROPERTIES PREFIX "" OUTPUT_NAME journal LINKER_LANGUAGE CXX)
  add_dependencies(sardonyx_native sardonyx_journal)
  install(TARGETS sardonyx_journal LIBRARY DESTINATION sardonyx/lib COMPONENT python)
  return()
endif()

# For Python programs.
sardonyx_package_library(sardonyx_journal journal.so $<TARGET_OBJECTS:sardonyx_journal_objects>)
set_target_properties(sardonyx_journal PROPERTIES LINKER_LANGUAGE CXX)

# Only lends its name, in whose place redirect.so opens the runtime that is to be observed.
file(CONFIGURE OUTPUT observed_runtime.cc CONTENT "")
sardonyx_package_library(sardonyx_observed_runtime observed-runtime.so
                         ${CMAKE_CURRENT_BINARY_DIR}/observed_runtime.cc)

# For native programs.
sardonyx_package_library(sardonyx_observer observer.so observer.cc sample.cc
                         ${PROJECT_SOURCE_DIR}/src/base/os/posix/process.cc
                         $<TARGET_OBJECTS:sardonyx_journal_objects>)
target_compile_definitions(sardonyx_observer PRIVATE SARDONYX_HIDE_INTERNALS)
target_link_libraries(sardonyx_observer PRIVATE sardonyx_internals sardonyx_observed_runtime)
target_link_options(sardonyx_observer PRIVATE LINKER:--no-as-needed)
set_target_properties(sardonyx_observer PROPERTIES INSTALL_RPATH $ORIGIN BUILD_WITH_INSTALL_RPATH ON)
sardonyx_stand_in_for_onnxruntime(sardonyx_observer)
sardonyx_warnings(sardonyx_observer)
