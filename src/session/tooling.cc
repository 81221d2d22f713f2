#include "session/tooling.h"

#include "base/os/threads.h"
#include "base/thread_pool.h"
#include "kernels/simd/isa.h"
#include "kernels/simd/machine_limits.h"
#include "onnx/tensor_reader.h"
#include "providers/devices/factories.h"
#include "session/config/config.h"
#include "session/load/pipeline.h"
#include "session/plan/provider_plan.h"

#include <algorithm>
#include <set>

namespace sardonyx {

ModelSummary summarize_model(const ModelSource& source) {
  const ParsedModel parsed{ModelFile(source)};
  const onnx::ModelProto& proto = parsed.proto;
  ModelSummary summary;
  static_cast<onnx::Inventory&>(summary) = onnx::take_inventory(proto);
  parsed.bytes.require_unchanged();
  summary.ir_version = proto.ir_version;
  for (const auto& [domain, opset] : proto.opsets)
    summary.opsets[std::string(domain.empty() ? "ai.onnx" : domain)] = opset;
  summary.metadata = proto.metadata;
  std::set<std::string_view> initializers;
  for (const onnx::TensorProto& tensor : proto.graph.initializers) initializers.insert(tensor.name);
  for (const onnx::ValueInfoProto& input : proto.graph.inputs) {
    if (!initializers.contains(input.name)) summary.inputs.push_back(onnx::describe(input));
  }
  summary.outputs = transformed(proto.graph.outputs, onnx::describe);
  return summary;
}

std::string print_optimized_graph(const ModelSource& source, const Options& options) {
  const ModelFile opened(source);
  ProviderPlan plan(opened, options);
  return load_by_plan(plan, [&] {
    const Options joined = plan.options();
    const ProviderChain providers(plan.links(), joined, log_of(joined));
    return to_text(Pipeline(opened, joined, providers).model().graph);
  });
}

std::vector<RowFate> trace_model_rows(const ModelSource& source, const Options& options,
                                      const std::vector<std::string>& batched) {
  ParsedModel parsed{ModelFile(source)};
  const auto model = onnx::import_model(parsed.proto, parsed.bytes, import_settings(parsed, options));
  std::vector<ValueInfo> declared = model->inputs;
  declared.insert(declared.end(), model->overridable_initializers.begin(),
                  model->overridable_initializers.end());

  std::vector<Edge*> inputs;
  Dim row_count = new_row_count(model->symbols);
  for (size_t i = 0; i < declared.size(); ++i) {
    if (std::ranges::count(batched, declared[i].name) == 0) continue;
    Edge* input = inputs.emplace_back(model->graph.inputs()[i]);
    require(input->type.rank() > 0, "input '{}' declares no axes", declared[i].name);
    if (input->type.shape->front().is_number()) row_count = input->type.shape->front();
  }
  for (Edge* input : inputs) input->type.shape->front() = row_count;
  // This level works the shapes out, and leaves the operators as the model has them.
  Optimizer({OptimizationLevel::kBasic}, model->symbols, parsed.bytes)
      .optimize(model->graph, Stage::kSimplify);
  return trace_rows(model->graph, {inputs.begin(), inputs.end()}, row_count);
}

std::vector<std::pair<std::string, Tensor>> float_initializers(const ModelSource& source,
                                                               int64_t most_elements) {
  using enum ElementType;
  ParsedModel parsed{ModelFile(source)};
  onnx::TensorReader reader(parsed.bytes, parsed.path);
  std::vector<std::pair<std::string, Tensor>> found;
  for (const onnx::TensorProto& proto : parsed.proto.graph.initializers) {
    const auto type = static_cast<ElementType>(proto.data_type);
    if (type != kFloat && type != kDouble && type != kFloat16 && type != kBfloat16) continue;
    if (const Tensor value = reader.read(proto); value.size() <= most_elements)
      found.emplace_back(proto.name, value.clone());
  }
  parsed.bytes.require_unchanged();
  return found;
}

std::pair<std::string, Tensor> read_tensor_proto(std::span<const std::byte> bytes) {
  const onnx::TensorProto proto =
      onnx::parse_tensor({std::string_view(reinterpret_cast<const char*>(bytes.data()), bytes.size())});
  SourceBytes source;
  return {std::string(proto.name), onnx::TensorReader(source).read(proto).clone()};
}

std::vector<std::pair<std::string, std::string>> operator_names() {
  return transformed(all_ops(),
                     [](auto* op) { return std::pair<std::string, std::string>(op->domain, op->name); });
}

std::vector<std::string> available_providers() { return provider_names(); }

std::vector<std::string> supported_instruction_sets() {
  const std::vector<std::string_view> names = kernels::supported_isas();
  return {names.begin(), names.end()};
}

std::string active_instruction_set() { return std::string(kernels::active_isa()); }

int default_thread_count() { return os::cpu_budget(); }

MachineLimits measure_machine_limits(int threads) {
  require(threads >= 1 && threads <= 1024, "The number of threads must be from 1 to 1024, but is {}.",
          threads);
  ThreadPool pool({threads});
  Workspace workspace(&pool);
  return {kernels::measure_peak_flops(workspace), kernels::measure_read_bandwidth(workspace)};
}

MachineLimits measure_device_limits(std::string_view provider, size_t device) {
  const SharedFactory factory = find_provider_factory(provider);
  require(factory != nullptr && device < offer_of(*factory).devices.size(), "{} has no device {}.", provider,
          device);
  const std::optional<MachineLimits> limits = factory->measure_limits(device);
  require(limits.has_value(), "{} cannot measure its devices.", provider);
  return *limits;
}

}  // namespace sardonyx
