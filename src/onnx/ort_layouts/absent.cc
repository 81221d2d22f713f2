// Stands in for the rest of this folder in a reduced build whose config names none of its operators.

#include "onnx/ort_layouts/ort_layouts.h"

namespace sardonyx::onnx {

std::span<const OpDef> layout_ops() { return {}; }

std::optional<std::string> restore_standard_layout(Graph& /*graph*/, const SourceBytes& /*source*/,
                                                   BlockSizes /*sizes*/) {
  return std::nullopt;
}

}  // namespace sardonyx::onnx
