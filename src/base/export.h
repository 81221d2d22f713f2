#pragma once

#include "sardonyx/export.h"

// Marks what the Python module needs of the library beyond its public API. It may change in any release.
#ifdef SARDONYX_HIDE_INTERNALS
#define SARDONYX_INTERNAL_API
#else
#define SARDONYX_INTERNAL_API SARDONYX_API
#endif
