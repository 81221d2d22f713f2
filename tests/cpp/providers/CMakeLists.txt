# Selection, placement and fallback, with providers that exist only here.
sardonyx_test(providers_test sardonyx_core fake_provider.cc models.cc
              discovery_test.cc fallback_test.cc partition_test.cc selection_test.cc)
# What follows from Windows' answers is tested on every system.
target_sources(providers_test PRIVATE windows_adapters_test.cc ${PROJECT_SOURCE_DIR}/src/base/os/windows/adapters.cc)
