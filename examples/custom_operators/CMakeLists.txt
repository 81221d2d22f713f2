# A library of custom operators. It needs ONNX Runtime's headers, of 1.18 or newer, and links to no runtime.

cmake_minimum_required(VERSION 3.22)
project(text_operators LANGUAGES CXX)

find_path(ONNXRUNTIME_INCLUDE onnxruntime_lite_custom_op.h REQUIRED HINTS $ENV{CONDA_PREFIX}/include
          PATH_SUFFIXES onnxruntime onnxruntime/core/session)

add_library(text_operators MODULE text_operators.cc)
target_compile_features(text_operators PRIVATE cxx_std_17)
target_include_directories(text_operators SYSTEM PRIVATE ${ONNXRUNTIME_INCLUDE})
set_target_properties(text_operators PROPERTIES CXX_VISIBILITY_PRESET hidden)
