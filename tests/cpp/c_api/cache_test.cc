// A decoder's cache that stays where it is from one token to the next.

#include <algorithm>

#include "support.h"

namespace support {
namespace {

constexpr int64_t kWidth = 8;

std::string of_any_shape(int element = kFloat) { return field(1, field(1, element)); }
/// Floats; -1 stands for any size.
std::string of_shape(const Shape& shape) {
  std::string axes;
  for (const int64_t size : shape) axes += field(1, size < 0 ? field(2, "n") : field(1, size));
  return field(1, field(1, kFloat) + field(2, axes));
}
std::string attribute(const std::string& name, int64_t value) {
  return field(5, field(1, name) + field(3, value) + field(20, 2));
}

template <class T>
Ort::Value lend_as(std::vector<T>& values, const Shape& shape) {
  return Ort::Value::CreateTensor<T>(cpu(), values.data(), values.size(), shape.data(), shape.size());
}

class SardonyxCaches : public ::testing::Test {
 protected:
  Ort::Env env{ORT_LOGGING_LEVEL_FATAL};
  Floats token = Floats(kWidth, 3);
};

TEST_F(SardonyxCaches, OneBufferIsPastAndPresent) {
  const std::string integers = of_any_shape(ONNX_TENSOR_ELEMENT_DATA_TYPE_INT32);
  const std::string attention =
      node("GroupQueryAttention", {"x", "x", "x", "keys", "values", "last", "total"}, "y",
           field(2, "new_keys") + field(2, "new_values") + field(7, "com.microsoft") +
               attribute("num_heads", 1) + attribute("kv_num_heads", 1));
  std::string graph = attention + input("last", integers) + input("total", integers);
  for (const char* name : {"x", "keys", "values"}) graph += input(name, of_any_shape());
  for (const char* name : {"y", "new_keys", "new_values"}) graph += output(name, of_any_shape());
  Ort::Session session = open(env, model(graph));

  Floats keys(4 * kWidth, 7);
  Floats values = keys;
  std::vector<int32_t> last{1};
  std::vector<int32_t> total{2};
  Ort::IoBinding binding(session);
  binding.BindInput("x", lend_as(token, {1, 1, kWidth}));
  binding.BindInput("last", lend(last));
  binding.BindInput("total", lend(total));
  for (const auto& [name, cache] :
       {std::pair{std::string("keys"), &keys}, std::pair{std::string("values"), &values}}) {
    binding.BindInput(name.c_str(), lend_as(*cache, {1, 1, 4, kWidth}));
    binding.BindOutput(("new_" + name).c_str(), lend_as(*cache, {1, 1, 4, kWidth}));
  }
  session.Run({}, binding);

  Floats expected(4 * kWidth, 7);
  std::fill_n(expected.begin() + kWidth, kWidth, 3);
  EXPECT_EQ(keys, expected);
  EXPECT_EQ(values, expected);
}

TEST_F(SardonyxCaches, OneThatGrowsIsDenseWhenRead) {
  const std::string nodes = node("Concat", {"past", "x"}, "present", attribute("axis", 2)) +
                            node("MatMul", {"query", "turned"}, "scores") +
                            node("Softmax", {"scores"}, "weights") +
                            node("MatMul", {"weights", "present"}, "y");
  std::string graph =
      nodes + input("query", of_shape({1, 1, 1, kWidth})) + input("turned", of_shape({1, 1, kWidth, -1}));
  for (const char* name : {"past", "x"}) graph += input(name, of_shape({2, 1, -1, kWidth}));
  for (const char* name : {"y", "present"}) graph += output(name, of_any_shape());
  Ort::SessionOptions options;
  Ort::Session session = open(env, model(graph), options.AddConfigEntry("session.grow_caches_in_place", "1"));

  Ort::Value cache =
      Ort::Value::CreateTensor<float>(Ort::AllocatorWithDefaultOptions(), Shape{2, 1, 0, kWidth}.data(), 4);
  Floats expected(2 * 3 * kWidth);
  for (int64_t step = 0; step < 3; ++step) {
    Floats added(2 * kWidth, static_cast<float>(step));
    Floats turned(kWidth * (step + 1));
    const Ort::Value inputs[] = {std::move(cache), lend_as(added, {2, 1, 1, kWidth}),
                                 lend_as(token, {1, 1, 1, kWidth}),
                                 lend_as(turned, {1, 1, kWidth, step + 1})};
    const char* input_names[] = {"past", "x", "query", "turned"};
    const char* present = "present";
    cache = std::move(session.Run({}, input_names, inputs, 4, &present, 1).front());
    for (const int64_t head : {0, 1})
      std::fill_n(expected.begin() + (head * 3 + step) * kWidth, kWidth, step);
  }
  EXPECT_EQ(read(cache), expected);
}

}  // namespace
}  // namespace support
