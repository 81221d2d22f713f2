#include "models.h"

#include <protozero/pbf_writer.hpp>

namespace sardonyx::testing {
namespace {

using Writer = protozero::pbf_writer;

void add_input(Writer& graph) {
  Writer info(graph, 11);
  info.add_string(1, "x");
  Writer type(info, 2);
  Writer tensor(type, 1);
  tensor.add_int32(1, 1);
  Writer shape(tensor, 2);
  Writer(shape, 1).add_string(2, "rows");
  Writer(shape, 1).add_int64(1, kWidth);
}

void add_nodes(Writer& graph, const std::vector<NodeText>& nodes, std::vector<std::string> outputs) {
  for (const NodeText& text : nodes) {
    Writer node(graph, 1);
    for (const std::string& input : text.inputs) node.add_string(1, input);
    node.add_string(2, text.output);
    node.add_string(3, text.output);
    node.add_string(4, text.op);
    for (size_t i = 0; i < text.branches.size(); ++i) {
      Writer attribute(node, 5);
      attribute.add_string(1, i == 0 ? "then_branch" : "else_branch");
      attribute.add_int32(20, 5);
      Writer branch(attribute, 6);
      add_nodes(branch, text.branches[i], {});
    }
  }
  if (outputs.empty()) outputs = {nodes.back().output};
  for (const std::string& output : outputs) Writer(graph, 12).add_string(1, output);
}

}  // namespace

std::string model_bytes(const std::vector<NodeText>& nodes, std::vector<std::string> outputs) {
  std::string bytes;
  Writer model(bytes);
  model.add_int64(1, 10);
  model.add_string(2, "a test");
  {
    Writer graph(model, 7);
    add_input(graph);
    add_nodes(graph, nodes, std::move(outputs));
  }
  Writer(model, 8).add_int64(2, 21);
  return bytes;
}

Session open(const std::string& model, const Options& options) {
  return Session::from_bytes(std::as_bytes(std::span(model)), options);
}

std::vector<float> results_of(const Session& session) {
  std::vector<float> x(kWidth * kWidth);
  for (size_t i = 0; i < x.size(); ++i) x[i] = (static_cast<float>(i) - 6) / 16;
  std::vector<float> results;
  for (const Value& output : session.run({{"x", Tensor::of({kWidth, kWidth}, x)}})) {
    const std::span<const float> values = output.tensor().values<float>();
    results.insert(results.end(), values.begin(), values.end());
  }
  return results;
}

}  // namespace sardonyx::testing
