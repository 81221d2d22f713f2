# Cross-compiles for WebAssembly. See docs/users/browser.md.

include(${CMAKE_CURRENT_LIST_DIR}/install.cmake)
sardonyx_install_toolchain(emscripten)
file(GLOB platform ${SARDONYX_TOOLCHAIN}/lib/emscripten-*/cmake/Modules/Platform/Emscripten.cmake)
include(${platform})

# Each of these selects a variant of the system's libraries, so every source and every link needs them all.
set(CMAKE_CXX_FLAGS_INIT "-pthread -fwasm-exceptions -msimd128")
set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)

set(runtimes ${EMSCRIPTEN_ROOT_PATH}/system/lib)
set(SARDONYX_RUNTIME_LICENSES emscripten=${EMSCRIPTEN_ROOT_PATH}/LICENSE musl=${runtimes}/libc/musl/COPYRIGHT
    libcxx=${runtimes}/libcxx/LICENSE.TXT libcxxabi=${runtimes}/libcxxabi/LICENSE.TXT
    libunwind=${runtimes}/libunwind/LICENSE.TXT compiler-rt=${runtimes}/compiler-rt/LICENSE.TXT)
