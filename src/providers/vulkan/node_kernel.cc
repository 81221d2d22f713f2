#include "providers/vulkan/node_kernel.h"

#include <algorithm>
#include <cmath>

#include "graph/run_context.h"
#include "providers/vulkan/operators.h"
#include "providers/vulkan/queue.h"
#include "providers/vulkan/step.h"
#include "tensor/device_queues.h"

namespace sardonyx::vulkan {
namespace {

/// A step's arguments as the host may see them: what lies on the device has its type and shape alone.
class HostView {
 public:
  explicit HostView(const Args& args)
      : cells_(args.input_count() + args.output_count()), workspace_(args.workspace()) {
    for (Cell* cell : args.input_cells()) inputs_.push_back(view_of(cell, inputs_.size()));
    for (Cell* cell : args.output_cells())
      outputs_.push_back(view_of(cell, inputs_.size() + outputs_.size()));
  }

  Args args() const { return {inputs_, outputs_, workspace_}; }

 private:
  Cell* view_of(Cell* cell, size_t position) {
    if (cell == nullptr || cell->tensor().space().is_host()) return cell;
    cells_[position].reshape(cell->tensor().type(), cell->tensor().shape());
    cells_[position].wanted = cell->wanted;
    return &cells_[position];
  }

  std::vector<Cell> cells_;
  std::vector<Cell*> inputs_;
  std::vector<Cell*> outputs_;
  Workspace& workspace_;
};

/// For each cache of the operator, whether its next state has the memory of its last.
unsigned caches_in_place(const OpDef& op, const Args& args) {
  const auto [input, output, count] = op.signature.caches;
  unsigned in_place = 0;
  for (int i = 0; i < count && output + i < args.output_count(); ++i) {
    if (args.has_input(input + i) && args.input(input + i).raw_data() == args.output(output + i).raw_data())
      in_place |= 1U << i;
  }
  return in_place;
}

/// Cuts a dispatch into rectangles of workgroups that the device takes at once, in size and in work.
std::vector<Command::Groups> pieces_of(int64_t groups, double work, const Device& device) {
  const uint32_t* most = device.limits().maxComputeWorkGroupCount;
  const auto count = static_cast<int64_t>(std::clamp(std::ceil(work / device.work_per_submission), 1.0, 1e9));
  const int64_t at_once = ceil_div(groups, count);
  std::vector<Command::Groups> pieces;
  const auto add = [&](int64_t x, int64_t y, int64_t width, int64_t height) {
    pieces.push_back({static_cast<uint32_t>(x), static_cast<uint32_t>(y), static_cast<uint32_t>(width),
                      static_cast<uint32_t>(height)});
  };
  if (groups <= most[0]) {
    for (int64_t x = 0; x < groups; x += at_once) add(x, 0, std::min(at_once, groups - x), 1);
    return pieces;
  }
  // Shaders take the width of their piece for that of the whole, so these pieces are whole rows.
  const int64_t height = std::min<int64_t>(ceil_div(groups, std::min<int64_t>(at_once, most[0])), most[1]);
  const int64_t width = ceil_div(groups, height);
  if (width > most[0])
    fail(ErrorCode::kProviderFailure, "{} workgroups are more than the device takes at once", groups);
  const int64_t rows = count == 1 ? height : std::max<int64_t>(at_once / width, 1);
  for (int64_t y = 0; y < height; y += rows) add(0, y, width, std::min(rows, height - y));
  return pieces;
}

/// What one caller keeps of a node from run to run.
class PlannedNode final : public Binding {
 public:
  explicit PlannedNode(Device& device) : device_(device) {}

  void forget_plan() { is_planned_ = false; }
  bool has_plan_for(unsigned in_place) const { return is_planned_ && in_place == in_place_; }

  void take_plan(Plan plan, unsigned in_place, DeviceQueues& queues) {
    plan_ = std::move(plan);
    in_place_ = in_place;
    places_.assign(plan_.buffers.size(), {});
    constants_.resize(plan_.constants.size());
    for (size_t i = 0; i < constants_.size(); ++i) upload(plan_.constants[i], constants_[i], queues);
    are_commands_made_ = false;
    is_planned_ = true;
  }

  void run(const Args& args, Queue& queue) {
    if (const uint64_t count = device_.tensors->free_count(); std::exchange(free_count_, count) != count) {
      for (Place& place : places_) place.address = nullptr;
    }
    for (size_t i = 0; i < places_.size(); ++i) {
      if (find_place(plan_.buffers[i], args, queue, places_[i])) are_commands_made_ = false;
    }
    if (!are_commands_made_) make_commands();
    for (const std::shared_ptr<KeptCommand>& command : commands_) queue.add(command);
    for (const auto& [buffer, describe] : plan_.faults) queue.watch(places_[buffer].span, describe);
  }

 private:
  struct Constant {
    Tensor value;
    Tensor on_device;
  };
  struct Place {
    const void* address = nullptr;
    Span span;
  };

  /// A fault's buffer is uploaded only once too: a run that raises one ends with all that it has kept.
  void upload(const Tensor& value, Constant& kept, DeviceQueues& queues) {
    const bool has_room = kept.value.type() == value.type() && kept.value.shape() == value.shape();
    if (has_room && identical(kept.value, value)) return;
    if (!has_room) kept.on_device = Tensor(value.type(), value.shape(), device_.tensors->space());
    kept.value = value;
    queues.copy(value, kept.on_device);
  }

