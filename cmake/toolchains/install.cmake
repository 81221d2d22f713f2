# Sets SARDONYX_TOOLCHAIN to the folder of the compiler `name`, which tools/toolchains.py installs on first use.

# CMake reads a toolchain file again for each of its trials.
list(APPEND CMAKE_TRY_COMPILE_PLATFORM_VARIABLES SARDONYX_TOOLCHAIN)

function(sardonyx_install_toolchain name)
  if(SARDONYX_TOOLCHAIN)
    return()
  endif()
  get_filename_component(root ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/../.. ABSOLUTE)
  find_program(python NAMES python3 HINTS ${root}/.venv/bin REQUIRED NO_CACHE NO_CMAKE_FIND_ROOT_PATH)
  execute_process(COMMAND ${CMAKE_COMMAND} -E env PYTHONPATH=${root}/bench ${python} ${root}/tools/toolchains.py ${name}
                  OUTPUT_VARIABLE folder OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  set(SARDONYX_TOOLCHAIN ${folder} CACHE PATH "The folder of the cross-compiler")
endfunction()
