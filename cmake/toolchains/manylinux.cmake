# GCC 12, for binaries that run on any Linux with glibc 2.28 and the C++ runtime of GCC 7, as manylinux_2_28 asks.
# tools/toolchains.py says how.

include(${CMAKE_CURRENT_LIST_DIR}/install.cmake)
sardonyx_install_toolchain(manylinux)

cmake_host_system_information(RESULT processor QUERY OS_PLATFORM)
set(triple ${processor}-conda-linux-gnu)
set(CMAKE_C_COMPILER ${SARDONYX_TOOLCHAIN}/bin/${triple}-gcc)
set(CMAKE_CXX_COMPILER ${SARDONYX_TOOLCHAIN}/bin/${triple}-g++)
# The system's name is set so that the host's headers are kept out, as in any cross build.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR ${processor})
set(CMAKE_FIND_ROOT_PATH ${SARDONYX_TOOLCHAIN}/${triple}/sysroot)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)

set(SARDONYX_RUNTIME_LICENSES gcc=${SARDONYX_TOOLCHAIN}/share/licenses/gcc/RUNTIME.LIBRARY.EXCEPTION
    glibc=${CMAKE_FIND_ROOT_PATH}/usr/share/licenses/glibc/COPYING.LIB)
set(SARDONYX_DEBIAN_DEPENDS "libc6 (>= 2.28), libstdc++6 (>= 7)")
