#include "onnx/raw_fields.h"

#include <protozero/pbf_reader.hpp>

#include "base/error.h"

namespace sardonyx::onnx {

Content content_of(Content message, uint32_t field) {
  using enum Content;
  struct Step {
    Content message;
    uint8_t field;
    Content content;
  };
  static constexpr Step kSteps[] = {{kModel, 25, kFunction},     {kFunction, 7, kNode},
                                    {kFunction, 11, kAttribute}, {kGraph, 1, kNode},
                                    {kGraph, 5, kTensor},        {kGraph, 15, kSparseTensor},
                                    {kNode, 5, kAttribute},      {kAttribute, 5, kTensor},
                                    {kAttribute, 6, kGraph},     {kAttribute, 22, kSparseTensor},
                                    {kSparseTensor, 1, kTensor}, {kSparseTensor, 2, kTensor}};
  for (const Step& step : kSteps) {
    if (step.message == message && step.field == field) return step.content;
  }
  return kOther;
}

void for_each_raw_field(const MessageParts& message, FunctionRef<void(const RawField&)> visit) {
  try {
    for (std::string_view rest : message) {
      for (protozero::pbf_reader reader(rest.data(), rest.size()); reader.next();) {
        std::string_view content;
        const uint32_t number = reader.tag();
        if (reader.wire_type() == protozero::pbf_wire_type::length_delimited) {
          const protozero::data_view view = reader.get_view();
          content = {view.data(), view.size()};
        } else {
          reader.skip();
        }
        const size_t length = rest.size() - reader.length();
        visit({number, rest.substr(0, length), content});
        rest.remove_prefix(length);
      }
    }
  } catch (const protozero::exception&) {
    fail(ErrorCode::kInvalidProtobuf, "Cannot save the model, since part of it is not valid protobuf.");
  }
}

MessageParts contents_of(const MessageParts& message, uint32_t number) {
  MessageParts contents;
  for_each_raw_field(message, [&](const RawField& field) {
    if (field.number == number) contents.push_back(field.content);
  });
  return contents;
}

}  // namespace sardonyx::onnx
