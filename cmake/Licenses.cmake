# Collects the licences of what the binaries contain, from the packages that this build uses. Each is a file of
# SARDONYX_LICENSES/PART, where the part is `engine`, or `python` for what the Python module adds.

# The project's own toolchains build what is passed on. Under another's, the headers may come from anywhere.
string(COMPARE NOTEQUAL "${SARDONYX_TOOLCHAIN}" "" has_own_toolchain)
option(SARDONYX_REQUIRE_LICENSES "Fail if a licence cannot be found" ${has_own_toolchain})
set(SARDONYX_LICENSES ${PROJECT_BINARY_DIR}/licenses)
file(REMOVE_RECURSE ${SARDONYX_LICENSES})

# The remaining arguments are patterns for the files that make up the licence.
function(sardonyx_add_license part name)
  file(GLOB files LIST_DIRECTORIES false ${ARGN})
  if(NOT files AND SARDONYX_REQUIRE_LICENSES)
    list(JOIN ARGN "\n  " places)
    message(FATAL_ERROR "The licence of ${name} is in none of\n  ${places}\nInstall its package with its "
                        "documentation. Binaries that you do not pass on can do with -DSARDONYX_REQUIRE_LICENSES=OFF.")
  elseif(NOT files)
    message(STATUS "The licence of ${name} was not found, and will not be installed")
  endif()
  set(output ${SARDONYX_LICENSES}/${part}/${name}.txt)
  foreach(file IN LISTS files)
    file(READ ${file} text)
    if(text MATCHES "/usr/share/common-licenses/Apache-2.0") # Debian only points to it.
      file(READ ${PROJECT_SOURCE_DIR}/LICENSE apache)
      string(APPEND text "\n${apache}")
    endif()
    file(APPEND ${output} "${text}")
  endforeach()
endfunction()

# For a library whose headers are in `include`, from the package of that name for each system.
function(sardonyx_add_package_license name include)
  cmake_parse_arguments(PARSE_ARGV 2 package "" "DEBIAN;FEDORA;CONDA" "")
  cmake_path(GET include PARENT_PATH prefix)
  set(patterns ${prefix}/share/doc/${package_DEBIAN}/copyright ${prefix}/share/licenses/${package_FEDORA}/*)
  file(GLOB records ${prefix}/conda-meta/${package_CONDA}-[0-9]*.json)
  foreach(record IN LISTS records)
    file(READ ${record} record)
    string(JSON unpacked ERROR_VARIABLE ignored GET "${record}" extracted_package_dir)
    list(APPEND patterns ${unpacked}/info/licenses/*)
  endforeach()
  sardonyx_add_license(engine ${name} ${patterns})
endfunction()

# For a Python package, by the folder that it is imported from.
function(sardonyx_add_python_license name folder)
  sardonyx_add_license(python ${name} ${folder}-*.dist-info/LICENSE* ${folder}-*.dist-info/licenses/LICENSE*)
endfunction()

# For a library that states its licence only in the first comment of a header.
function(sardonyx_add_header_license part name header)
  if(NOT EXISTS ${header}) # A system's package may keep that library elsewhere.
    sardonyx_add_license(${part} ${name} ${header})
    return()
  endif()
  file(READ ${header} text)
  string(FIND "${text}" "*/" length)
  string(SUBSTRING "${text}" 0 ${length} text)
  string(REGEX REPLACE "(^/|\n )\\*+ ?" "\n" text "${text}")
  string(STRIP "${text}" text)
  file(WRITE ${SARDONYX_LICENSES}/${part}/${name}.txt "${text}\n")
endfunction()

sardonyx_add_license(engine sardonyx ${PROJECT_SOURCE_DIR}/LICENSE)
sardonyx_add_package_license(highway ${SARDONYX_HIGHWAY_INCLUDE} DEBIAN libhwy-dev FEDORA highway CONDA libhwy)
sardonyx_add_package_license(fmt ${SARDONYX_FMT_INCLUDE} DEBIAN libfmt-dev FEDORA fmt CONDA fmt)
sardonyx_add_package_license(protozero ${SARDONYX_PROTOZERO_INCLUDE}
                             DEBIAN libprotozero-dev FEDORA protozero-devel CONDA protozero)
sardonyx_add_package_license(fast-float ${SARDONYX_FAST_FLOAT_INCLUDE}
                             DEBIAN libfast-float-dev FEDORA fast_float-devel CONDA fast_float)
if(SARDONYX_MODEL_CACHE)
  sardonyx_add_package_license(xxhash ${SARDONYX_XXHASH_INCLUDE} DEBIAN libxxhash-dev FEDORA xxhash-libs CONDA xxhash)
endif()
if(SARDONYX_VULKAN)
  sardonyx_add_package_license(vulkan-headers ${SARDONYX_VULKAN_INCLUDE}
                               DEBIAN libvulkan-dev FEDORA vulkan-headers CONDA libvulkan-headers)
endif()

# A toolchain file lists the runtimes that it links statically, as NAME=FILE.
foreach(runtime IN LISTS SARDONYX_RUNTIME_LICENSES)
  string(REGEX MATCH "^([^=]+)=(.*)" runtime ${runtime})
  sardonyx_add_license(engine ${CMAKE_MATCH_1} ${CMAKE_MATCH_2})
endforeach()
