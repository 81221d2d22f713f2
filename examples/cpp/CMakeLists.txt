# A project of its own that uses Sardonyx: an installed one, or with -DSARDONYX_GIT_URL=URL one that it builds.

cmake_minimum_required(VERSION 3.22)
project(run_model LANGUAGES CXX)

if(SARDONYX_GIT_URL)
  include(FetchContent)
  FetchContent_Declare(sardonyx GIT_REPOSITORY ${SARDONYX_GIT_URL} GIT_TAG HEAD)
  FetchContent_MakeAvailable(sardonyx)
else()
  find_package(sardonyx REQUIRED)
endif()

add_executable(run_model run_model.cc)
target_link_libraries(run_model PRIVATE sardonyx::sardonyx)
