// The Vulkan provider's device layer, where faults and small limits can be put in the driver's place.

#include <gtest/gtest.h>

#include <cstdlib>
#include <numeric>
#include <random>

#include "graph/builder.h"
#include "providers/vulkan/region.h"
#include "tensor/values.h"

namespace sardonyx::vulkan {
namespace {

Device& open_device() {
  setenv("SARDONYX_VULKAN_VALIDATION", "1", 1);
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

/// `-x` applied `count` times, as one caller runs it.
class Negations {
 public:
  Negations(Device& device, int count) {
    Graph body;
    const Type type = Type::tensor(ElementType::kFloat);
    Edge* value = body.add_input("x", type);
    for (int i = 0; i < count; ++i) {
      value = Builder(body, "negation", nullptr).emit("Neg", {value});
      value->type = type;
    }
    body.add_output(value);
    kernel_ = compile_region(body, device);
  }

  /// Runs it on ones, and returns the sum of the result.
  double run(int64_t size, StopSignal* stop = nullptr) {
    const bool is_new_shape = input_.value().kind() != Value::Kind::kTensor || input_.tensor().size() != size;
    input_.assign(Tensor::of({size}, std::vector<float>(size, 1)));
    Cell* const cells[] = {&input_, &output_};
    Workspace workspace;
    workspace.set_stop_signal(stop);
    const Args args({cells, 1}, {cells + 1, 1}, workspace);
    if (is_new_shape) kernel_->bind(args, binding_);
    kernel_->run(binding_.get(), args);
    const std::vector<double> values = to_doubles(output_.tensor());
    return std::accumulate(values.begin(), values.end(), 0.0);
  }

 private:
  std::unique_ptr<Kernel> kernel_;
  std::unique_ptr<Binding> binding_;
  Cell input_;
  Cell output_;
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
    expect_error(ErrorCode::kFail, "SYNC-HAZARD", [&] { Negations(device, 2).run(4); });
  }
  EXPECT_EQ(Negations(device, 2).run(4), 4);
}

TEST(Region, RecordsOnlyWhenShapesChange) {
  Device& device = open_device();
  static const auto begin = device.vk.vkBeginCommandBuffer;
  static int recordings;
  recordings = 0;
  const Replaced counting(device.vk.vkBeginCommandBuffer, [](auto... arguments) {
    ++recordings;
    return begin(arguments...);
  });
  Negations region(device, 1);
  for (const int size : {5, 5, 5, 9, 9}) EXPECT_EQ(region.run(size), -size);
  EXPECT_EQ(recordings, 2);
}

TEST(Region, ReusesTheMemoryOfIntermediatesAndGivesItBack) {
  Device& device = open_device();
  constexpr int64_t kSize = 1 << 18;
  {
    Negations region(device, 10);
    EXPECT_EQ(region.run(kSize), kSize);
    EXPECT_EQ(device.compute_memory.held_bytes(), 2 * kSize * 4);
  }
  EXPECT_EQ(device.allocation_count, 0U);
}

TEST(Region, StaysWithinSmallLimits) {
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
  Negations region(device, 3);
  EXPECT_EQ(region.run(150001), -150001);  // Each tensor needs an allocation of its own.
  expect_error(ErrorCode::kProviderFailure, "binds 1048576 at most", [&] { region.run(300000); });
}

TEST(Region, ReportsThatMemoryRanOutAndRecovers) {
  Device& device = open_device();
  Negations region(device, 1);
  {
    const Replaced full(device.vk.vkAllocateMemory, [](auto...) { return VK_ERROR_OUT_OF_DEVICE_MEMORY; });
    expect_error(ErrorCode::kProviderFailure, "the device is out of memory", [&] { region.run(7); });
  }
  {
    const Replaced few(device.adapter.properties.limits.maxMemoryAllocationCount, 1);
    expect_error(ErrorCode::kProviderFailure, "allows no more allocations", [&] { region.run(7); });
  }
  EXPECT_EQ(region.run(7), -7);
}

TEST(Region, CanBeStoppedWhileItWaitsAndRunAgain) {
  struct Stop final : StopSignal {
    void check(bool /*on_caller*/) override { fail(ErrorCode::kFail, "stopped"); }
  } stop;
  Device& device = open_device();
  Negations region(device, 1);
  {
    const Replaced slow(device.vk.vkWaitForFences, [](auto...) { return VK_TIMEOUT; });
    expect_error(ErrorCode::kFail, "stopped", [&] { region.run(7, &stop); });
  }
  EXPECT_EQ(region.run(9), -9);
}

TEST(Device, IsOpenedAnewOnceLost) {
  Device& device = open_device();
  Negations region(device, 1);
  {
    const Replaced lost(device.vk.vkQueueSubmit, [](auto...) { return VK_ERROR_DEVICE_LOST; });
    expect_error(ErrorCode::kProviderFailure, "the device was lost", [&] { region.run(7); });
  }
  expect_error(ErrorCode::kProviderFailure, "the device was lost", [&] { region.run(7); });
  EXPECT_EQ(Negations(open_device(), 1).run(7), -7);
}

}  // namespace
}  // namespace sardonyx::vulkan
