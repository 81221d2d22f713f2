// The Vulkan provider's device layer, where faults and small limits can be put in the driver's place.

#include <gtest/gtest.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <limits>
#include <numeric>
#include <protozero/pbf_writer.hpp>
#include <random>
#include <thread>

#include "host_system.h"
#include "providers/models.h"
#include "providers/vulkan/device.h"
#include "providers/vulkan/vulkan_provider.h"
#include "providers/vulkan/work.h"
#include "tensor/values.h"

namespace sardonyx::vulkan {
namespace {

Device& open_device() {
  host_system::ask_for_vulkan_validation();
  return Device::open(0);
}

/// Gives a variable another value until the scope ends.
template <class T>
class Replaced {
 public:
  Replaced(T& variable, std::type_identity_t<T> value)
      : variable_(variable), original_(std::exchange(variable, value)) {}
  ~Replaced() { variable_ = original_; }

 private:
  T& variable_;
  T original_;
};

/// Counts the calls of one of the driver's functions until the scope ends.
template <auto DeviceFunctions::* kFunction>
class Counted {
 public:
  explicit Counted(Device& device) : replaced_(device.vk.*kFunction, counting(device.vk.*kFunction)) {}

  /// Since it was last asked.
  static int calls() { return std::exchange(calls_, 0); }

 private:
  using Function = std::remove_reference_t<decltype(DeviceFunctions().*kFunction)>;

  static Function counting(Function function) {
    original_ = function;
    calls_ = 0;
    return [](auto... arguments) {
      ++calls_;
      return original_(arguments...);
    };
  }

  static inline Function original_;
  static inline int calls_;
  Replaced<Function> replaced_;
};

/// `-x` applied `count` times.
class Negations {
 public:
  explicit Negations(int count, Options options = {}) : session_(load(count, std::move(options))) {}

  /// Runs it on that many rows of ones, and returns the sum of a column of the result.
  double run(int64_t rows, const RunOptions& options = {}) const {
    const Tensor x = Tensor::of({rows, testing::kWidth}, std::vector<float>(rows * testing::kWidth, 1));
    const std::vector<double> values = to_doubles(session_.run({{"x", x}}, {}, options)[0].tensor());
    return std::accumulate(values.begin(), values.end(), 0.0) / testing::kWidth;
  }
  const Session& session() const { return session_; }

 private:
  static Session load(int count, Options options) {
    std::vector<testing::NodeText> nodes(count);
    for (int i = 0; i < count; ++i)
      nodes[i] = {format("y{}", i), "Neg", {i == 0 ? "x" : nodes[i - 1].output}};
    options.providers = {{std::string(kVulkanProviderName)}};
    options.optimization = OptimizationLevel::kNone;
    options.intra_threads = 1;
    return testing::open(testing::model_bytes(nodes), options);
  }

