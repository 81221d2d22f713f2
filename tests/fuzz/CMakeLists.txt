if(CMAKE_CROSSCOMPILING)
  return()
endif()

# Compiled in every build with tests, so that it keeps up with the engine; linked where libFuzzer is at hand.
add_library(fuzz_target OBJECT field_tree.cc model_fuzzer.cc mutator.cc)
target_link_libraries(fuzz_target PUBLIC sardonyx_core)
sardonyx_warnings(fuzz_target)

if(CMAKE_CXX_FLAGS MATCHES "fuzzer-no-link")
  # The mutator's own branches are no coverage of the engine.
  set_source_files_properties(field_tree.cc mutator.cc PROPERTIES COMPILE_OPTIONS -fno-sanitize=all)
  add_executable(model_fuzzer)
  target_link_libraries(model_fuzzer PRIVATE fuzz_target)
  target_link_options(model_fuzzer PRIVATE -fsanitize=fuzzer)
else()
  target_compile_options(fuzz_target PRIVATE -O0)
endif()
