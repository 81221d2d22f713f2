#pragma once

#include "../host_system.h"
#include "../odd_folder.h"
#include "sardonyx/error.h"

namespace sardonyx {

namespace fs = std::filesystem;

template <class Body>
std::string error_of(const Body& body) {
  try {
    body();
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

#define EXPECT_HAS(text, part) EXPECT_PRED_FORMAT2(::testing::IsSubstring, part, text)

}  // namespace sardonyx