  Session session_;
};

template <class Action>
void expect_error(ErrorCode code, std::string_view text, const Action& action) {
  try {
    action();
    ADD_FAILURE() << "nothing was thrown";
  } catch (const Error& error) {
    EXPECT_EQ(error.code(), code);
    EXPECT_NE(std::string_view(error.what()).find(text), std::string_view::npos) << error.what();
  }
}

TEST(RangeAllocator, KeepsRangesApartAndJoinsGaps) {
  RangeAllocator ranges(1 << 16);
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): the test must repeat.
  std::map<int64_t, int64_t> taken;
  for (int step = 0; step < 2000; ++step) {
    const auto bytes = static_cast<int64_t>(random() % 5000);
    if (const auto offset = random() % 2 == 0 ? ranges.take(bytes) : std::nullopt) {
      ASSERT_EQ(*offset % kAlignment, 0);
      ASSERT_TRUE(taken.emplace(*offset, bytes).second);
    } else if (!taken.empty()) {
      const auto range = std::next(taken.begin(), static_cast<int64_t>(random() % taken.size()));
      ranges.give_back(range->first, range->second);
      taken.erase(range);
    }
    int64_t end = 0;
    for (const auto& [offset, size] : taken) ASSERT_LE(std::exchange(end, offset + size), offset);
    ASSERT_LE(end, ranges.capacity());
  }
  for (const auto& [offset, size] : taken) ranges.give_back(offset, size);
  EXPECT_TRUE(ranges.is_unused());
}

TEST(Validation, FailsARunWhoseBarriersAreMissing) {
  Device& device = open_device();
  {
    const Replaced no_barriers(device.vk.vkCmdPipelineBarrier, [](auto...) {});
    expect_error(ErrorCode::kFail, "SYNC-HAZARD", [&] { Negations(2).run(4); });
  }
  EXPECT_EQ(Negations(2).run(4), 4);
}

TEST(Run, RecordsOnlyWhenShapesChange) {
  const Counted<&DeviceFunctions::vkBeginCommandBuffer> recordings(open_device());
  const Negations model(3);
  for (const auto& [rows, expected] : {std::pair(9, 1), {9, 0}, {9, 0}, {7, 1}, {7, 0}}) {
    EXPECT_EQ(model.run(rows), -rows);
    EXPECT_EQ(recordings.calls(), expected);
  }
}

TEST(Run, RecordsOnlyTheCommandsThatChange) {
  const Counted<&DeviceFunctions::vkCmdDispatch> dispatches(open_device());
  const Negations model(20);
  const MemorySpace space = model.session().input_spaces()[0];
  std::vector<Tensor> inputs;  // Each has memory of its own, which only the first node sees.
  for (int run = 0; run < 4; ++run) {
    const Tensor x =
        Tensor::of<float>({1, testing::kWidth}, {1, 2, 3, static_cast<float>(run)}).copy_to(space);
    EXPECT_EQ(model.session().run({{"x", inputs.emplace_back(x)}})[0].tensor().values<float>().back(), run);
    EXPECT_EQ(dispatches.calls(), run < 2 ? 20 : 1);
  }
}

/// One head of attention on the cache "keys" and "values", with its lengths taken from "mask" as genai's
/// builder takes them.
std::string decoder_bytes() {
  using Writer = protozero::pbf_writer;
  using Names = std::vector<std::string>;
  std::string graph_bytes;
  Writer graph(graph_bytes);
  for (const std::string name : {"x", "mask", "keys", "values"}) {
    Writer input(graph, 11);
    input.add_string(1, name);
    Writer type(input, 2);
    Writer(type, 1).add_int32(1,
                              static_cast<int>(name == "mask" ? ElementType::kInt64 : ElementType::kFloat));
  }
  const auto add = [&](const std::string& op, const Names& inputs, const Names& outputs,
                       const std::map<std::string, int64_t>& attributes = {}) {
    Writer node(graph, 1);
    for (const std::string& name : inputs) node.add_string(1, name);
    for (const std::string& name : outputs) node.add_string(2, name);
    node.add_string(4, op);
    if (outputs.size() > 1) node.add_string(7, "com.microsoft");
    for (const auto& [name, value] : attributes) {
      Writer attribute(node, 5);
      attribute.add_string(1, name);
      attribute.add_int64(name == "value_ints" ? 8 : 3, value);
      attribute.add_int32(20, name == "value_ints" ? 7 : 2);
    }
  };
  add("Constant", {}, {"one"}, {{"value_ints", 1}});
  add("ReduceSum", {"mask", "one"}, {"sum"}, {{"keepdims", 0}});
  add("Sub", {"sum", "one"}, {"less"});
  add("Cast", {"less"}, {"last"}, {{"to", 6}});
  add("Shape", {"mask"}, {"size"}, {{"start", 1}});
  add("Cast", {"size"}, {"total"}, {{"to", 6}});
  const Names outputs{"y", "next_keys", "next_values"};
  add("GroupQueryAttention", {"x", "x", "x", "keys", "values", "last", "total"}, outputs,
      {{"num_heads", 1}, {"kv_num_heads", 1}});
  for (const std::string& name : outputs) Writer(graph, 12).add_string(1, name);

  std::string bytes;
  Writer model(bytes);
  model.add_int64(1, 10);
  model.add_message(7, graph_bytes);
  Writer(model, 8).add_int64(2, 21);
  return bytes;
}

TEST(Decoding, RecordsNothingForATokenButTheSumOfAMaskThatGrows) {
  constexpr int64_t kCapacity = 24;
  const Counted<&DeviceFunctions::vkCmdDispatch> dispatches(open_device());
  const Counted<&DeviceFunctions::vkCmdCopyBuffer> copies(open_device());
  for (const bool grows : {false, true}) {
    const Session session =
        testing::open(decoder_bytes(), {.providers = {{std::string(kVulkanProviderName)}}});
    const Tensor keys = zeros(ElementType::kFloat, {1, 1, kCapacity, 16}).copy_to(session.input_spaces()[2]);
    const Tensor values = keys.clone();
    for (int64_t length = 1; length <= kCapacity; ++length) {
      Tensor mask = zeros(ElementType::kInt64, {1, grows ? length : kCapacity});
      std::fill_n(mask.data<int64_t>(), length, 1);
      const Tensor x = Tensor::of({1, 1, 16}, std::vector(16, 0.5F));
      const Value y = session.run_request({{x, mask, keys, values}, {{0}, {1, keys}, {2, values}}})[0];
      EXPECT_FLOAT_EQ(y.tensor().values<float>()[0], 0.5F);
      const std::pair recorded(dispatches.calls(), copies.calls());
      if (length > 3) {
        EXPECT_EQ(recorded, grows ? std::pair(1, 1) : std::pair(0, 0)) << length;
      }
    }
  }
}

TEST(Run, ReusesTheMemoryOfIntermediatesAndGivesItBack) {
  Device& device = open_device();
  constexpr int64_t kRows = 1 << 16;
  {
    const Negations model(10);
    EXPECT_EQ(model.run(kRows), kRows);
    // The input, the output and two between them.
    EXPECT_EQ(device.compute_memory.held_bytes(), 4 * kRows * testing::kWidth * 4);
  }
  EXPECT_EQ(device.allocation_count, 0U);
}

TEST(Run, StaysWithinSmallLimits) {
  Device& device = open_device();
  VkPhysicalDeviceLimits& limits = device.adapter.properties.limits;
  static const auto dispatch = device.vk.vkCmdDispatch;
  const Replaced few_groups(limits.maxComputeWorkGroupCount[0], 3);
  const Replaced checking(device.vk.vkCmdDispatch,
                          [](VkCommandBuffer commands, uint32_t x, uint32_t y, uint32_t z) {
                            EXPECT_LE(x, 3U);
                            dispatch(commands, x, y, z);
                          });
  const Replaced small_allocations(device.adapter.largest_allocation, 1 << 20);
  const Negations model(3);
  EXPECT_EQ(model.run(37501), -37501);  // Each tensor needs an allocation of its own.
  expect_error(ErrorCode::kProviderFailure, "binds 1048576 at most", [&] { model.run(75000); });
}

TEST(Run, CutsSubmissionsByTheirWorkEvenWithinADispatch) {
  Device& device = open_device();
  const Counted<&DeviceFunctions::vkQueueSubmit> submissions(device);
  EXPECT_EQ(Negations(8).run(3200), 3200);
  EXPECT_EQ(submissions.calls(), 1);

  // A node has 100 workgroups, of which this is 8. The second limit folds them into two dimensions.
  const Replaced slow(device.work_per_submission, 8 * code::kGroupSize * 32);
  for (const uint32_t widest : {65535, 30}) {
    const Replaced few_groups(device.adapter.properties.limits.maxComputeWorkGroupCount[0], widest);
    EXPECT_EQ(Negations(1).run(3200), -3200);
    EXPECT_GE(submissions.calls(), 13);
  }
}

TEST(Work, CountsTheWaitsOfALongThreadAndRefusesOneThatIsTooLong) {
  Device& device = open_device();
  const Replaced card(device.adapter.properties.deviceType, VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU);
  const Replaced fast(device.work_per_submission, 3e10);
  const auto one_group = [](int64_t rounds) { return Dispatch{shaders::scan, {}, {}, {}, {}, 1, rounds}; };
  EXPECT_EQ(work_of(one_group(1'000'000), device), 1.5e10);
  expect_error(ErrorCode::kProviderFailure, "would loop 3000000 times",
               [&] { work_of(one_group(3'000'000), device); });
}

TEST(Work, OfAttentionFollowsWhatItsShaderDoes) {
  Device& device = open_device();
  constexpr int64_t kTokens = 256;
  constexpr int64_t kSize = 2;
  const Counted<&DeviceFunctions::vkQueueSubmit> submissions(device);
  const auto submissions_of_prompt = [&](int64_t capacity) {
    const Session session =
        testing::open(decoder_bytes(), {.providers = {{std::string(kVulkanProviderName)}}});
    const Tensor keys =
        zeros(ElementType::kFloat, {1, 1, capacity, kSize}).copy_to(session.input_spaces()[2]);
    const Tensor values = keys.clone();
    const Tensor mask = Tensor::of({1, kTokens}, std::vector<int64_t>(kTokens, 1));
    const Tensor x = zeros(ElementType::kFloat, {1, kTokens, kSize});
    submissions.calls();
    session.run_request({{x, mask, keys, values}, {{0}, {1, keys}, {2, values}}});
    return submissions.calls();
  };
  // However small a head is, a score and its share of the values take a tile of features each.
  const Replaced slow(device.work_per_submission, kTokens * kTokens * 2 * code::kAttentionTile / 4.0);
  const int count = submissions_of_prompt(kTokens);
  EXPECT_GE(count, 4);
  EXPECT_EQ(submissions_of_prompt(64 * kTokens), count);
}

TEST(Run, CopiesTensorsLargerThanItsStagingMemory) {
  Device& device = open_device();
  std::vector<int16_t> numbers(5'000'000);
  for (size_t i = 0; i < numbers.size(); ++i) numbers[i] = static_cast<int16_t>(i % 32749);
  const Tensor original = Tensor::of({std::ssize(numbers)}, numbers);
  EXPECT_TRUE(identical(original.copy_to(device.tensors->space()).clone().copy_to({}), original));
}

TEST(Run, ReportsThatMemoryRanOutAndRecovers) {
  Device& device = open_device();
  const Negations model(1);
  {
    const Replaced full(device.vk.vkAllocateMemory, [](auto...) { return VK_ERROR_OUT_OF_DEVICE_MEMORY; });
    expect_error(ErrorCode::kProviderFailure, "the device is out of memory", [&] { model.run(7); });
  }
  {
    const Replaced few(device.adapter.properties.limits.maxMemoryAllocationCount, 1);
    expect_error(ErrorCode::kProviderFailure, "allows no more allocations", [&] { model.run(7); });
  }
  EXPECT_EQ(model.run(7), -7);
}

TEST(Run, FallsBackWhenTheDeviceFailsOutsideAKernel) {
  Device& device = open_device();
  const Negations model(1);
  model.session().set_run_fallback(true);
  const Replaced full(device.vk.vkAllocateMemory, [](auto...) { return VK_ERROR_OUT_OF_DEVICE_MEMORY; });
  EXPECT_EQ(model.run(7), -7);
  EXPECT_EQ(model.session().fallback_count(), 1);
}

TEST(Run, CanBeStoppedWhileItWaitsAndRunAgain) {
  Device& device = open_device();
  const Negations model(1);
  {
    static const auto wait = device.vk.vkWaitForFences;
    static std::atomic<bool> stop;
    const Replaced slow(device.vk.vkWaitForFences, [](VkDevice handle, uint32_t count, const VkFence* fences,
                                                      VkBool32 all, uint64_t timeout) {
      stop = true;
      return timeout == UINT64_MAX ? wait(handle, count, fences, all, timeout) : VK_TIMEOUT;
    });
    expect_error(ErrorCode::kFail, "terminate", [&] { model.run(7, {.terminate = &stop}); });
  }
  EXPECT_EQ(model.run(9), -9);
}

TEST(Tensors, AreNotTheHostsToRead) {
  const Tensor x = Tensor::of<float>({2}, {1, 2}).copy_to(open_device().tensors->space());
  expect_error(ErrorCode::kInvalidArgument, "the host cannot read", [&] { x.data<float>(); });
  expect_error(ErrorCode::kInvalidArgument, "only dense tensors", [&] { x.with_strides({2}); });
  const Tensor beyond = Tensor::borrow(ElementType::kFloat, {1000}, x.raw_data()).in_space(x.space());
  expect_error(ErrorCode::kInvalidArgument, "no 4000 bytes at the address", [&] { beyond.copy_to({}); });
}

/// Another device, whose memory is the host's.
class PlainMemory final : public DeviceMemory {
 public:
  PlainMemory() : DeviceMemory("Plain", {"Plain"}, true) {}

