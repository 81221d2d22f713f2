#pragma once

// Marks what libsardonyx exports; everything else is hidden.
#define SARDONYX_API __attribute__((visibility("default")))
