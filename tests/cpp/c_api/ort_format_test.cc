// ONNX Runtime's .ort files, through the C ABI and the C++ API.

#include <cmath>
#include <fstream>
#include <iterator>

#include "sardonyx/sardonyx.h"
#include "support.h"

namespace support {
namespace {

constexpr const char* kSource = SARDONYX_STORED "/onnxruntime/source.onnx";
// ONNX Runtime runs the other stored files only on processors whose vectors match their layout.
constexpr const char* kSaved = SARDONYX_STORED "/onnxruntime/portable.ort";

class OrtFormat : public ::testing::Test {
 protected:
  OrtFormat() {
    std::ifstream file(kSaved, std::ios::binary);
    bytes.assign(std::istreambuf_iterator<char>(file), {});
    for (size_t i = 0; i < image.size(); ++i) image[i] = std::sin(static_cast<float>(i));
  }

  Floats result_of(Ort::Session session) {
    return read(run(session,
                    Ort::Value::CreateTensor(cpu(), image.data(), image.size(), shape.data(), shape.size())));
  }

  Floats result_of(const sardonyx::Session& session) const {
    const std::vector<sardonyx::NamedValue> inputs{{"x", sardonyx::Tensor::of(shape, image)}};
    const sardonyx::Tensor y = session.run(inputs).front().tensor();
    return {y.data<float>(), y.data<float>() + y.size()};
  }

  Ort::Env env{ORT_LOGGING_LEVEL_FATAL};
  Ort::SessionOptions options;
  std::string bytes;
  std::vector<int64_t> shape{1, 3, 12, 16};
  Floats image = Floats(size_t{3} * 12 * 16);
};
using SardonyxOrtFormat = OrtFormat;

TEST_F(OrtFormat, GivesItsSourcesResultsFromAPathAndFromMemory) {
  options.AddConfigEntry("session.load_model_format", "ORT");
  options.AddConfigEntry("session.use_ort_model_bytes_directly", "1");
  const Floats expected = result_of(sardonyx::Session(kSource));
  for (const Floats& actual : {result_of(Ort::Session(env, std::filesystem::path(kSaved).c_str(), options)),
                               result_of(open(env, bytes, options)), result_of(sardonyx::Session(kSaved)),
                               result_of(sardonyx::Session::from_bytes(std::as_bytes(std::span(bytes))))}) {
    ASSERT_EQ(actual.size(), expected.size());
    for (size_t i = 0; i < actual.size(); ++i) ASSERT_NEAR(actual[i], expected[i], 1e-5);
  }
}

TEST_F(SardonyxOrtFormat, ATruncatedFileIsRefused) {
  EXPECT_HAS(error_of([&] { open(env, bytes.substr(0, bytes.size() / 2)); }), "truncated or damaged");
}

}  // namespace
}  // namespace support
