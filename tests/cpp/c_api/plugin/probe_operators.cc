// Custom operators for the tests, in the domain "probe". Each says what it does where `all_operators` lists
// it.

#define ORT_API_MANUAL_INIT
#include <onnxruntime_cxx_api.h>

#include <atomic>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <functional>
#include <sstream>

namespace {

using Type = ONNXTensorElementDataType;
using Context = Ort::KernelContext;
using Kernel = std::function<void(Context)>;
using Info = Ort::ConstKernelInfo;

constexpr Type kAny = ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED;
constexpr Type kFloat = ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT;
constexpr Type kInt64 = ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64;
constexpr Type kString = ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING;

struct Parameter {
  Type type;
  OrtCustomOpInputOutputCharacteristic kind = INPUT_OUTPUT_REQUIRED;
};

template <class Body>
OrtStatus* guarded(const Body& body) {
  try {
    body();
    return nullptr;
  } catch (const Ort::Exception& error) {
    return Ort::Status(error).release();
  }
}

struct Operator : OrtCustomOp {
  static const Operator& of(const OrtCustomOp* op) { return *static_cast<const Operator*>(op); }

  Operator(const char* op_name, std::vector<Parameter> takes, std::vector<Parameter> gives,
           Kernel (*maker)(Info))
      : OrtCustomOp{}, name(op_name), inputs(std::move(takes)), outputs(std::move(gives)), make(maker) {
    using Op = const OrtCustomOp*;
    version = ORT_API_VERSION;
    GetName = [](Op op) { return of(op).name; };
    GetExecutionProviderType = [](Op op) { return of(op).provider; };
    GetInputTypeCount = [](Op op) { return of(op).inputs.size(); };
    GetOutputTypeCount = [](Op op) { return of(op).outputs.size(); };
    GetInputType = [](Op op, size_t i) { return of(op).inputs[i].type; };
    GetOutputType = [](Op op, size_t i) { return of(op).outputs[i].type; };
    GetInputCharacteristic = [](Op op, size_t i) { return of(op).inputs[i].kind; };
    GetOutputCharacteristic = [](Op op, size_t i) { return of(op).outputs[i].kind; };
    GetInputMemoryType = [](Op, size_t) { return OrtMemTypeDefault; };
    GetVariadicInputMinArity = GetVariadicOutputMinArity = [](Op) { return 1; };
    GetVariadicInputHomogeneity = GetVariadicOutputHomogeneity = [](Op) { return 0; };
    GetStartVersion = [](Op op) { return of(op).opsets.first; };
    GetEndVersion = [](Op op) { return of(op).opsets.second; };
    CreateKernel = [](Op op, const OrtApi*, const OrtKernelInfo* info) -> void* {
      return new Kernel(of(op).make(Info(info)));
    };
    CreateKernelV2 = [](Op op, const OrtApi* api, const OrtKernelInfo* info, void** kernel) {
      return guarded([&] { *kernel = op->CreateKernel(op, api, info); });
    };
    KernelCompute = [](void* kernel, OrtKernelContext* context) {
      (*static_cast<Kernel*>(kernel))(Context(context));
    };
    KernelComputeV2 = [](void* kernel, OrtKernelContext* context) {
      return guarded([&] { (*static_cast<Kernel*>(kernel))(Context(context)); });
    };
    KernelDestroy = [](void* kernel) { delete static_cast<Kernel*>(kernel); };
  }

