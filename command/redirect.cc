// An audit module for the dynamic loader (rtld-audit(7)), which opens Sardonyx whenever a program looks for
// ONNX Runtime's library: as a dependency or through dlopen, by name, by RPATH or by full path.
//
// While a program is observed, it opens observer.so instead, and the runtime as that library's dependency.
//
// Every process under `sardonyx exec` loads it, so it uses no library: not even libc, which would be a second
// copy.

#include <fcntl.h>
#include <sys/syscall.h>

#include <cstdint>

namespace {

/// A file in $SARDONYX_LIBRARY_FOLDER. The variable is copied, since programs overwrite theirs to set a
/// title.
struct Library {
  const char* name;
  char path[4096];
};
Library libraries[3];
const Library& sardonyx = libraries[0];
Library observer;

bool is_observed = false;
/// In the first run of `sardonyx compare`, the program keeps the library that it has found: `own_runtime`.
bool keeps_runtime = false;
Library own_runtime;
bool is_attached = false;

// ONNX Runtime's Python module has the runtime built in, and would run in silence. This stands for its path,
// so that the loader's error explains itself.
#ifdef SARDONYX_WITHOUT_PYTHON
constexpr const char* kRefusal =
    "/sardonyx exec refused to load ONNX Runtime's Python module, since this is the native command, "
    "which has nothing to put in its place. Use the command of Sardonyx's Python package, or install the "
    "stand-in";
#else
constexpr const char* kRefusal =
    "/sardonyx exec refused to load ONNX Runtime's Python module, since this interpreter ignores PYTHONPATH "
    "(python -I or -E?). Install the stand-in in its environment";
#endif

/// Moves `text` past `prefix`, if it starts so.
bool skip(const char*& text, const char* prefix) {
  const char* rest = text;
  while (*prefix != '\0') {
    if (*rest++ != *prefix++) return false;
  }
  text = rest;
  return true;
}

bool is_digit(char c) { return c >= '0' && c <= '9'; }

/// Such as libonnxruntime.so.1, onnxruntime.so, or libonnxruntime-1a2b3c4d.so.1.22.0 from a repaired wheel.
bool is_onnxruntime(const char* file) {
  skip(file, "lib");
  if (!skip(file, "onnxruntime")) return false;
  if (skip(file, "-")) {
    while (is_digit(*file) || (*file >= 'a' && *file <= 'f')) ++file;
  }
  if (!skip(file, ".so")) return false;
  while (is_digit(*file) || *file == '.') ++file;
  return *file == '\0';
}

void locate(Library& library, const char* folder, const char* name) {
  library.name = name;
  unsigned length = 0;
  const char* const parts[] = {folder, *folder != '\0' ? "/" : "", name};
  for (const char* part : parts) {
    while (*part != '\0' && length + 1 < sizeof library.path) library.path[length++] = *part++;
  }
  library.path[length] = '\0';
}

[[gnu::constructor]] void read_environment(int /*count*/, char** /*arguments*/, char** environment) {
  for (; environment != nullptr && *environment != nullptr; ++environment) {
    const char* folder = *environment;
    if (const char* entry = folder; skip(entry, "SARDONYX_JOURNAL=")) is_observed = true;
    if (const char* entry = folder; skip(entry, "SARDONYX_KEEP_RUNTIME=")) keeps_runtime = true;
    if (!skip(folder, "SARDONYX_LIBRARY_FOLDER=")) continue;
    locate(libraries[0], folder, "libsardonyx.so");
    locate(libraries[1], folder, "libonnxruntime.so");
    locate(libraries[2], folder, "libonnxruntime.so.1");
    locate(observer, folder, "observer.so");
  }
}

/// The loader must file a dependency under the name that the program knows, so only a namesake may replace
/// it. For any other name, the loader goes on to ask about each path that it tries.
const char* for_bare_name(const char* name) {
  for (const Library& library : libraries) {
    const char* rest = name;
    if (skip(rest, library.name) && *rest == '\0') return library.path;
  }
  return name;
}

bool exists([[maybe_unused]] const char* path) {
#if defined(__x86_64__)
  long result = SYS_faccessat;
  asm volatile("syscall" : "+a"(result) : "D"(AT_FDCWD), "S"(path), "d"(0) : "rcx", "r11", "memory");
#elif defined(__aarch64__)
  register long result asm("x0") = AT_FDCWD;
  register const char* name asm("x1") = path;
  register long mode asm("x2") = 0;
  register long number asm("x8") = SYS_faccessat;
  asm volatile("svc 0" : "+r"(result) : "r"(name), "r"(mode), "r"(number) : "memory");
#else
  const long result = -1;
#endif
  return result == 0;
}

/// The observer attaches to the first library that the loader's search comes upon, for the whole process.
const char* for_own_runtime(const char* path) {
  if (is_attached || !exists(path)) return path;
  locate(own_runtime, "", path);
  return observer.path;
}

}  // namespace

extern "C" {

[[gnu::visibility("default")]] unsigned la_version(unsigned version) { return version; }

[[gnu::visibility("default")]] const char* la_objsearch(const char* path, std::uintptr_t* /*cookie*/,
                                                        unsigned /*stage*/) {
  if (sardonyx.name == nullptr) return path;
  const char* file = nullptr;
  for (const char* c = path; *c != '\0'; ++c) {
    if (*c == '/') file = c + 1;
  }
  if (const char* rest = path; skip(rest, "observed-runtime.so")) {
    is_attached = true;
    return keeps_runtime ? own_runtime.path : sardonyx.path;
  }
  if (file == nullptr) return is_observed ? path : for_bare_name(path);
  if (keeps_runtime) return is_onnxruntime(file) ? for_own_runtime(path) : path;
  if (is_onnxruntime(file)) return is_observed ? observer.path : sardonyx.path;
  return skip(file, "onnxruntime_pybind11_state") ? kRefusal : path;
}

}  // extern "C"
