# What a build leaves out. See docs/users/reduced-builds.md.

set(SARDONYX_OPS "" CACHE FILEPATH "An operator config: build only what its operators need")
option(SARDONYX_AVX2 "Compile the kernels for AVX2 too, on x86-64" ON)
option(SARDONYX_AVX512 "Compile the kernels for AVX-512 too, on x86-64" ON)

# The variables kept_ops, kept_rules, unneeded_sources, dropped_ops_SOURCE and dropped_types_SOURCE.
# The full build sets none.
set(SARDONYX_PLAN ${PROJECT_BINARY_DIR}/generated/plan.cmake)

function(sardonyx_write_plan)
  set(plan "")
  if(SARDONYX_OPS)
    find_package(Python 3.10 REQUIRED COMPONENTS Interpreter)
    set(arguments ${SARDONYX_OPS})
    if(SARDONYX_VULKAN OR NOT DEFINED SARDONYX_VULKAN)
      list(APPEND arguments --vulkan)
    endif()
    execute_process(COMMAND ${Python_EXECUTABLE} -B ${PROJECT_SOURCE_DIR}/tools/reduction/plan.py ${arguments}
                    OUTPUT_VARIABLE plan ERROR_VARIABLE problem RESULT_VARIABLE failed)
    if(failed)
      # The blank keeps CMake from rewrapping the line.
      message(FATAL_ERROR "SARDONYX_OPS cannot be used:\n ${problem}")
    endif()
    file(GLOB_RECURSE inputs ${PROJECT_SOURCE_DIR}/src/ops/*.cc ${PROJECT_SOURCE_DIR}/src/optimize/rules/*.cc
                             ${PROJECT_SOURCE_DIR}/tools/reduction/*.py)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${SARDONYX_OPS} ${inputs})
  endif()
  file(CONFIGURE OUTPUT ${SARDONYX_PLAN} CONTENT "${plan}" @ONLY)
endfunction()

# Little of a load's or a run's time is spent in these, so even the full build compiles them for size.
string(JOIN "|" SARDONYX_COLD_SOURCES
       "^c_api/" "^cache/(blobs|folder)" "^onnx/(downgrade|encoder|file_kind|importer|inventory|node_form|ort_|revision|upgrade|writer)"
       "^optimize/rules/"
       "^providers/(cpu|devices|partition|plugin|selection)/"
       "^session/(cache/(archive|model_|stored_)|config|load|plan|tooling)")

# A reduced build compiles whatever loops over elements or steps as the full one does, and the rest for size.
set(SARDONYX_HOT_SOURCES "^(kernels/|ops/|runtime/runner|graph/cell|base/(thread_pool|workspace))")
# Among those, these do little but plan work and hand it on, or handle text.
string(JOIN "|" SARDONYX_PLANNING_SOURCES
       "^ops/conv/"
       "^ops/(elementwise/(function|number_text)|fused_activation|kept_types|views|window_attributes)[.]cc"
       "^ops/(matrix/(matmul|paired_weights|residual_plan)|movement/(rearrange|sizes)|reduction/(axes|reduce))[.]cc"
       "^kernels/(conv/(conv|chain|planar)|gemm/paired_gemm|simd/isa)[.]cc")

function(sardonyx_compile_for_size)
  set(options -Os)
  if(EMSCRIPTEN)
    set(options -Oz)
  endif()
  if(CMAKE_CXX_COMPILER_ID MATCHES "Clang")
    # Clang would refuse the precompiled header for its level of optimisation, which parsing does not depend on.
    # This drops its other checks too, but the sources at the usual level make those.
    list(APPEND options -Xclang -fno-validate-pch)
  else()
    set_property(SOURCE ${ARGN} PROPERTY SKIP_PRECOMPILE_HEADERS ON)
  endif()
  set_property(SOURCE ${ARGN} APPEND PROPERTY COMPILE_OPTIONS "$<$<NOT:$<CONFIG:Debug>>:${options}>")
endfunction()

# WebAssembly is always compiled for size, so its reduced builds share their objects with the full one.
if(SARDONYX_OPS AND NOT EMSCRIPTEN)
  set(SARDONYX_LINKS_FOR_SIZE ON)
endif()

# For code that runs only at load, of which unwind tables would be a fifth.
set(SARDONYX_SIZE_OPTIONS -Oz -flto -fno-asynchronous-unwind-tables)
set(SARDONYX_SIZE_LINK_OPTIONS -ffunction-sections -fdata-sections LINKER:-O1)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  # A frame pointer spares the tables a row for each push and pop. When GCC writes them itself, it leaves out the
  # functions that cannot throw, provided that the link too is told of exceptions.
  list(APPEND SARDONYX_SIZE_OPTIONS -fno-omit-frame-pointer -fno-dwarf2-cfi-asm -flto-partition=one)
  list(APPEND SARDONYX_SIZE_LINK_OPTIONS -fexceptions)
  # The assembler shortens the rows only of tables that are marked as DWARF 2.
  list(APPEND SARDONYX_SIZE_LINK_OPTIONS "$<$<CONFIG:Release,MinSizeRel>:-gdwarf-2;-g0>")
endif()

# Takes the unneeded files out of the list named `sources_variable`, and sets how the others are compiled.
function(sardonyx_reduce sources_variable)
  sardonyx_write_plan()
  include(${SARDONYX_PLAN})
  set(kept "")
  foreach(source IN LISTS ${sources_variable})
    file(RELATIVE_PATH name ${PROJECT_SOURCE_DIR}/src ${source})
    if(name IN_LIST unneeded_sources)
      continue()
    endif()
    list(APPEND kept ${source})
    set(definitions "")
    foreach(set IN ITEMS AVX2 AVX512)
      if(NOT SARDONYX_${set} AND name MATCHES "^kernels/")
        list(APPEND definitions SARDONYX_WITHOUT_${set})
      endif()
    endforeach()
    if(dropped_ops_${name})
      list(JOIN dropped_ops_${name} "," ops)
      list(APPEND definitions SARDONYX_DROPPED_OPS="${ops}")
    endif()
    if(dropped_types_${name})
      list(JOIN dropped_types_${name} "," types)
      list(APPEND definitions SARDONYX_DROPPED_TYPES=${types})
    endif()
    if(SARDONYX_OPS AND name MATCHES "^c_api/")
      list(APPEND definitions SARDONYX_WITHOUT_SIGNATURES) # Only the tests read them.
    endif()
    set_property(SOURCE ${source} APPEND PROPERTY COMPILE_DEFINITIONS ${definitions})
    if(SARDONYX_LINKS_FOR_SIZE AND (NOT name MATCHES ${SARDONYX_HOT_SOURCES} OR name MATCHES ${SARDONYX_PLANNING_SOURCES}))
      set_property(SOURCE ${source} APPEND PROPERTY COMPILE_OPTIONS ${SARDONYX_SIZE_OPTIONS})
      set_property(SOURCE ${source} PROPERTY SKIP_PRECOMPILE_HEADERS ON)
    elseif(name MATCHES ${SARDONYX_COLD_SOURCES} OR (EMSCRIPTEN AND NOT name MATCHES ${SARDONYX_HOT_SOURCES}))
      sardonyx_compile_for_size(${source})
    endif()
  endforeach()
  set(${sources_variable} ${kept} PARENT_SCOPE)
endfunction()

# No message has a number of these kinds, or separators between its digits.
function(sardonyx_shrink_formatting)
  set_property(SOURCE ${PROJECT_SOURCE_DIR}/src/base/format.cc APPEND PROPERTY COMPILE_DEFINITIONS
               FMT_USE_LONG_DOUBLE=0 FMT_USE_FLOAT128=0 FMT_STATIC_THOUSANDS_SEPARATOR=44 FMT_REDUCE_INT_INSTANTIATIONS=1)
endfunction()

function(sardonyx_link_for_size target)
  target_link_options(${target} PRIVATE ${SARDONYX_SIZE_OPTIONS} ${SARDONYX_SIZE_LINK_OPTIONS})
  include(CheckLinkerFlag)
  check_linker_flag(CXX "LINKER:--fatal-warnings,-z,pack-relative-relocs" SARDONYX_PACKS_RELOCATIONS)
  if(SARDONYX_PACKS_RELOCATIONS)
    target_link_options(${target} PRIVATE LINKER:-z,pack-relative-relocs)
  endif()
  target_compile_definitions(sardonyx_objects PRIVATE FMT_USE_INT128=0) # It sets the layout of arguments.
  sardonyx_shrink_formatting()
endfunction()

# What `make reduced` runs each model with. It has no path to a library built in, so it takes either one.
function(sardonyx_add_prover)
  add_executable(prove ${PROJECT_SOURCE_DIR}/tools/reduction/prove.cc)
  target_link_libraries(prove PRIVATE sardonyx::sardonyx)
  set_target_properties(prove PROPERTIES SKIP_BUILD_RPATH ON)
  sardonyx_warnings(prove)
endfunction()
