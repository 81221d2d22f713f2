#pragma once

#include <protozero/pbf_writer.hpp>
#include <string>
#include <vector>

namespace support {

using Strings = std::vector<std::string>;

// A protobuf message is its fields, one after another; the numbers are those of onnx.proto.
inline std::string field(uint32_t number, const std::string& bytes) {
  std::string message;
  protozero::pbf_writer(message).add_string(number, bytes);
  return message;
}
inline std::string field(uint32_t number, int64_t value) {
  std::string message;
  protozero::pbf_writer(message).add_int64(number, value);
  return message;
}

inline std::string node(const std::string& op, const Strings& inputs, const std::string& result,
                        const std::string& more_fields = "") {
  std::string fields = field(2, result) + field(3, result + "_node") + field(4, op) + more_fields;
  for (const std::string& name : inputs) fields += field(1, name);
  return field(1, fields);
}
inline std::string model(const std::string& graph, const std::string& more_fields = "") {
  return field(1, 11) + field(7, graph + field(2, "the graph")) + field(8, field(2, 23)) +
         field(8, field(1, "ai.onnx.ml") + field(2, 3)) + more_fields;
}

}  // namespace support
