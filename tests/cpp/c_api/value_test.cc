// Tensors, strings, sequences, maps, their types and their memory.

#include <cstring>

#include "support.h"

namespace support {
namespace {

class Values : public ::testing::Test {
 protected:
  Ort::Env env{ORT_LOGGING_LEVEL_FATAL};
  Ort::AllocatorWithDefaultOptions allocator;
};
using SardonyxValues = Values;

struct CountingAllocator : OrtAllocator {
  CountingAllocator() : OrtAllocator{} {
    version = ORT_API_VERSION;
    Alloc = [](OrtAllocator* self, size_t size) {
      ++static_cast<CountingAllocator*>(self)->live;
      return std::malloc(size);
    };
    Free = [](OrtAllocator* self, void* memory) {
      --static_cast<CountingAllocator*>(self)->live;
      std::free(memory);
    };
    Info = [](const OrtAllocator* self) -> const OrtMemoryInfo* {
      return static_cast<const CountingAllocator*>(self)->memory;
    };
  }

  Ort::MemoryInfo memory = Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeDefault);
  int live = 0;
};

std::string cast_to(int type) { return field(5, field(1, "to") + field(3, type) + field(20, 2)); }

TEST_F(Values, ATensorInTheCallersMemoryIsNotCopied) {
  Floats numbers{0, 1, 2, 3, 4, 5};
  const Shape shape{2, 3};
  Ort::Value tensor = Ort::Value::CreateTensor<float>(cpu(), numbers.data(), 6, shape.data(), 2);
  EXPECT_TRUE(tensor.IsTensor() && tensor.HasValue() && !tensor.IsSparseTensor());
  EXPECT_EQ(tensor.GetTensorMutableData<float>(), numbers.data());
  EXPECT_EQ(tensor.GetTensorTypeAndShapeInfo().GetShape(), shape);
  EXPECT_EQ(tensor.GetTypeInfo().GetTensorTypeAndShapeInfo().GetElementType(), kFloat);
  EXPECT_EQ(tensor.GetTensorSizeInBytes(), 24U);
  EXPECT_EQ(tensor.At<float>({1, 1}), 4);
  EXPECT_EQ(tensor.GetTensorMemoryInfo().GetAllocatorName(), "Cpu");
  EXPECT_EQ(tensor.GetTensorMemoryInfo().GetAllocatorType(), OrtArenaAllocator);
  EXPECT_HAS(error_of([&] { tensor.At<float>({2, 0}); }), "2: ");
  EXPECT_HAS(error_of([&] { tensor.At<float>({0}); }), "2: ");
}

TEST_F(Values, BadShapesAndShortBuffersAreRefused) {
  Floats numbers(4);
  for (const Shape& shape : {Shape{5}, Shape{-1}, Shape{1LL << 40, 1LL << 40}}) {
    EXPECT_NE(error_of([&] {
                Ort::Value::CreateTensor<float>(cpu(), numbers.data(), 4, shape.data(), shape.size());
              }),
              "no error");
  }
}

TEST_F(Values, ScalarsAndEmptyTensorsExist) {
  EXPECT_EQ(
      Ort::Value::CreateTensor<float>(allocator, nullptr, 0).GetTensorTypeAndShapeInfo().GetElementCount(),
      1U);
  Floats none;
  Ort::Session session = open(env, model(input("x") + node("Neg", {"x"}, "y") + output("y")));
  EXPECT_EQ(run(session, lend(none)).GetTensorTypeAndShapeInfo().GetShape(), Shape{0});
}

TEST_F(Values, TheCallersAllocatorGetsItsMemoryBack) {
  CountingAllocator counting;
  const int64_t size = 3;
  {
    const Ort::Value allocated = Ort::Value::CreateTensor<float>(&counting, &size, 1);
    const Ort::Value adopted =
        Ort::Value::CreateTensor(&counting, counting.Alloc(&counting, 12), 12, &size, 1, kFloat);
    EXPECT_EQ(counting.live, 2);
  }
  EXPECT_EQ(counting.live, 0);
}

TEST_F(Values, StringsGoThroughAModel) {
  const int64_t size = 3;
  Ort::Value x = Ort::Value::CreateTensor(allocator, &size, 1, kString);
  const char* texts[] = {"one", "", "longer than any short-string buffer"};
  x.FillStringTensor(texts, 3);
  x.FillStringTensorElement("\u00e9", 0);
  std::memcpy(x.GetResizedStringTensorElementBuffer(1, 3), "a\0b", 3);
  const std::string type = vector_type(kString);
  Ort::Session session =
      open(env, model(input("x", type) + node("Identity", {"x"}, "y") + output("y", type)));
  const Ort::Value y = run(session, x);

  EXPECT_EQ(y.GetStringTensorElement(1), std::string("a\0b", 3));
  std::string content(y.GetStringTensorDataLength(), ' ');
  std::vector<size_t> offsets(3);
  y.GetStringTensorContent(content.data(), content.size(), offsets.data(), 3);
  EXPECT_EQ(content, "\u00e9" + std::string("a\0b", 3) + texts[2]);
  EXPECT_EQ(offsets, (std::vector<size_t>{0, 2, 5}));
  EXPECT_NE(error_of([&] { y.GetStringTensorContent(content.data(), 4, offsets.data(), 3); }), "no error");
  EXPECT_NE(error_of([&] { y.GetStringTensorElementLength(3); }), "no error");
}

TEST_F(Values, FourBitElementsArePacked) {
  constexpr auto kInt4 = ONNX_TENSOR_ELEMENT_DATA_TYPE_INT4;
  std::vector<uint8_t> packed{0xF1, 0x87, 0x03};  // 1, -1, 7, -8, 3
  const int64_t size = 5;
  const Ort::Value narrow = Ort::Value::CreateTensor(cpu(), packed.data(), 3, &size, 1, kInt4);
  EXPECT_EQ(narrow.GetTensorSizeInBytes(), 3U);
  Ort::Session widen = open(
      env, model(input("x", vector_type(kInt4)) + node("Cast", {"x"}, "y", cast_to(kFloat)) + output("y")));
  const Ort::Value wide = run(widen, narrow);
  EXPECT_EQ(read(wide), (Floats{1, -1, 7, -8, 3}));

  Ort::Session pack = open(
      env, model(input("x") + node("Cast", {"x"}, "y", cast_to(kInt4)) + output("y", vector_type(kInt4))));
  const Ort::Value again = run(pack, wide);
  EXPECT_EQ(again.GetTensorTypeAndShapeInfo().GetElementType(), kInt4);
  EXPECT_EQ(std::memcmp(again.GetTensorRawData(), packed.data(), 3), 0);
}

TEST_F(Values, TwoBitTypesHaveOnnxRuntimesNumbers) {
  constexpr int kUint2InOnnx = 25;
  const std::string type = vector_type(kUint2InOnnx);
  const std::string graph = input("x", type) + node("Cast", {"x"}, "y", cast_to(kFloat)) + output("y");
  Ort::Session session = open(env, field(1, 13) + field(7, graph + field(2, "g")) + field(8, field(2, 25)));
  EXPECT_EQ(session.GetInputTypeInfo(0).GetTensorTypeAndShapeInfo().GetElementType(),
            ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT2);
  uint8_t packed = 0b11'10'01'00;
  const int64_t size = 4;
  EXPECT_EQ(read(run(session, Ort::Value::CreateTensor(cpu(), &packed, 1, &size, 1,
                                                       ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT2))),
            (Floats{0, 1, 2, 3}));
}

TEST_F(Values, SequencesGoThroughAModel) {
  const std::string type = field(4, field(1, vector_type(kFloat)));
  Ort::Session session =
      open(env, model(input("x", type) + node("SequenceErase", {"x"}, "y") + output("y", type)));
  EXPECT_EQ(session.GetInputTypeInfo(0)
                .GetSequenceTypeInfo()
                .GetSequenceElementType()
                .GetTensorTypeAndShapeInfo()
                .GetElementType(),
            kFloat);
  Floats first{1, 2};
  Floats second{3};
  std::vector<Ort::Value> items;
  items.push_back(lend(first));
  items.push_back(lend(second));
  const Ort::Value y = run(session, Ort::Value::CreateSequence(items));
  EXPECT_EQ(y.GetTypeInfo().GetONNXType(), ONNX_TYPE_SEQUENCE);
  ASSERT_EQ(y.GetCount(), 1U);
  EXPECT_EQ(read(y.GetValue(0, allocator)), first);

  Shape integers{1};
  items.push_back(lend(integers));
  EXPECT_NE(error_of([&] { Ort::Value::CreateSequence(items); }), "no error");
}

TEST_F(Values, AClassifiersMapsCanBeRead) {
  const std::string labels =
      field(5, field(1, "classlabels_int64s") + field(8, 4) + field(8, 9) + field(20, 7));
  const std::string maps =
      field(4, field(1, field(5, field(1, kInt64) + field(2, field(1, field(1, kFloat))))));
  Ort::Session session = open(
      env,
      model(input("x") + node("ZipMap", {"x"}, "y", labels + field(7, "ai.onnx.ml")) + output("y", maps)));
  const Ort::TypeInfo item = session.GetOutputTypeInfo(0).GetSequenceTypeInfo().GetSequenceElementType();
  EXPECT_EQ(item.GetMapTypeInfo().GetMapKeyType(), kInt64);
  EXPECT_EQ(item.GetMapTypeInfo().GetMapValueType().GetTensorTypeAndShapeInfo().GetElementType(), kFloat);

  Floats scores{0.25, 0.75};
  const Ort::Value map = run(session, lend(scores)).GetValue(0, allocator);
  EXPECT_EQ(map.GetTypeInfo().GetONNXType(), ONNX_TYPE_MAP);
  EXPECT_EQ(map.GetCount(), 2U);
  EXPECT_EQ(read<int64_t>(map.GetValue(0, allocator)), (Shape{4, 9}));
  EXPECT_EQ(read(map.GetValue(1, allocator)), scores);
}

TEST_F(Values, AMapIsSortedAndKeepsTheFirstOfEqualKeys) {
  Shape keys{7, 2, 7};
  Floats values{1, 2, 3};
  const Ort::Value map = Ort::Value::CreateMap(lend(keys), lend(values));
  values[0] = 0;
  EXPECT_EQ(read<int64_t>(map.GetValue(0, allocator)), (Shape{2, 7}));
  EXPECT_EQ(read(map.GetValue(1, allocator)), (Floats{2, 1}));
}

TEST_F(Values, AnOptionalMayBeLeftOut) {
  const std::string type = field(9, field(1, vector_type(kFloat)));
  Ort::Session session =
      open(env, model(input("x", type) + node("Identity", {"x"}, "y") + output("y", type)));
  const Ort::TypeInfo declared = session.GetInputTypeInfo(0);
  EXPECT_EQ(declared.GetONNXType(), ONNX_TYPE_OPTIONAL);
  EXPECT_EQ(declared.GetOptionalTypeInfo().GetOptionalElementType().GetONNXType(), ONNX_TYPE_TENSOR);
  Floats numbers{5};
  EXPECT_EQ(read(run(session, lend(numbers))), numbers);
  const char* y = "y";
  EXPECT_FALSE(session.Run({}, nullptr, nullptr, 0, &y, 1).front().HasValue());
}

TEST_F(Values, MemoryInfosDescribeAndCompare) {
  const Ort::MemoryInfo cuda("Cuda", OrtDeviceAllocator, 1, OrtMemTypeDefault);
  EXPECT_EQ(cuda.GetDeviceType(), OrtMemoryInfoDeviceType_GPU);
  EXPECT_EQ(cuda.GetDeviceId(), 1);
  EXPECT_EQ(cuda.GetVendorId(), 0x10deU);
  EXPECT_FALSE(cuda == cpu());
  EXPECT_TRUE(cpu() == cpu());
  EXPECT_EQ(allocator.GetInfo().GetAllocatorName(), "Cpu");
  EXPECT_EQ(allocator.GetInfo().GetAllocatorType(), OrtDeviceAllocator);
  EXPECT_FALSE(allocator.GetInfo() == cpu());
  EXPECT_HAS(error_of([] { Ort::MemoryInfo("Abacus", OrtDeviceAllocator, 0, OrtMemTypeDefault); }), "2: ");
}

TEST_F(Values, KeyValuePairsAreKept) {
  Ort::KeyValuePairs pairs;
  pairs.Add("a", "1");
  pairs.Add("b", "2");
  pairs.Add("a", "3");
  pairs.Remove("b");
  EXPECT_EQ(pairs.GetValue("b"), nullptr);
  EXPECT_EQ(pairs.GetKeyValuePairs(), (std::unordered_map<std::string, std::string>{{"a", "3"}}));
}

TEST_F(SardonyxValues, ADevicesMemoryIsRefused) {
  Floats numbers(1);
  const Ort::MemoryInfo cuda("Cuda", OrtDeviceAllocator, 0, OrtMemTypeDefault);
  EXPECT_HAS(error_of([&] { Ort::Value::CreateTensor<float>(cuda, numbers.data(), 1, nullptr, 0); }),
             "2: No provider has the memory 'Cuda'");
}

TEST_F(SardonyxValues, MisalignedMemoryIsRead) {
  const Floats numbers(100, 2);
  std::vector<char> bytes(401);
  std::memcpy(&bytes[1], numbers.data(), 400);
  const int64_t size = 100;
  Ort::Session session = open(env, model(input("x") + node("Neg", {"x"}, "y") + output("y")));
  EXPECT_EQ(read(run(session, Ort::Value::CreateTensor(cpu(), &bytes[1], 400, &size, 1, kFloat))),
            Floats(100, -2));
}

TEST_F(SardonyxValues, ExhaustedMemoryAndNullArgumentsAreStatuses) {
  const int64_t size = 1LL << 58;
  EXPECT_HAS(error_of([&] { Ort::Value::CreateTensor<float>(allocator, &size, 1); }),
             "6: Failed to allocate memory");
  EXPECT_HAS(error_of([] { Ort::Value(nullptr).IsTensor(); }), "2: Argument 1 of IsTensor must not be null.");
}

}  // namespace
}  // namespace support
