#include "onnx/ort_format/adapter.h"

#include "base/error.h"
#include "onnx/ort_format/flatbuffer.h"
#include "onnx/tensor_reader.h"

namespace sardonyx::onnx {
namespace {

std::vector<NamedValue> read_parameters(std::string_view bytes) {
  enum { kFormatVersion, kParameters = 3 };
  enum { kName, kSizes, kType, kElements };
  require(bytes.size() >= 8 && bytes.substr(4, 4) == "TORT", "it is no .onnx_adapter file");
  FlatBuffer buffer(bytes);
  const FlatTable adapter = buffer.root();
  const auto version = adapter.scalar<int32_t>(kFormatVersion);
  require(version == 1, "its format has the version {}, and only 1 is known", version);
  SourceBytes source;
  TensorReader reader(source);
  std::vector<NamedValue> parameters;
  for (const FlatTable& parameter : adapter.tables(kParameters)) {
    TensorProto stored;
    stored.name = parameter.text(kName);
    stored.data_type = parameter.scalar<int32_t>(kType);
    stored.dims = parameter.integers(kSizes);
    stored.raw_data = parameter.elements(kElements, 1);
    parameters.push_back({std::string(stored.name), reader.read(stored).clone()});
  }
  return parameters;
}

}  // namespace

std::vector<NamedValue> read_adapter(std::string_view bytes, std::string_view origin) {
  try {
    return read_parameters(bytes);
  } catch (const Error& error) {
    fail(error.code(), "Cannot load the adapter in {}: {}", origin, error.what());
  }
}

}  // namespace sardonyx::onnx
