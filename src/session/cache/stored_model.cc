#include "session/cache/stored_model.h"

#include "base/float_mode.h"
#include "session/cache/stored_graph.h"
#include "session/cache/tables.h"

namespace sardonyx::cache {

void transfer(Archive& archive, Dimension& dimension) {
  auto& [size, name] = dimension;
  archive(size, name);
}

void transfer(Archive& archive, ValueInfo& info) {
  auto& [name, type, element_type, shape] = info;
  archive(name, type, element_type, shape);
}

void transfer(Archive& archive, Metadata& metadata) {
  auto& [producer, producer_version, graph, graph_description, domain, description, version, custom] =
      metadata;
  archive(producer, producer_version, graph, graph_description, domain, description, version, custom);
}

void transfer(Archive& archive, RewriteNote& note) {
  auto& [rule, node, declined_because] = note;
  archive(rule, node, declined_because);
}

void transfer(Archive& archive, NodePlacement& node) {
  auto& [name, op_type, domain, provider, reason, subgraph, partition] = node;
  archive(name, op_type, domain, provider, reason, subgraph, partition);
}

void transfer(Archive& archive, Placement& placement) {
  [[maybe_unused]] auto& [nodes, links, copies, fallbacks, unplaced] = placement;  // The CPU needs no copies.
  archive(nodes, links, fallbacks, unplaced);
}

namespace {

/// What an `Interface` is made from, but for the graph.
void transfer_interface(Archive& archive, onnx::Model& model) {
  archive(model.symbols, model.inputs, model.overridable_initializers, model.defaults, model.outputs);
}

/// The bindings that are left unused are made anew by each load.
void transfer_facts(Archive& archive, CompiledModel& compiled) {
  [[maybe_unused]] auto& [interface, metadata, rewrites, growing_inputs, data_files, placement,
                          draws_from_seed, program, mapped] = compiled;
  archive(metadata, rewrites, growing_inputs, placement, draws_from_seed);
}

class MappedEntry final : public MappedWeights {
 public:
  MappedEntry(std::shared_ptr<const Entry> entry, std::filesystem::path path)
      : entry_(std::move(entry)), path_(std::move(path)) {}

  std::optional<uint64_t> sound_state() const override {
    const std::optional<uint64_t> state = entry_->sound_state();
    // Damage to a table would pass the next load too.
    if (!state && !is_removed_.exchange(true)) Folder::remove(path_);
    return state;
  }
  bool is_still(uint64_t state) const override { return entry_->is_still(state); }

 private:
  std::shared_ptr<const Entry> entry_;
  std::filesystem::path path_;
  mutable std::atomic<bool> is_removed_ = false;
};

}  // namespace

RecordedModel::RecordedModel(Pipeline& pipeline, ThreadPool& pool)
    : weights_(pipeline.source(), pool), compiled_(describe_model(pipeline)) {
  Archive model;
  transfer_interface(model, pipeline.model());
  write_graph(model, pipeline.model().graph, [&](const Edge& edge) { return weights_.number_of(edge); });
  transfer_facts(model, *compiled_);
  model.write(pipeline.warnings());
  compiled_->program = pipeline.compile(weights_);
  Archive index;
  index(weights_.index());
  description_ = index.written() + model.written();
}

void RecordedModel::write(const Folder& folder, const std::filesystem::path& entry, std::string_view label) {
  Content& content = weights_.content();
  content.description = description_;
  folder.write(entry, content, label);
}

RestoredModel restore_model(const std::shared_ptr<Entry>& entry, const std::filesystem::path& path,
                            const ProviderChain& providers) {
  const FloatModeScope mode(false);  // As when the kernels were first prepared.
  const std::string description = entry->take_description();
  Archive archive(description);
  WeightReplayer weights(entry, archive.read<WeightIndex>());
  entry->close_if_copied();
  onnx::Model model;
  transfer_interface(archive, model);
  read_graph(archive, model.graph, [&](uint32_t number, ElementType type, Shape shape) {
    return weights.constant(number, type, std::move(shape));
  });
  auto compiled = std::make_unique<CompiledModel>(CompiledModel{Interface(model)});
  transfer_facts(archive, *compiled);
  const auto make_kernel = [&](Node& node) {
    const Provider& cpu = providers.cpu();
    node.provider = &cpu;
    return Program::MadeKernel{checking_rows(cpu.compile(node), node, *entry), cpu.name()};
  };
  compiled->program = Program::compile(model.graph, model.symbols, make_kernel, weights);
  weights.finish();
  if (!entry->is_copied()) compiled->mapped = std::make_unique<MappedEntry>(entry, path);
  return {std::move(compiled), archive.read<std::vector<std::string>>()};
}

}  // namespace sardonyx::cache