  const char* name;
  std::vector<Parameter> inputs;
  std::vector<Parameter> outputs;
  Kernel (*make)(Info);
  const char* provider = nullptr;
  std::pair<int, int> opsets{1, 1000};
};

std::vector<int64_t> shape_of(Ort::ConstValue value) { return value.GetTensorTypeAndShapeInfo().GetShape(); }

template <class T>
void give(Context context, size_t output, T value) {
  *context.GetOutput(output, {1}).GetTensorMutableData<T>() = value;
}

template <int64_t kNumber>
Kernel give_number(Info /*info*/) {
  return [](Context context) { give(context, 0, kNumber); };
}

void copy(Context context, size_t input, size_t output) {
  const Ort::ConstValue from = context.GetInput(input);
  Ort::UnownedValue to = context.GetOutput(output, shape_of(from));
  const Ort::TensorTypeAndShapeInfo type = from.GetTensorTypeAndShapeInfo();
  if (type.GetElementType() == kString) {
    for (size_t i = 0; i < type.GetElementCount(); ++i)
      to.FillStringTensorElement(from.GetStringTensorElement(i).c_str(), i);
  } else if (type.GetElementCount() > 0) {
    std::memcpy(to.GetTensorMutableRawData(), from.GetTensorRawData(), from.GetTensorSizeInBytes());
  }
}

Kernel copy_reversed(Info /*info*/) {
  return [](Context context) {
    for (size_t i = 0; i < context.GetInputCount(); ++i) copy(context, context.GetInputCount() - 1 - i, i);
  };
}

/// The attribute `announce` says which shape: the input's, "wrong" or none, by "failing".
OrtStatus* announce(const OrtCustomOp* /*op*/, OrtShapeInferContext* raw) {
  Ort::ShapeInferContext context(&Ort::GetApi(), raw);
  const std::string how = context.GetAttrString("announce");
  // As in onnxruntime_lite_custom_op.h, the status is released on the way out.
  if (how == "failing") return Ort::Status("No idea.", ORT_FAIL);
  Ort::ShapeInferContext::Shape shape = context.GetInputShape(0);
  if (how == "wrong") shape.back() = int64_t{7};
  return context.SetOutputShape(0, shape, kFloat);
}

template <class T>
std::ostream& operator<<(std::ostream& text, const std::vector<T>& items) {
  for (const T& item : items) text << item << ',';
  return text;
}

Kernel describe(Info original) {
  const Ort::KernelInfo info = original.Copy();
  std::ostringstream text;
  const auto say = [&](const char* what, const auto& read) {
    text << what << '=';
    try {
      text << read();
    } catch (const Ort::Exception& error) {
      text << "error" << error.GetOrtErrorCode();
    }
    text << ' ';
  };
  say("node", [&] { return info.GetNodeName(); });
  say("op", [&] { return info.GetOperatorDomain() + "." + info.GetOperatorType(); });
  say("since", [&] { return info.GetOperatorSinceVersion(); });
  say("i", [&] { return info.GetAttribute<int64_t>("i"); });
  say("f", [&] { return info.GetAttribute<float>("f"); });
  say("s", [&] { return info.GetAttribute<std::string>("s"); });
  say("is", [&] { return info.GetAttributes<int64_t>("is"); });
  say("fs", [&] { return info.GetAttributes<float>("fs"); });
  say("t", [&] {
    return info.GetTensorAttribute("t", Ort::AllocatorWithDefaultOptions()).GetTensorData<float>()[1];
  });
  say("missing", [&] { return info.GetAttribute<int64_t>("missing"); });
  say("mistyped", [&] { return info.GetAttribute<int64_t>("s"); });
  say("entry", [&] { return std::string(info.GetConfigEntries().GetValue("probe.entry")); });
  std::vector<Ort::ConstValue> constants;
  for (size_t i = 0; i < info.GetInputCount(); ++i) {
    const Ort::TypeInfo type = info.GetInputTypeInfo(i);
    text << info.GetInputName(i) << ':' << type.GetTensorTypeAndShapeInfo().GetElementType() << ':'
         << type.GetTensorTypeAndShapeInfo().GetShape() << ' ';
    int is_constant = 0;
    const Ort::ConstValue constant = info.GetTensorConstantInput(i, &is_constant);
    if (is_constant != 0) constants.push_back(constant);
  }
  say("beyond", [&] { return info.GetInputName(info.GetInputCount()); });
  text << info.GetOutputName(0) << ':'
       << info.GetOutputTypeInfo(0).GetTensorTypeAndShapeInfo().GetElementType();
  // The constants are read in each run, long after the model's file has been closed.
  return [said = text.str(), constants](Context context) {
    std::string all = said;
    for (const Ort::ConstValue& constant : constants)
      all += " " + std::to_string(constant.GetTensorData<int64_t>()[0]);
    context.GetOutput(0, {1}).FillStringTensorElement(all.c_str(), 0);
  };
}

Kernel tell_what_is_given(Info /*info*/) {
  return [](Context context) {
    int64_t mask = 0;
    for (size_t i = 0; i < 3; ++i) mask |= context.GetInput(i) != nullptr ? 1 << i : 0;
    give(context, 0, mask);
    if (context.GetOutput(1, {1}) != nullptr) give(context, 1, mask);
  };
}

Kernel square_in_parallel(Info /*info*/) {
  return [](Context context) {
    const std::vector<int64_t> shape = shape_of(context.GetInput(0));
    std::pair arrays(context.GetInput(0).GetTensorData<float>(),
                     context.GetOutput(0, shape).GetTensorMutableData<float>());
    const auto square = [](void* state, size_t i) {
      const auto [x, y] = *static_cast<decltype(arrays)*>(state);
      y[i] = x[i] * x[i];
    };
    context.ParallelFor(square, shape[0], 7, &arrays);
  };
}

Kernel misbehave(Info info) {
  const std::string how = info.GetAttribute<std::string>("how");
  if (how == "at_creation") throw Ort::Exception("It cannot be created.", ORT_FAIL);
  return [how](Context context) {
    if (*context.GetInput(0).GetTensorData<float>() > 0) return give(context, 0, 1.0F);
    if (how == "status") throw Ort::Exception("It is not positive.", ORT_INVALID_ARGUMENT);
    if (how == "exception") throw std::runtime_error("It is not positive.");
    if (how == "negative_size") context.GetOutput(0, {-3});
    if (how == "two_shapes") context.GetOutput(0, {1}), context.GetOutput(0, {2});
  };
}

std::deque<Operator> all_operators() {
  std::deque<Operator> ops;
  const auto add = [&](const char* name, std::vector<Parameter> inputs, std::vector<Parameter> outputs,
                       Kernel (*make)(Info)) -> Operator& {
    return ops.emplace_back(name, std::move(inputs), std::move(outputs), make);
  };
  // How often any such node has run.
  add("Count", {{kFloat}}, {{kInt64}}, [](Info) -> Kernel {
    static std::atomic<int64_t> calls;
    return [](Context context) { give(context, 0, ++calls); };
  });
  // How often this node has run.
  add("Age", {{kFloat}}, {{kInt64}}, [](Info) -> Kernel {
    return [calls = int64_t{0}](Context context) mutable { give(context, 0, ++calls); };
  });
  // The number of its input's type.
  add("TypeOf", {{kFloat}}, {{kInt64}}, give_number<kFloat>);
  add("TypeOf", {{kString}}, {{kInt64}}, give_number<kString>);
  // The first opset of its form.
  add("Form", {{kFloat}}, {{kInt64}}, give_number<2>).opsets = {2, 3};
  add("Form", {{kFloat}}, {{kInt64}}, give_number<4>).opsets = {4, 1000};
  // These give their inputs, last first.
  add("Copy", {{kAny}}, {{kAny}}, copy_reversed);
  add("Reverse", {{kAny, INPUT_OUTPUT_VARIADIC}}, {{kAny, INPUT_OUTPUT_VARIADIC}}, copy_reversed);
  add("Announced", {{kFloat}}, {{kFloat}}, copy_reversed).InferOutputShapeFn = announce;
  // What its kernel has learned of the node.
  add("Describe", {{kAny, INPUT_OUTPUT_VARIADIC}}, {{kString}}, describe);
  // A bit for each input that it has.
  add("Given", {{kFloat}, {kFloat, INPUT_OUTPUT_OPTIONAL}, {kFloat, INPUT_OUTPUT_OPTIONAL}},
      {{kInt64}, {kInt64, INPUT_OUTPUT_OPTIONAL}}, tell_what_is_given);
  add("Square", {{kFloat}}, {{kFloat}}, square_in_parallel);
  // Fails as its attribute `how` says, unless its input is positive.
  add("Misbehave", {{kFloat}}, {{kFloat}}, misbehave);
  add("Elsewhere", {{kFloat}}, {{kInt64}}, give_number<0>).provider = "CUDAExecutionProvider";
  // From before the members that would abort.
  Operator& old = add("Old", {{kFloat}}, {{kInt64}}, give_number<13>);
  old.version = 13;
  old.KernelComputeV2 = [](void*, OrtKernelContext*) -> OrtStatus* { std::abort(); };
  old.InferOutputShapeFn = [](const OrtCustomOp*, OrtShapeInferContext*) -> OrtStatus* { std::abort(); };
  old.GetStartVersion = [](const OrtCustomOp*) -> int { std::abort(); };
  return ops;
}

void add_domain(OrtSessionOptions* options, const char* name, const std::deque<Operator>& ops) {
  static auto* const domains = new std::deque<Ort::CustomOpDomain>;
  Ort::CustomOpDomain& domain = domains->emplace_back(name);
  for (const Operator& op : ops) domain.Add(&op);
  Ort::ThrowOnError(Ort::GetApi().AddCustomOpDomain(options, domain));
}

}  // namespace

/// The config entry probe.domain asks for a Relu and a Gelu in that domain too, which copy. probe.refuse
/// makes this fail.
extern "C" [[gnu::visibility("default")]] OrtStatus* RegisterCustomOps(OrtSessionOptions* options,
                                                                       const OrtApiBase* base) {
  Ort::InitApi(base->GetApi(ORT_API_VERSION));
  return guarded([&] {
    static const auto* const ops = new std::deque(all_operators());
    static const auto* const namesakes = new std::deque<Operator>{
        {"Relu", {{kFloat}}, {{kFloat}}, copy_reversed}, {"Gelu", {{kFloat}}, {{kFloat}}, copy_reversed}};
    add_domain(options, "probe", *ops);
    const Ort::ConstSessionOptions settings(options);
    if (settings.HasConfigEntry("probe.refuse")) throw Ort::Exception("It was told to refuse.", ORT_FAIL);
    if (settings.HasConfigEntry("probe.domain"))
      add_domain(options, settings.GetConfigEntry("probe.domain").c_str(), *namesakes);
  });
}