  std::unique_ptr<DeviceQueue> make_queue(const Workspace& /*caller*/) override {
    struct Copier final : DeviceQueue {
      void copy(const Tensor& from, Tensor& to) override {
        std::memcpy(to.raw_data(), from.raw_data(), from.byte_size());
      }
      void finish() override {}
    };
    return std::make_unique<Copier>();
  }

 private:
  void* take(size_t bytes) override { return new std::byte[bytes]; }
  void give_back(void* address) noexcept override { delete[] static_cast<std::byte*>(address); }
};

TEST(Tensors, GoBetweenDevicesThroughTheHost) {
  open_device();
  auto other = std::make_shared<PlainMemory>();
  const MemorySpace space = other->space();
  {
    const Negations model(1);
    Request request{{Tensor::of<float>({1, testing::kWidth}, {1, 2, 3, 4}).copy_to(space)},
                    {{.space = space}}};
    other.reset();  // Its tensors keep it.
    const Tensor y = model.session().run_request(request)[0].tensor();
    EXPECT_EQ(y.space(), space);
    EXPECT_EQ(to_doubles(y.copy_to({})), (std::vector<double>{-1, -2, -3, -4}));
    EXPECT_EQ(model.session().copied_bytes().to_devices, 32);
    EXPECT_EQ(model.session().copied_bytes().to_host, 32);
  }
  expect_error(ErrorCode::kInvalidArgument, "no device's memory has the number",
               [&] { Tensor(ElementType::kFloat, {1}, space); });
}

TEST(Pipelines, AreKeptInTheCacheFolderAndHandedToTheDriver) {
  Device& device = open_device();
  const std::filesystem::path folder =
      std::filesystem::path(::testing::TempDir()) / format("pipelines-{}", getpid());
  const Options options{.config = {{"session.cache_dir", folder.string()}}};
  const Counted<&DeviceFunctions::vkMergePipelineCaches> merges(device);
  const Counted<&DeviceFunctions::vkGetPipelineCacheData> reads(device);
  const Negations first(1, options);
  first.run(1);
  EXPECT_EQ(merges.calls(), 0);
  EXPECT_GT(reads.calls(), 0);
  first.run(1);
  EXPECT_EQ(reads.calls(), 0);

  const Negations second(1, options);
  EXPECT_EQ(merges.calls(), 1);
  std::filesystem::remove_all(folder);
}

TEST(Adapter, OfMesaIsLavapipeOnlyIfItIsSoftware) {
  Adapter adapter;
  adapter.properties.vendorID = VK_VENDOR_ID_MESA;
  adapter.properties.deviceType = VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU;
  EXPECT_FALSE(adapter.is_lavapipe());
  adapter.properties.deviceType = VK_PHYSICAL_DEVICE_TYPE_CPU;
  EXPECT_TRUE(adapter.is_lavapipe());
}

TEST(Shaders, RunOnADeviceWithNeitherShufflesNorFloatControls) {
  Device& device = open_device();
  // No other test here loads the softmax's shader, which is fitted to the device once.
  const Replaced no_shuffles(device.adapter.shuffles, false);
  const Replaced no_promise(device.adapter.preserves_infinities, false);
  Options options;
  options.providers = {{std::string(kVulkanProviderName)}};
  const Session session = testing::open(testing::model_bytes({{"y", "Softmax", {"x"}}}), options);
  constexpr float kMasked = -std::numeric_limits<float>::infinity();
  const Tensor x = Tensor::of<float>({1, testing::kWidth}, {3, kMasked, 3, kMasked});
  EXPECT_EQ(to_doubles(session.run({{"x", x}})[0].tensor()), (std::vector<double>{0.5, 0, 0.5, 0}));

  const auto declares = [&](uint32_t capability) {
    const std::vector<uint32_t> instruction = {2 << 16 | 17, capability};
    const std::vector<uint32_t> words = spirv_for(device.adapter, shaders::softmax);
    return !std::ranges::search(words, instruction).empty();
  };
  constexpr uint32_t kShuffle = 65;
  constexpr uint32_t kPreserve = 4466;
  EXPECT_FALSE(declares(kShuffle) || declares(kPreserve));
  device.adapter.shuffles = device.adapter.preserves_infinities = true;
  EXPECT_TRUE(declares(kShuffle) && declares(kPreserve));
}

TEST(Timings, FindTheFastestOnceAndWithinTheirBudget) {
  Device& device = open_device();
  Timings timings(device);
  const auto unpacking = [](int64_t count) {
    return Dispatch{shaders::repack, {}, {count}, {0}, {0}, count / code::kGroupSize};
  };
  constexpr int64_t kMany = 1 << 20;
  const auto fastest = [&](int64_t first) {
    return timings.fastest_of(std::vector{unpacking(first), unpacking(128), unpacking(kMany)}, 4 * kMany,
                              4 * kMany);
  };
  const Counted<&DeviceFunctions::vkQueueSubmit> submissions(device);
  EXPECT_EQ(fastest(kMany), 1U);
  EXPECT_GT(submissions.calls(), 0);
  EXPECT_EQ(fastest(kMany), 1U);
  EXPECT_EQ(submissions.calls(), 0);
  EXPECT_EQ(device.allocation_count, 0U);

  static const auto wait = device.vk.vkWaitForFences;
  const Replaced slow(device.vk.vkWaitForFences, [](auto... arguments) {
    std::this_thread::sleep_for(std::chrono::seconds(1));
    return wait(arguments...);
  });
  EXPECT_EQ(fastest(kMany / 2), std::nullopt);
  EXPECT_EQ(fastest(kMany / 4), std::nullopt);
  EXPECT_LE(submissions.calls(), 1);
}

TEST(Device, IsOpenedAnewOnceLost) {
  Device& device = open_device();
  const Negations model(1);
  {
    const Replaced lost(device.vk.vkQueueSubmit, [](auto...) { return VK_ERROR_DEVICE_LOST; });
    expect_error(ErrorCode::kProviderFailure, "the device was lost", [&] { model.run(7); });
  }
  expect_error(ErrorCode::kProviderFailure, "the device was lost", [&] { model.run(7); });
  EXPECT_EQ(Negations(1).run(7), -7);
}

}  // namespace
}  // namespace sardonyx::vulkan
