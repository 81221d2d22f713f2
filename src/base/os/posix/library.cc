#include "base/os/library.h"

#include <dlfcn.h>

namespace sardonyx::os {

Library Library::of_program() { return Library(RTLD_DEFAULT); }

void* Library::symbol(const char* name) const { return dlsym(handle_, name); }

}  // namespace sardonyx::os
