# llama-cpp-python turns on llama.cpp's library of tools, which it never loads and which is half of the build.
set(LLAMA_BUILD_COMMON OFF)
