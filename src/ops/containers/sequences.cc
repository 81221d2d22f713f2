// Sequences and optionals. A container shares the tensors inside it, which nothing writes to.

#include <algorithm>

#include "graph/graph.h"
#include "graph/op.h"
#include "tensor/strides.h"
#include "tensor/tensor_access.h"

namespace sardonyx {
namespace {

const Type& sequence_input(const Inference& node) {
  const Type& type = node.input(0);
  const bool is_sequence = type.kind == Type::Kind::kSequence || type.kind == Type::Kind::kSequenceOfMaps;
  require(is_sequence || type.element == ElementType::kUndefined, "input 0 must be a sequence, but is {}",
          type);
  return type;
}

/// The position that input `i` names among `length` items. Only an insertion may name the end.
int64_t position_from(const Args& args, int i, int64_t length, bool may_be_end = false) {
  const int64_t position = to_int(args.input(i));
  require(position >= -length && position < length + (may_be_end ? 1 : 0),
          "the position {} is outside a sequence of length {}", position, length);
  return position < 0 ? position + length : position;
}

struct SequenceEmpty {
  ElementType element;
  explicit SequenceEmpty(const Attributes& attributes)
      : element(attributes.element_type("dtype", ElementType::kFloat)) {}

  void infer(Inference& node) const { node.output(0) = Type::sequence(element); }
  void run(const Args& args) const { args.set_output(0, Value::sequence({})); }
};

struct SequenceConstruct {
  void infer(Inference& node) const {
    node.output(0) = Type::sequence(node.type(0));
    for (int i = 0; i < node.input_count(); ++i) node.require_same_type(i, 0);
  }
  void run(const Args& args) const {
    const auto item_in = [](Cell* cell) { return retained(cell->value()); };
    args.set_output(0, Value::sequence(transformed(args.input_cells(), item_in)));
  }
};

struct SequenceAt {
  void infer(Inference& node) const {
    const Type& sequence = sequence_input(node);
    if (sequence.kind == Type::Kind::kSequenceOfMaps) {
      node.output(0) = {.kind = Type::Kind::kMap, .element = sequence.element, .key = sequence.key};
    }
    node.require_type(1, kIndices);
  }
  void run(const Args& args) const {
    const std::vector<Value>& items = args.input_value(0).items();
    args.set_output(0, retained(items[position_from(args, 1, std::ssize(items))]));
  }
};

/// Makes a sequence from the one that is input 0. A loop that edits its list on each trip would take
/// quadratic time to copy it, so the list is taken over where nothing else can see it.
class SequenceEdit {
 public:
  void prepare(Preparation& preparation) {
    const Edge& sequence = *preparation.node().inputs[0];
    is_sole_reader_ = sequence.is_used_once() && !sequence.constant;
  }

 protected:
  std::vector<Value> take_items(const Args& args) const {
    const Value& sequence = args.input_value(0);
    if (!is_sole_reader_ || TensorAccess::shares_items(sequence))
      return transformed(sequence.items(), retained);
    return std::move(const_cast<std::vector<Value>&>(sequence.items()));
  }

 private:
  bool is_sole_reader_ = false;
};

struct SequenceInsert : SequenceEdit {
  void infer(Inference& node) const {
    node.output(0) = Type::sequence(node.type(1));
    const Type& sequence = sequence_input(node);
    const bool either_unknown =
        sequence.element == ElementType::kUndefined || node.type(1) == ElementType::kUndefined;
    require(either_unknown || (sequence.kind == Type::Kind::kSequence && sequence.element == node.type(1)),
            "{} cannot be inserted into {}", node.input(1), sequence);
    if (node.has_input(2)) node.require_type(2, kIndices);
  }
  void run(const Args& args) const {
    std::vector<Value> items = take_items(args);
    const int64_t length = std::ssize(items);
    const int64_t position = args.has_input(2) ? position_from(args, 2, length, true) : length;
    items.insert(items.begin() + position, retained(args.input(1)));
    args.set_output(0, Value::sequence(std::move(items)));
  }
};

struct SequenceErase : SequenceEdit {
  void infer(Inference& node) const {
    node.output(0) = Type::sequence(node.type(0));
    if (sequence_input(node).kind == Type::Kind::kSequenceOfMaps) node.output(0) = node.input(0);
    if (node.has_input(1)) node.require_type(1, kIndices);
  }
  void run(const Args& args) const {
    std::vector<Value> items = take_items(args);
    const int64_t length = std::ssize(items);
    require(length > 0, "nothing can be erased from an empty sequence");
    items.erase(items.begin() + (args.has_input(1) ? position_from(args, 1, length) : length - 1));
    args.set_output(0, Value::sequence(std::move(items)));
  }
};

struct SequenceLength {
  void infer(Inference& node) const {
    node.output(0) = Type::tensor(ElementType::kInt64, Dims{});
    sequence_input(node);
  }
  void run(const Args& args) const { *args.out<int64_t>(0) = std::ssize(args.input_value(0).items()); }
};

struct SplitToSequence {
  /// An empty tensor may have an axis of any length, and each part takes memory all the same.
  static constexpr int64_t kMostEmptyParts = 1 << 20;

