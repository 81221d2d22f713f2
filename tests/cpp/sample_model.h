#pragma once

#include <sardonyx/sardonyx.h>

#include <protozero/pbf_writer.hpp>

namespace sardonyx {

inline void add_float_vector(protozero::pbf_writer& graph, protozero::pbf_tag_type field, const char* name) {
  protozero::pbf_writer info(graph, field);
  info.add_string(1, name);
  protozero::pbf_writer type(info, 2);
  protozero::pbf_writer tensor(type, 1);
  tensor.add_int32(1, 1);
  protozero::pbf_writer shape(tensor, 2);
  protozero::pbf_writer(shape, 1).add_string(2, "n");
}

/// `sum = a + b` and `quotient = a / b`, on float vectors.
inline Session arithmetic(const Options& options = {}) {
  std::string bytes;
  protozero::pbf_writer model(bytes);
  model.add_int64(1, 10);
  model.add_string(2, "a test");
  {
    protozero::pbf_writer graph(model, 7);
    for (const auto& [op, output] : {std::pair{"Add", "sum"}, std::pair{"Div", "quotient"}}) {
      add_float_vector(graph, 12, output);
      protozero::pbf_writer node(graph, 1);
      node.add_string(1, "a");
      node.add_string(1, "b");
      node.add_string(2, output);
      node.add_string(4, op);
    }
    add_float_vector(graph, 11, "a");
    add_float_vector(graph, 11, "b");
  }
  protozero::pbf_writer(model, 8).add_int64(2, 21);
  return Session::from_bytes(std::as_bytes(std::span(bytes)), options);
}

inline Tensor floats(const std::vector<float>& values) { return Tensor::of({std::ssize(values)}, values); }

}  // namespace sardonyx
