# Selection, placement and fallback, with providers that exist only here.
sardonyx_test(providers_test sardonyx_core fake_provider.cc models.cc
              fallback_test.cc partition_test.cc selection_test.cc windows_adapters_test.cc)
if(NOT WIN32)
  # What follows from Windows' answers is tested on every system.
  target_sources(providers_test PRIVATE discovery_test.cc ${PROJECT_SOURCE_DIR}/src/base/os/windows/adapters.cc)
endif()
