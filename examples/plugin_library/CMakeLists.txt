# Two execution provider plugins. They need ONNX Runtime's headers, of 1.24 or newer, and link to no runtime.

cmake_minimum_required(VERSION 3.22)
project(chain_provider LANGUAGES CXX)

find_path(ONNXRUNTIME_INCLUDE onnxruntime_cxx_api.h REQUIRED HINTS $ENV{CONDA_PREFIX}/include
          PATH_SUFFIXES onnxruntime onnxruntime/core/session)

foreach(name chain_provider device_provider)
  add_library(${name} MODULE ${name}.cc)
  target_compile_features(${name} PRIVATE cxx_std_17)
  target_include_directories(${name} SYSTEM PRIVATE ${ONNXRUNTIME_INCLUDE})
  set_target_properties(${name} PROPERTIES CXX_VISIBILITY_PRESET hidden)
endforeach()
