# Cross-compiles with Zig's Clang for the triple SARDONYX_TARGET. The C++ runtime is linked statically.

include(${CMAKE_CURRENT_LIST_DIR}/install.cmake)
sardonyx_install_toolchain(zig)
list(APPEND CMAKE_TRY_COMPILE_PLATFORM_VARIABLES SARDONYX_TARGET)

string(REGEX MATCH "^[^-]+" CMAKE_SYSTEM_PROCESSOR "${SARDONYX_TARGET}")
if(SARDONYX_TARGET MATCHES "-windows")
  set(CMAKE_SYSTEM_NAME Windows)
elseif(SARDONYX_TARGET MATCHES "-macos")
  set(CMAKE_SYSTEM_NAME Darwin)
elseif(SARDONYX_TARGET MATCHES "-linux")
  set(CMAKE_SYSTEM_NAME Linux)
else()
  message(FATAL_ERROR "Set SARDONYX_TARGET to a triple for Windows, macOS or Linux, such as x86_64-windows-gnu.")
endif()

set(CMAKE_C_COMPILER ${SARDONYX_TOOLCHAIN}/clang)
set(CMAKE_CXX_COMPILER ${SARDONYX_TOOLCHAIN}/clang++)
set(CMAKE_AR ${SARDONYX_TOOLCHAIN}/ar CACHE FILEPATH "")
set(CMAKE_RANLIB ${SARDONYX_TOOLCHAIN}/ranlib CACHE FILEPATH "")
foreach(language IN ITEMS C CXX)
  # Unless told otherwise, Zig adds debug information.
  set(CMAKE_${language}_FLAGS_INIT "--target=${SARDONYX_TARGET} -g0")
endforeach()
# Zig builds its runtimes for each level of optimisation that a link asks for, which takes minutes.
set(CMAKE_TRY_COMPILE_CONFIGURATION Release)
set(CMAKE_FIND_ROOT_PATH ${SARDONYX_TOOLCHAIN})
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)

set(zig ${SARDONYX_TOOLCHAIN}/ziglang)
set(SARDONYX_RUNTIME_LICENSES zig=${zig}/LICENSE libcxx=${zig}/lib/libcxx/LICENSE.TXT
    libcxxabi=${zig}/lib/libcxxabi/LICENSE.TXT libunwind=${zig}/lib/libunwind/LICENSE.TXT)
if(SARDONYX_TARGET MATCHES "-windows")
  list(APPEND SARDONYX_RUNTIME_LICENSES mingw-w64=${zig}/lib/libc/mingw/COPYING)
endif()
# Zig's own runtime takes its mathematical functions from musl, on every system.
list(APPEND SARDONYX_RUNTIME_LICENSES musl=${zig}/lib/libc/musl/COPYRIGHT)