  int64_t axis;
  bool keep_axis;
  explicit SplitToSequence(const Attributes& attributes)
      : axis(attributes.integer("axis", 0)), keep_axis(attributes.flag("keepdims", true)) {}

  void infer(Inference& node) const {
    node.output(0) = Type::sequence(node.type(0));
    if (node.has_input(1)) node.require_type(1, kIndices);
    normalize_axis(axis, node.rank(0));
    require(!node.has_input(1) || node.rank(1) <= 1, "the split must be a scalar or a list of sizes");
  }

  static std::vector<int64_t> part_sizes(const Args& args, int64_t length) {
    if (args.has_input(1) && args.input(1).rank() == 1) {
      std::vector<int64_t> sizes = to_ints(args.input(1));
      int64_t total = 0;
      for (const int64_t size : sizes) {
        require(size >= 0, "the split has the negative size {}", size);
        total = checked_add(total, size);
      }
      require(total == length, "the split adds up to {}, but the axis has size {}", total, length);
      return sizes;
    }
    const int64_t size = args.has_input(1) ? to_int(args.input(1)) : 1;
    require(size > 0, "the split is {}, but must be positive", size);
    require(args.input(0).size() > 0 || length / size <= kMostEmptyParts,
            "an empty tensor cannot be split into more than {} parts", kMostEmptyParts);
    std::vector<int64_t> sizes(length / size, size);
    if (length % size != 0) sizes.push_back(length % size);
    return sizes;
  }

  void run(const Args& args) const {
    const Tensor& whole = args.input(0);
    const int split_axis = normalize_axis(axis, whole.rank());
    const AxisView view = view_around(whole.shape(), axis);
    // The standard ignores keepdims whenever a split is given, but `torch.unbind` is exported with a split
    // of 1.
    const bool unbinds = !args.has_input(1) || (args.input(1).rank() == 0 && to_int(args.input(1)) == 1);
    std::vector<Value> parts;
    int64_t start = 0;
    for (const int64_t size : part_sizes(args, view.length)) {
      Shape shape = whole.shape();
      shape[split_axis] = size;
      if (!keep_axis && unbinds) shape.erase(shape.begin() + split_axis);
      Tensor part(whole.type(), std::move(shape));
      const int64_t run = size * view.inner;
      copy_runs(whole, {start, view.length * view.inner}, part, {0, run}, view.outer, run);
      parts.emplace_back(std::move(part));
      start += run;
    }
    args.set_output(0, Value::sequence(std::move(parts)));
  }
};

struct ConcatFromSequence {
  int64_t axis;
  bool stacks;
  explicit ConcatFromSequence(const Attributes& attributes)
      : axis(attributes.integer("axis")), stacks(attributes.flag("new_axis")) {}

  void infer(Inference& node) const { sequence_input(node); }

