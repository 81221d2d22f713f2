// Compiled for each module, since a site may serve either under any name.

extern "C" bool sardonyx_has_relaxed_simd() {
#ifdef __wasm_relaxed_simd__
  return true;
#else
  return false;
#endif
}
