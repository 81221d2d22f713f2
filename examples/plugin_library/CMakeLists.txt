# An execution provider plugin. It needs ONNX Runtime's headers, of 1.23 or newer, and links to no runtime.

cmake_minimum_required(VERSION 3.22)
project(chain_provider LANGUAGES CXX)

find_path(ONNXRUNTIME_INCLUDE onnxruntime_cxx_api.h REQUIRED HINTS $ENV{CONDA_PREFIX}/include
          PATH_SUFFIXES onnxruntime onnxruntime/core/session)

add_library(chain_provider MODULE chain_provider.cc)
target_compile_features(chain_provider PRIVATE cxx_std_17)
target_include_directories(chain_provider SYSTEM PRIVATE ${ONNXRUNTIME_INCLUDE})
set_target_properties(chain_provider PROPERTIES CXX_VISIBILITY_PRESET hidden)
