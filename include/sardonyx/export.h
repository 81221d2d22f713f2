#pragma once

// Marks what libsardonyx exports; everything else is hidden. The build of a DLL brings its own definition.
#ifndef SARDONYX_API
#define SARDONYX_API __attribute__((visibility("default")))
#endif
