#pragma once

#include <optional>
#include <span>
#include <string>

#include "onnx/message.h"
#include "onnx/revision.h"

namespace sardonyx::onnx {

/// A model as its file has it, and what is to change.
struct RevisedModel {
  std::string_view bytes;
  const ModelProto& proto;
  const Revision& revision;
  /// For the tensors of attributes and functions that lie in other files.
  TensorReader& tensors;
  /// These replace initializers by name.
  const std::map<std::string, Tensor>& given;
  /// An input's free dimensions take the sizes that it has here.
  std::span<const ValueInfo> inputs;
};

/// Which tensors go into a file of their own.
struct ExternalData {
  /// Relative to the model's folder.
  std::string location;
  int64_t least_bytes;
};

struct EncodedModel {
  Message model;
  /// Empty unless some tensor is external.
  Message data;
};

/// Whatever the revision leaves alone is copied field by field. The result needs none of the source's files.
EncodedModel encode(const RevisedModel& model, const std::optional<ExternalData>& external);

}  // namespace sardonyx::onnx
