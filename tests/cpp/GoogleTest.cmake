# Defines the target `googletest`: the system's library, or in a cross build its sources.

if(NOT CMAKE_CROSSCOMPILING)
  sardonyx_find(SARDONYX_GTEST_INCLUDE gtest/gtest.h DEBIAN libgtest-dev FEDORA gtest-devel CONDA gtest)
  add_library(googletest INTERFACE)
  target_include_directories(googletest SYSTEM INTERFACE ${SARDONYX_GTEST_INCLUDE})
  foreach(library IN ITEMS gtest_main gtest)
    find_library(SARDONYX_${library} ${library} HINTS ${SARDONYX_GTEST_INCLUDE}/../lib REQUIRED
                 PATH_SUFFIXES ${CMAKE_LIBRARY_ARCHITECTURE})
    target_link_libraries(googletest INTERFACE ${SARDONYX_${library}})
  endforeach()
  return()
endif()

set(search src/gtest-all.cc HINTS /usr/src ${SARDONYX_UNPACKED}/usr/src PATH_SUFFIXES googletest/googletest
           NO_CMAKE_FIND_ROOT_PATH)
find_path(SARDONYX_GTEST_SOURCES ${search})
if(NOT SARDONYX_GTEST_SOURCES)
  sardonyx_unpack_debian_package(googletest)
  find_path(SARDONYX_GTEST_SOURCES ${search} REQUIRED)
endif()
add_library(googletest STATIC ${SARDONYX_GTEST_SOURCES}/src/gtest-all.cc ${SARDONYX_GTEST_SOURCES}/src/gtest_main.cc)
target_include_directories(googletest SYSTEM PUBLIC ${SARDONYX_GTEST_SOURCES}/include PRIVATE ${SARDONYX_GTEST_SOURCES})
target_compile_options(googletest PRIVATE -O0 -w)