  /// Says whether it has changed.
  bool find_place(const Plan::Buffer& buffer, const Args& args, Queue& queue, Place& place) {
    using Role = Plan::Buffer::Role;
    const Span before = place.span;
    if (buffer.role == Role::kTemporary) {
      place.span = queue.temporary(buffer.position, buffer.bytes);
    } else {
      const Tensor& tensor = buffer.role == Role::kInput    ? args.input(buffer.position)
                             : buffer.role == Role::kOutput ? args.output(buffer.position)
                                                            : constants_[buffer.position].on_device;
      if (std::exchange(place.address, tensor.raw_data()) != tensor.raw_data())
        place.span = device_.tensors->span_of(tensor, buffer.bytes);
    }
    return place.span != before;
  }

  void make_commands() {
    size_t count = 0;
    const auto add = [&](Command command) {
      if (count == commands_.size()) commands_.emplace_back();
      keep(commands_[count++], std::move(command));
    };
    for (const Dispatch& dispatch : plan_.dispatches) {
      Command command{device_.pipeline(dispatch.shader, dispatch.constants.bits()),
                      {},
                      dispatch.reads.size(),
                      dispatch.parameters.bits()};
      for (const BufferId buffer : dispatch.reads) command.spans.push_back(places_[buffer].span);
      for (const BufferId buffer : dispatch.writes) command.spans.push_back(places_[buffer].span);
      for (const Command::Groups& groups : pieces_of(dispatch.groups, dispatch.work, device_)) {
        command.groups = groups;
        command.work = dispatch.work * groups.width * groups.height / static_cast<double>(dispatch.groups);
        add(command);
      }
    }
    if (plan_.last_copy) {
      const Span& to = places_[plan_.last_copy->second].span;
      add(Command::copy(places_[plan_.last_copy->first].span.part(0, to.bytes), to));
    }
    commands_.resize(count);
    are_commands_made_ = true;
  }

  Device& device_;
  Plan plan_;
  bool is_planned_ = false;
  unsigned in_place_ = 0;
  std::vector<Constant> constants_;
  std::vector<Place> places_;  // By buffer.
  uint64_t free_count_ = 0;
  std::vector<std::shared_ptr<KeptCommand>> commands_;
  bool are_commands_made_ = false;
};

class NodeKernel final : public Kernel {
 public:
  NodeKernel(Node& node, Device& device, const Features& features)
      : device_(device),
        features_(features),
        op_(*node.op),
        shaders_(*find_operator(*node.op)),
        cpu_kernel_(node.take_kernel()),
        label_(label_of(node)) {
    // An attribute's tensor may lie in the model's file.
    for (const auto& [name, attribute] : node.attributes.entries()) {
      const auto* tensor = std::get_if<Tensor>(&attribute);
      attributes_.set(name, tensor != nullptr ? tensor->clone() : attribute);
    }
  }

  void infer(Inference& node) const override {
    // To read a value here is to be bound again when it changes.
    for (int i = 0; i < node.input_count(); ++i) {
      if (node.has_input(i) && shaders_.reads_on_host(i)) node.value(i);
    }
    cpu_kernel_->infer(node);
    for (int i = 0; i < node.output_count(); ++i) {
      if (std::optional<Dims>& shape = node.output(i).shape; shape && shaders_.open_size != nullptr)
        std::ranges::replace_if(*shape, std::not_fn(&Dim::is_number), Dim(shaders_.open_size(node)));
      if (!node.output(i).has_fixed_shape())
        fail(ErrorCode::kProviderFailure, "its shape depends on a value that only the device has");
    }
  }

  void bind(const Args& /*args*/, std::unique_ptr<Binding>& binding) const override {
    if (!binding) binding = std::make_unique<PlannedNode>(device_);
    static_cast<PlannedNode&>(*binding).forget_plan();
  }

  void run(Binding* binding, const Args& args) const override {
    const DriverUse use;
    auto& node = static_cast<PlannedNode&>(*binding);
    DeviceQueues& queues = *args.context().devices;
    if (const unsigned in_place = caches_in_place(op_, args); !node.has_plan_for(in_place))
      node.take_plan(plan_for(args), in_place, queues);
    node.run(args, static_cast<Queue&>(queues.of(device_.tensors->space())));
  }

  double flops(const Args& args) const override { return cpu_kernel_->flops(HostView(args).args()); }

 private:
  Plan plan_for(const Args& args) const {
    const HostView view(args);
    Plan plan;
    const Args on_host = view.args();
    const Step step({op_.name, attributes_, *cpu_kernel_, label_, features_}, on_host, args, plan, device_);
    shaders_.record(step);
    step.pack_outputs();
    return plan;
  }

  Device& device_;
  Features features_;
  const OpDef& op_;
  const Operator& shaders_;
  std::unique_ptr<Kernel> cpu_kernel_;
  Attributes attributes_;
  std::string label_;
};

}  // namespace

std::unique_ptr<Kernel> compile_node(Node& node, Device& device, const Features& features) {
  return std::make_unique<NodeKernel>(node, device, features);
}

}  // namespace sardonyx::vulkan
