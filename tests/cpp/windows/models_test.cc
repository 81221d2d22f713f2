// Whole sessions, where Windows differs.

#include "../protobuf_fields.h"
#include "base/os/atomic_file.h"
#include "base/os/paths.h"
#include "base/os/text.h"
#include "onnx/proto.h"
#include "sardonyx/sardonyx.h"
#include "support.h"

namespace sardonyx {
namespace {

using support::field;
using support::node;

constexpr int64_t kSize = 600;

class Models : public OddFolder {
 protected:
  /// `y = x @ w`, with a matrix of twos in that file.
  static std::string product_with(const std::string& location) {
    const std::string w = field(1, kSize) + field(1, kSize) + field(2, 1) + field(8, "w") + field(14, 1) +
                          field(13, field(1, "location") + field(2, location));
    return model_of(field(5, w) + node("MatMul", {"x", "w"}, "y"));
  }

  static std::string model_of(const std::string& nodes) {
    const std::string type = field(2, field(1, field(1, 1) + field(2, field(1, field(1, kSize)))));
    return support::model(nodes + field(11, field(1, "x") + type) + field(12, field(1, "y") + type));
  }

  static fs::path save_in(const fs::path& folder, const std::string& location = "w.bin") {
    fs::create_directories(os::of_any_length(folder));
    // Not all fit a half, so the packed matrix is large enough to stay mapped.
    std::vector<float> w(kSize * kSize, 2);
    w[0] = 0.1F;
    write(os::of_any_length(folder / "w.bin"),
          {reinterpret_cast<const char*>(w.data()), w.size() * sizeof(float)});
    write(os::of_any_length(folder / "model.onnx"), product_with(location));
    return folder / "model.onnx";
  }

  static float result_of(const Session& session) {
    const Tensor x = Tensor::of({kSize}, std::vector<float>(kSize, 1));
    return session.run({{"x", x}}).at(0).tensor().values<float>().back();
  }

  Options logged() {
    return {.log_level = LogLevel::kInfo,
            .log_sink = [this](const LogMessage& message) { log_ += message.text; }};
  }

  std::string log_;
};

TEST_F(Models, AreLoadedSavedAndCachedUnderLongPaths) {
  const fs::path deep = folder_ / std::string(150, 'a') / std::string(150, 'b');
  Options options = logged();
  options.optimized_model_path = deep / "saved.onnx";
  EXPECT_EQ(result_of(Session(save_in(deep), options)), 2 * kSize);
  options = logged();
  options.config["session.cache_dir"] = utf8(deep);
  for (const char* step : {"written to", "read from"}) {
    EXPECT_EQ(result_of(Session(deep / "saved.onnx", options)), 2 * kSize);
    EXPECT_HAS(log_, step);
  }
  fs::remove_all(os::of_any_length(deep));
}

TEST_F(Models, OutliveTheirCacheEntryAndHoldNoFileOpen) {
  const fs::path path = folder_ / "whole.onnx";
  const auto load_and_drop = [](const fs::path& model, const Options& options) {
    const Session session(model, options);
  };
  load_and_drop(save_in(folder_), {.optimized_model_path = path});
  SetEnvironmentVariableW(L"SARDONYX_CACHE_DIR", (folder_ / u8"кэш").c_str());
  load_and_drop(path, logged());
  const Session cached(path, logged());
  SetEnvironmentVariableW(L"SARDONYX_CACHE_DIR", nullptr);
  EXPECT_HAS(log_, "read from '" + utf8(folder_ / u8"кэш"));

  EXPECT_TRUE(MoveFileExW((folder_ / "w.bin").c_str(), path.c_str(), MOVEFILE_REPLACE_EXISTING));
  const std::vector<fs::path> files(fs::directory_iterator(*fs::directory_iterator(folder_ / u8"кэш")), {});
  for (const fs::path& file : files) EXPECT_TRUE(remove_file(file));
  EXPECT_EQ(result_of(cached), 2 * kSize);
}

TEST_F(Models, ReachNoDataOutsideTheirFolder) {
  const fs::path secret = save_in(folder_).replace_filename("w.bin");
  const fs::path inner = folder_ / "inner";
  for (const std::string& location :
       {utf8(secret), utf8(secret).substr(2), utf8(secret.root_name()) + "w.bin", std::string("..\\w.bin"),
        std::string("w.bin:stream"), std::string("NUL")})
    EXPECT_HAS(error_of([&] { Session(save_in(inner, location)); }), "outside the model's folder");
  EXPECT_EQ(result_of(Session(save_in(inner, ".\\W.BIN"))), 2 * kSize);
}

TEST_F(Models, MayNestAsDeeplyAsElsewhere) {
  const auto nested = [](int depth) {
    std::string nodes = node("Neg", {"x"}, "y0");
    for (int i = 1; i <= depth; ++i) {
      const auto branch = [&](const char* name, const std::string& body, const std::string& result) {
        return field(5, field(1, name) + field(20, 5) + field(6, body + field(12, field(1, result))));
      };
      const std::string inner = "y" + std::to_string(i - 1);
      nodes = node("If", {"is_positive"}, "y" + std::to_string(i),
                   branch("then_branch", nodes, inner) +
                       branch("else_branch", node("Abs", {"x"}, "e" + inner), "e" + inner));
    }
    const std::string bytes = model_of(
        node("ReduceMax", {"x"}, "most") +
        node("Cast", {"most"}, "is_positive", field(5, field(1, "to") + field(3, 9) + field(20, 2))) + nodes +
        node("Identity", {"y" + std::to_string(depth)}, "y"));
    return result_of(Session::from_bytes(std::as_bytes(std::span(bytes))));
  };
  EXPECT_EQ(nested(onnx::kMostNesting - 1), -1);
  EXPECT_HAS(error_of([&] { nested(10 * onnx::kMostNesting); }), "deep");
}

}  // namespace
}  // namespace sardonyx