  void run(const Args& args) const {
    const std::vector<Value>& items = args.input_value(0).items();
    require(!items.empty(), "an empty sequence cannot be concatenated");
    const Tensor& first = items[0].tensor();
    Shape shape = first.shape();
    const int joined = normalize_axis(axis, shape.size() + (stacks ? 1 : 0));
    // As in Concat, an item that adds nothing to the joined axis may have any other sizes.
    const auto adds = [&](const Value& item) { return stacks || item.tensor().shape()[joined] > 0; };
    for (const Value& item : items) {
      require(item.tensor().type() == first.type() && item.tensor().rank() == first.rank(),
              "{} and {} cannot be joined along axis {}", items[0], item, axis);
    }
    const auto leader = std::ranges::find_if(items, adds);
    if (leader != items.end()) shape = leader->tensor().shape();
    int64_t length = 0;
    for (const Value& item : items) {
      const Shape& sizes = item.tensor().shape();
      if (leader == items.end()) std::ranges::transform(shape, sizes, shape.begin(), std::ranges::max);
      if (!adds(item)) continue;
      if (!stacks) shape[joined] = sizes[joined];
      require(sizes == shape, "{} and {} cannot be joined along axis {}", *leader, item, axis);
      length = checked_add(length, stacks ? 1 : sizes[joined]);
    }
    if (stacks) shape.insert(shape.begin() + joined, 0);
    shape[joined] = length;

    Tensor& whole = args.allocate(0, first.type(), shape);
    const AxisView view = view_around(shape, joined);
    int64_t start = 0;
    for (const Value& item : items) {
      const int64_t run = (stacks ? 1 : item.tensor().shape()[joined]) * view.inner;
      copy_runs(item.tensor(), {0, run}, whole, {start, view.length * view.inner}, view.outer, run);
      start += run;
    }
  }
};

struct Optional {
  std::optional<Type> declared;
  explicit Optional(const Attributes& attributes) {
    if (attributes.has("type")) declared = attributes.type("type").without_shape();
  }

  void infer(Inference& node) const {
    require(node.has_input(0) || declared, "it needs an input or the attribute 'type'");
    Type& type = node.output(0) = node.has_input(0) ? node.input(0) : *declared;
    type.optional = true;
    type.content.reset();
  }
  void run(const Args& args) const {
    args.set_output(0, args.has_input(0) ? retained(args.input_value(0)) : Value());
  }
};

struct OptionalHasElement {
  void infer(Inference& node) const { node.output(0) = Type::tensor(ElementType::kBool, Dims{}); }
  void run(const Args& args) const {
    *args.out<bool>(0) = args.has_input(0) && args.input_value(0).kind() != Value::Kind::kNone;
  }
};

struct OptionalGetElement {
  void infer(Inference& node) const {
    node.output(0) = node.input(0);
    node.output(0).optional = false;
  }
  void run(const Args& args) const {
    const Value& value = args.input_value(0);
    require(value.kind() != Value::Kind::kNone, "the optional holds no value");
    if (value.kind() != Value::Kind::kTensor) return args.set_output(0, retained(value));
    Tensor& copy = args.output(0);
    copy_elements(copy.type(), value.tensor().raw_data(), copy.raw_data(), copy.size());
  }
};

}  // namespace

SARDONYX_OP(onnx, SequenceEmpty, SequenceEmpty, .inputs = {0, 0}, .traits = kTakesHalves);
SARDONYX_OP(onnx, SequenceConstruct, SequenceConstruct, .inputs = {1, kVariadic}, .traits = kTakesHalves);
SARDONYX_OP(onnx, SequenceAt, SequenceAt, .inputs = {2, 2}, .traits = kTakesHalves);
SARDONYX_OP(onnx, SequenceInsert, SequenceInsert, .inputs = {2, 3}, .traits = kTakesHalves);
SARDONYX_OP(onnx, SequenceErase, SequenceErase, .inputs = {1, 2}, .traits = kTakesHalves);
SARDONYX_OP(onnx, SequenceLength, SequenceLength, .traits = kTakesHalves);
SARDONYX_OP(onnx, SplitToSequence, SplitToSequence, .inputs = {1, 2}, .traits = kTakesHalves);
SARDONYX_OP(onnx, ConcatFromSequence, ConcatFromSequence, .traits = kTakesHalves);
SARDONYX_OP(onnx, Optional, Optional, .inputs = {0, 1}, .traits = kTakesHalves);
SARDONYX_OP(onnx, OptionalHasElement, OptionalHasElement, .inputs = {0, 1}, .traits = kTakesHalves);
SARDONYX_OP(onnx, OptionalGetElement, OptionalGetElement, .traits = kTakesHalves);

}  // namespace sardonyx
