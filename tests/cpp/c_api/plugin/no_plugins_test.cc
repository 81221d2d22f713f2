// Linked with absent.cc ahead of the engine. Any other use of the host would pull it in, and clash with that.

#include <gtest/gtest.h>

#include "c_api/api.h"
#include "sardonyx/error.h"
#include "sardonyx/plugins.h"

namespace sardonyx {
namespace {

TEST(WithoutPlugins, RegisteringNamesTheBuildOption) {
  try {
    register_execution_provider_library("name", "path");
    FAIL();
  } catch (const Error& error) {
    EXPECT_EQ(error.code(), ErrorCode::kNotImplemented);
    EXPECT_NE(std::string(error.what()).find("-DSARDONYX_PLUGINS=ON"), std::string::npos);
  }
}

TEST(WithoutPlugins, TheCApiLacksTheirSlots) {
  EXPECT_EQ(c_api::api_table().signature(c_api::slot::Graph_GetNodes.index), nullptr);
}

}  // namespace
}  // namespace sardonyx
