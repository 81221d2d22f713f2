// A custom operator that counts letters in strings. It is written against ONNX Runtime's headers, and loads
// in Sardonyx and in ONNX Runtime alike.

#define ORT_API_MANUAL_INIT  // The API comes from whichever runtime loads us.
#include <onnxruntime_lite_custom_op.h>

#include <algorithm>
#include <memory>
#include <string>

namespace {

/// Gives each string a row, with a column for each byte of the attribute `letters`.
class CountLetters {
 public:
  CountLetters(const OrtApi* /*api*/, const OrtKernelInfo* info)
      : letters_(Ort::ConstKernelInfo(info).GetAttribute<std::string>("letters")) {}

  /// Optional. With shapes known at load, the nodes that follow can be optimised.
  static Ort::Status InferOutputShape(Ort::ShapeInferContext& context) {
    Ort::ShapeInferContext::Shape shape = context.GetInputShape(0);
    shape.emplace_back(static_cast<int64_t>(context.GetAttrString("letters").size()));
    return context.SetOutputShape(0, shape, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT);
  }

  /// Several threads may be in here at once.
  Ort::Status Compute(const Ort::Custom::Tensor<std::string>& texts, Ort::Custom::Tensor<float>& counts) {
    std::vector<int64_t> shape = texts.Shape();
    shape.push_back(static_cast<int64_t>(letters_.size()));
    float* count = counts.Allocate(shape);
    for (const std::string& text : texts.Data()) {
      for (const char letter : letters_)
        *count++ = static_cast<float>(std::count(text.begin(), text.end(), letter));
    }
    return Ort::Status(nullptr);
  }

 private:
  std::string letters_;
};

Ort::CustomOpDomain make_domain() {
  static const std::unique_ptr<Ort::Custom::OrtLiteCustomOp> count_letters(
      Ort::Custom::CreateLiteCustomOp<CountLetters>("CountLetters", "CPUExecutionProvider"));
  Ort::CustomOpDomain domain("com.example");
  domain.Add(count_letters.get());
  return domain;
}

}  // namespace

extern "C" [[gnu::visibility("default")]] OrtStatus* RegisterCustomOps(OrtSessionOptions* options,
                                                                       const OrtApiBase* base) {
  Ort::InitApi(base->GetApi(ORT_API_VERSION));
  // The domain and its operators must outlive every session.
  static auto* const domain = new Ort::CustomOpDomain(make_domain());
  return Ort::GetApi().AddCustomOpDomain(options, *domain);
}
