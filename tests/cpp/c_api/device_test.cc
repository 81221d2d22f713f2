// Tensors in the memory of a Vulkan device.

#include "support.h"

namespace {

using namespace support;

class SardonyxDevice : public ::testing::Test {
 protected:
  static Ort::ConstEpDevice vulkan_among(const Ort::Env& env) {
    for (const Ort::ConstEpDevice& device : env.GetEpDevices()) {
      if (device.EpName() == std::string("VulkanExecutionProvider")) return device;
    }
    throw std::runtime_error("There is no Vulkan device.");
  }

  /// `y = x * x`.
  Ort::Session squaring() {
    Ort::SessionOptions options;
    options.AppendExecutionProvider_V2(env_, {device_}, std::unordered_map<std::string, std::string>());
    return open(env_, model(input("x") + node("Mul", {"x", "x"}, "y") + output("y")), options);
  }

  void copy(const OrtValue* from, OrtValue* to) {
    Ort::ThrowOnError(Ort::GetApi().CopyTensors(env_, &from, &to, nullptr, 1));
  }
  Ort::Value upload(Floats numbers) {
    const int64_t size = std::ssize(numbers);
    Ort::Value value = Ort::Value::CreateTensor<float>(env_.GetSharedAllocator(memory_), &size, 1);
    copy(lend(numbers), value);
    return value;
  }
  Floats download(const Ort::Value& value) {
    Floats numbers(value.GetTensorTypeAndShapeInfo().GetElementCount());
    copy(value, lend(numbers));
    return numbers;
  }

  Ort::Env env_;
  Ort::ConstEpDevice device_ = vulkan_among(env_);
  Ort::ConstMemoryInfo memory_ = device_.GetMemoryInfo(OrtDeviceMemoryType_DEFAULT);
};

TEST_F(SardonyxDevice, IsNamedAlikeEverywhere) {
  const Ort::Session session = squaring();
  EXPECT_TRUE(memory_ == Ort::MemoryInfo("Vulkan", OrtDeviceAllocator, 0, OrtMemTypeDefault));
  EXPECT_EQ(memory_.GetDeviceType(), OrtMemoryInfoDeviceType_GPU);
  EXPECT_TRUE(session.GetMemoryInfoForInputs().at(0) == memory_);
  EXPECT_TRUE(session.GetMemoryInfoForOutputs().at(0) == memory_);
  EXPECT_STREQ(session.GetEpDeviceForInputs().at(0).EpName(), device_.EpName());
  EXPECT_TRUE(Ort::Allocator(session, memory_).GetInfo() == memory_);
  EXPECT_TRUE(env_.CreateSharedAllocator(device_, OrtDeviceMemoryType_DEFAULT, OrtDeviceAllocator, nullptr)
                  .GetInfo() == memory_);
  EXPECT_TRUE(upload({1}).GetTensorMemoryInfo() == memory_);
}

TEST_F(SardonyxDevice, KeepsAnOutputForTheNextRun) {
  Ort::Session session = squaring();
  Ort::IoBinding binding(session);
  binding.BindOutput("y", memory_);
  Ort::Value value = upload({2, -1});
  for (int run = 0; run < 3; ++run) {
    binding.BindInput("x", value);
    session.Run({}, binding);
    value = std::move(binding.GetOutputValues().at(0));
    EXPECT_TRUE(value.GetTensorMemoryInfo() == memory_);
  }
  EXPECT_EQ(download(value), (Floats{256, 1}));
  EXPECT_EQ(read(run(session, value)), (Floats{65536, 1}));
}

TEST_F(SardonyxDevice, IsReadAndWrittenByASessionOnTheCpu) {
  Ort::Session session = open(env_, model(input("x") + node("Neg", {"x"}, "y") + output("y")));
  Ort::Value value = upload({1, 2});
  const char* in = "x";
  const char* out = "y";
  session.Run({}, &in, &value, 1, &out, &value, 1);
  EXPECT_EQ(download(value), (Floats{-1, -2}));
}

TEST_F(SardonyxDevice, TakesTheAddressesOfItsAllocator) {
  Ort::Session session = squaring();
  Ort::Allocator allocator(session, memory_);
  Floats numbers{3, 4};
  const int64_t size = 2;
  auto* address = static_cast<float*>(allocator.Alloc(8));
  Ort::Value value = Ort::Value::CreateTensor<float>(memory_, address, 2, &size, 1);
  copy(lend(numbers), value);
  EXPECT_EQ(value.GetTensorData<float>(), address);
  EXPECT_EQ(read(run(session, value)), (Floats{9, 16}));
  EXPECT_HAS(error_of([&] { value.At<float>({0}); }), "2: The tensor lies in a device's memory");

  allocator.Free(address);
  EXPECT_HAS(error_of([&] { run(session, value); }), "has no 8 bytes at the address");
}

TEST_F(SardonyxDevice, GivesContainersACopy) {
  std::vector<Ort::Value> items;
  items.push_back(upload({5, 6}));
  const Ort::Value sequence = Ort::Value::CreateSequence(items);
  EXPECT_EQ(read(sequence.GetValue(0, Ort::AllocatorWithDefaultOptions())), (Floats{5, 6}));
}

}  // namespace
