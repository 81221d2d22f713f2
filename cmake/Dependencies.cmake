# Finds the libraries that the build needs. Where one is not installed, a Debian or Ubuntu system unpacks its
# package into the build tree, which needs no root; any other system is told what to install.

set(SARDONYX_UNPACKED ${PROJECT_BINARY_DIR}/unpacked)
# A cross-compiler must see the libraries' headers, but not the host's others beside them. tools/other_systems.py reads these
# links in a native build too.
set(SARDONYX_LINKED_HEADERS ${PROJECT_BINARY_DIR}/linked_headers)
file(MAKE_DIRECTORY ${SARDONYX_LINKED_HEADERS})

# Downloads a Debian package and unpacks it under SARDONYX_UNPACKED. A failure shows as a missing header.
function(sardonyx_unpack_debian_package package)
  find_program(SARDONYX_APT_GET apt-get)
  find_program(SARDONYX_DPKG dpkg)
  if(NOT SARDONYX_APT_GET OR NOT SARDONYX_DPKG)
    return()
  endif()
  message(STATUS "Unpacking ${package} into the build tree")
  set(downloads ${SARDONYX_UNPACKED}/downloads)
  file(MAKE_DIRECTORY ${downloads})
  execute_process(COMMAND ${SARDONYX_APT_GET} download ${package}
                  WORKING_DIRECTORY ${downloads} RESULT_VARIABLE failed OUTPUT_QUIET ERROR_QUIET)
  if(failed)
    # The system's package lists are missing or stale, and only root may update them: keep lists of our own.
    set(state ${SARDONYX_UNPACKED}/apt)
    set(own_lists -o Dir::State::Lists=${state}/lists -o Dir::Cache=${state}/cache -o Debug::NoLocking=1)
    if(NOT EXISTS ${state})
      file(MAKE_DIRECTORY ${state}/lists/partial ${state}/cache/archives/partial)
      execute_process(COMMAND ${SARDONYX_APT_GET} ${own_lists} update OUTPUT_QUIET ERROR_QUIET)
    endif()
    execute_process(COMMAND ${SARDONYX_APT_GET} ${own_lists} download ${package}
                    WORKING_DIRECTORY ${downloads} RESULT_VARIABLE failed OUTPUT_QUIET ERROR_QUIET)
  endif()
  if(failed)
    file(REMOVE_RECURSE ${state})
    return()
  endif()
  file(GLOB archive ${downloads}/${package}_*.deb)
  execute_process(COMMAND ${SARDONYX_DPKG} -x ${archive} ${SARDONYX_UNPACKED})
endfunction()

# Sets `variable`, SARDONYX_NAME_INCLUDE, to the folder that holds `file`, and SARDONYX_NAME_HEADERS to the one that
# the compiler is to be given.
function(sardonyx_find variable file)
  cmake_parse_arguments(PARSE_ARGV 2 package "" "DEBIAN;FEDORA;CONDA;HOMEBREW" "")
  set(hints HINTS ${SARDONYX_UNPACKED}/usr/include $ENV{CONDA_PREFIX}/include
            PATHS /usr/local/include /usr/include /opt/homebrew/include)
  find_path(${variable} ${file} ${hints} CMAKE_FIND_ROOT_PATH_BOTH)
  if(NOT ${variable})
    sardonyx_unpack_debian_package(${package_DEBIAN})
    find_path(${variable} ${file} ${hints} CMAKE_FIND_ROOT_PATH_BOTH)
  endif()
  if(NOT ${variable})
    message(FATAL_ERROR "Sardonyx needs ${file}. Install it with one of\n"
                        "  apt-get install ${package_DEBIAN}\n"
                        "  dnf install ${package_FEDORA}\n"
                        "  brew install ${package_HOMEBREW}\n"
                        "  conda install -c conda-forge ${package_CONDA}\n"
                        "or set ${variable} to the folder that holds it.")
  endif()

  set(folder ${${variable}})
  string(REGEX MATCH "^[^/]+" entry ${file})
  file(CREATE_LINK ${folder}/${entry} ${SARDONYX_LINKED_HEADERS}/${entry} SYMBOLIC RESULT ignored)
  cmake_path(IS_PREFIX SARDONYX_UNPACKED ${folder} is_unpacked)
  if(CMAKE_CROSSCOMPILING AND NOT is_unpacked)
    set(folder ${SARDONYX_LINKED_HEADERS})
  endif()
  string(REGEX REPLACE "_INCLUDE$" _HEADERS for_compiler ${variable})
  set(${for_compiler} ${folder} PARENT_SCOPE)
endfunction()

# All are used as headers only, so the built library needs none of them.
sardonyx_find(SARDONYX_HIGHWAY_INCLUDE hwy/highway.h
              DEBIAN libhwy-dev FEDORA highway-devel CONDA libhwy HOMEBREW highway)
sardonyx_find(SARDONYX_FMT_INCLUDE fmt/format.h DEBIAN libfmt-dev FEDORA fmt-devel CONDA fmt HOMEBREW fmt)
sardonyx_find(SARDONYX_PROTOZERO_INCLUDE protozero/pbf_reader.hpp
              DEBIAN libprotozero-dev FEDORA protozero-devel CONDA protozero HOMEBREW protozero)
sardonyx_find(SARDONYX_FAST_FLOAT_INCLUDE fast_float/fast_float.h
              DEBIAN libfast-float-dev FEDORA fast_float-devel CONDA fast_float HOMEBREW fast_float)
if(SARDONYX_MODEL_CACHE)
  sardonyx_find(SARDONYX_XXHASH_INCLUDE xxhash.h
                DEBIAN libxxhash-dev FEDORA xxhash-devel CONDA xxhash HOMEBREW xxhash)
endif()

file(STRINGS ${SARDONYX_HIGHWAY_INCLUDE}/hwy/highway.h highway_version REGEX "^#define HWY_(MAJOR|MINOR|PATCH) ")
string(REGEX REPLACE "#define HWY_[A-Z]+ " "" highway_version "${highway_version}")
string(REPLACE ";" "." highway_version "${highway_version}")
# Newer releases state their version in another header.
if(highway_version AND highway_version VERSION_LESS 1.0.3)
  message(FATAL_ERROR "Sardonyx needs Highway 1.0.3 or newer, but ${SARDONYX_HIGHWAY_INCLUDE} has ${highway_version}. "
                      "Install conda-forge's libhwy, and set SARDONYX_HIGHWAY_INCLUDE to its include folder.")
endif()

find_package(Threads REQUIRED)
