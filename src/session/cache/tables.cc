#include "session/cache/tables.h"

#include <algorithm>

#include "session/load/mapped_weights.h"

namespace sardonyx::cache {
namespace {

enum Input { kTable, kIndices };

bool reads_rows(const Use& use) {
  const Node& node = *use.node;
  if (use.input != kTable || !node.is_any("Gather|microsoft.GatherBlockQuantized")) return false;
  const int64_t axis = node.attributes.integer(node.is("Gather") ? "axis" : "gather_axis", 0);
  return axis == 0 || axis == -node.constant(kTable)->rank();
}

class RowChecker final : public Kernel {
 public:
  RowChecker(std::unique_ptr<Kernel> kernel, const Entry& entry)
      : kernel_(std::move(kernel)), entry_(entry) {}

  void infer(Inference& node) const override { kernel_->infer(node); }
  void prepare(Preparation& preparation) override { kernel_->prepare(preparation); }
  void bind(const Args& args, std::unique_ptr<Binding>& binding) const override {
    kernel_->bind(args, binding);
  }
  double flops(const Args& args) const override { return kernel_->flops(args); }

  void run(Binding* binding, const Args& args) const override {
    const Tensor& table = args.input(kTable);
    const Tensor& indices = args.input(kIndices);
    const bool is_wide = indices.type() == ElementType::kInt64;
    const int64_t rows = table.shape()[0];
    const size_t row_size = table.byte_size() / static_cast<size_t>(rows);
    args.workspace().parallel_ranges(indices.size(), 8, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        const int64_t index = is_wide ? indices.data<int64_t>()[i] : indices.data<int32_t>()[i];
        if (index < -rows || index >= rows) continue;  // The kernel deals with it.
        const auto offset = static_cast<size_t>(index < 0 ? index + rows : index) * row_size;
        if (!entry_.is_sound({static_cast<const char*>(table.raw_data()) + offset, row_size}))
          throw ChangedWeights{};
      }
    });
    kernel_->run(binding, args);
  }

 private:
  std::unique_ptr<Kernel> kernel_;
  const Entry& entry_;
};

}  // namespace

bool is_table(const Edge& edge) {
  constexpr size_t kSmallestTable = size_t{1} << 20;
  return edge.constant->byte_size() >= kSmallestTable && edge.output_refs == 0 &&
         std::ranges::all_of(edge.uses, reads_rows);
}

std::unique_ptr<Kernel> checking_rows(std::unique_ptr<Kernel> kernel, const Node& node, const Entry& entry) {
  const Tensor* table = node.constant(kTable);
  const std::string_view tables = entry.tables();
  const auto* start = table != nullptr ? static_cast<const char*>(table->raw_data()) : nullptr;
  if (std::less{}(start, tables.data()) || !std::less{}(start, tables.data() + tables.size())) return kernel;
  return std::make_unique<RowChecker>(std::move(kernel), entry);
}

}  // namespace sardonyx::cache
