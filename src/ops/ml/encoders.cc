// Operators that look keys up: encoders of categories, and conversions between maps and tensors.

#include <algorithm>
#include <cmath>

#include "base/read_number.h"
#include "ops/ml/scores.h"
#include "ops/ml/vocabulary.h"

namespace sardonyx {
namespace ml {
namespace {

constexpr Types<float, double, int16_t, int32_t, int64_t, std::string> kLabelTypes;

template <class T>
Tensor list_tensor(const std::vector<T>& values) {
  return Tensor::of({std::ssize(values)}, values);
}

/// The one attribute among `prefix_tensor`, `prefix_strings`, `prefix_int64s` and `prefix_floats`.
Tensor any_list(const Attributes& attributes, const std::string& prefix) {
  if (attributes.has(prefix + "_tensor")) return attributes.tensor(prefix + "_tensor");
  const std::vector<float>& floats = attributes.reals(prefix + "_floats");
  return floats.empty() ? strings_or_integers(attributes, prefix + "_strings", prefix + "_int64s")
                        : list_tensor(floats);
}

Tensor default_of(const Attributes& attributes, ElementType type) {
  if (attributes.has("default_tensor")) return attributes.tensor("default_tensor");
  if (type == ElementType::kString)
    return list_tensor(std::vector{attributes.text("default_string", "_Unused")});
  if (is_float(type)) return scalar_tensor(type, attributes.real("default_float", -0.0F));
  const int64_t number = attributes.integer("default_int64", -1);
  Tensor tensor(type, {});
  dispatch(kSignedIntegers, type, [&]<class T>() { *tensor.data<T>() = static_cast<T>(number); });
  return tensor;
}

/// Maps keys to the values at their positions, and anything else to a default.
class Mapping {
 public:
  Mapping(const Tensor& keys, const Tensor& values, const Attributes& attributes)
      : keys_(keys), values_(values.type(), {values.size() + 1}) {
    require(keys.size() == values.size(), "it has {} keys but {} values", keys.size(), values.size());
    const Tensor fallback = default_of(attributes, values.type());
    require(fallback.type() == values.type() && fallback.size() == 1, "the default must be one {}, but is {}",
            values.type(), Value(fallback));
    copy_elements(values.type(), values.raw_data(), values_.raw_data(), values.size());
    copy_elements(values.type(), fallback.raw_data(),
                  static_cast<char*>(values_.raw_data()) + values.byte_size(), 1);
  }

  const Vocabulary& keys() const { return keys_; }
  ElementType value_type() const { return values_.type(); }
  void run(const Args& args) const {
    take(values_, keys_.find(args.input(0), args.workspace()), args.output(0));
  }

 private:
  Vocabulary keys_;
  Tensor values_;
};

/// One mapping, or one in each direction between strings and integers: the input's type then chooses.
class Encoder {
 public:
  void infer(Inference& node) const {
    if (node.type(0) == ElementType::kUndefined && mappings_.size() > 1) return;
    const Mapping& mapping = mapping_for(node.type(0));
    node.set_type(0, mapping.value_type());
    node.require_type(0, kLabelTypes);
    mapping.keys().require_comparable(node.type(0));
    node.set_shape(0, node.shape(0));
  }
  void run(const Args& args) const { mapping_for(args.input(0).type()).run(args); }

 protected:
  void add(const Tensor& keys, const Tensor& values, const Attributes& attributes) {
    mappings_.emplace_back(keys, values, attributes);
  }
  void add_both_ways(const std::vector<std::string>& strings, const std::vector<int64_t>& integers,
                     const Attributes& attributes) {
    add(list_tensor(strings), ints_tensor(integers), attributes);
    add(ints_tensor(integers), list_tensor(strings), attributes);
  }

 private:
  const Mapping& mapping_for(ElementType type) const {
    return type == ElementType::kString ? mappings_.front() : mappings_.back();
  }

  std::vector<Mapping> mappings_;
};

struct CategoryMapper : Encoder {
  explicit CategoryMapper(const Attributes& attributes) {
    add_both_ways(attributes.texts("cats_strings"), attributes.integers("cats_int64s"), attributes);
  }
};

struct LabelEncoder : Encoder {
  explicit LabelEncoder(const Attributes& attributes) {
    const std::vector<std::string>& classes = attributes.texts("classes_strings");
    if (classes.empty()) {
      add(any_list(attributes, "keys"), any_list(attributes, "values"), attributes);
    } else {
      add_both_ways(classes, numbers_below(classes.size()), attributes);
    }
  }
};

struct OneHotEncoder {
  Vocabulary categories;
  bool allows_unknown;
  explicit OneHotEncoder(const Attributes& attributes)
      : categories(strings_or_integers(attributes, "cats_strings", "cats_int64s")),
        allows_unknown(attributes.flag("zeros", true)) {}

  void infer(Inference& node) const {
    node.set_type(0, ElementType::kFloat);
    node.require_type(0, kLabelTypes);
    categories.require_comparable(node.type(0));
    Dims shape = node.shape(0);
    shape.emplace_back(categories.size());
    node.set_shape(0, std::move(shape));
  }
  void run(const Args& args) const {
    const int64_t* positions = categories.find(args.input(0), args.workspace());
    auto* out = args.out<float>(0);
    std::fill_n(out, args.output(0).size(), 0.0F);
    for (int64_t i = 0; i < args.input(0).size(); ++i) {
      const bool is_known = positions[i] < categories.size();
      require(is_known || allows_unknown, "element {} is in none of the categories", i);
      if (is_known) out[i * categories.size() + positions[i]] = 1;
    }
  }
};

const Type& map_input(const Inference& node) {
  const Type& type = node.input(0);
  require(type.kind == Type::Kind::kMap, "input 0 must be a map, but is {}", type);
  return type;
}

struct DictVectorizer {
  Vocabulary vocabulary;
  /// For each entry, the last one with the same key.
  std::vector<int64_t> last_equal;
  explicit DictVectorizer(const Attributes& attributes)
      : vocabulary(strings_or_integers(attributes, "string_vocabulary", "int64_vocabulary")),
        last_equal(vocabulary.size()) {
    vocabulary.find(vocabulary.keys(), last_equal.data(), Workspace());
  }

  void infer(Inference& node) const {
    node.set_shape(0, {1, vocabulary.size()});
    vocabulary.require_comparable(map_input(node).key);
  }
  void run(const Args& args) const {
    const Value& map = args.input_value(0);
    const int64_t* positions = vocabulary.find(map.map_keys(), args.workspace());
    dispatch(kLabelTypes, map.map_values().type(), [&]<class T>() {
      T* out = args.out<T>(0);
      std::fill_n(out, vocabulary.size(), T{});
      for (int64_t i = 0; i < map.map_keys().size(); ++i) {
        if (positions[i] < vocabulary.size()) out[positions[i]] = map.map_values().data<T>()[i];
      }
      for (int64_t i = 0; i < vocabulary.size(); ++i) {
        if (last_equal[i] != i) out[i] = out[last_equal[i]];
      }
    });
  }
};

template <class To, class From>
To cast_value(const From& value) {
  if constexpr (std::is_same_v<To, From>) {
    return value;
  } else if constexpr (std::is_same_v<To, std::string>) {
    return format("{:f}", value);
  } else if constexpr (std::is_same_v<From, std::string>) {
    To number{};
    const size_t start = std::min(value.find_first_not_of(" +"), value.size());
    require(read_number(std::string_view(value).substr(start), number).has_value(),
            "'{}' is not a number of type {}", value, kElementTypeOf<To>);
    return number;
  } else {
    require(std::abs(value) < 0x1p63F, "{} is not usable as an integer", value);
    return static_cast<To>(value);
  }
}

struct CastMap {
  ElementType to;
  /// Of a result that is indexed by key; otherwise the values are packed in the order of their keys.
  std::optional<int64_t> sparse_length;
  explicit CastMap(const Attributes& attributes) {
    constexpr ElementType kTypes[] = {ElementType::kFloat, ElementType::kString, ElementType::kInt64};
    to = kTypes[attributes.choice("cast_to", {"TO_FLOAT", "TO_STRING", "TO_INT64"}, 0)];
    if (attributes.choice("map_form", {"DENSE", "SPARSE"}, false))
      sparse_length = attributes.integer("max_map", 1);
    require(sparse_length.value_or(1) > 0, "the attribute 'max_map' must be positive");
  }

  void infer(Inference& node) const {
    node.output(0) = Type::tensor(to, Dims{1, sparse_length ? Dim(*sparse_length) : Dim::unknown()});
    require(map_input(node).key == ElementType::kInt64, "the map's keys must be int64");
  }
  void run(const Args& args) const {
    const Value& map = args.input_value(0);
    const std::span keys = map.map_keys().values<int64_t>();
    std::vector<int64_t> sorted(keys.begin(), keys.end());
    std::ranges::sort(sorted);
    require(!sparse_length || sorted.empty() || sorted[0] >= 0, "a sparse map cannot have a negative key");
    Tensor& out = sparse_length ? args.output(0) : args.allocate(0, to, {1, std::ssize(keys)});
    dispatch(Types<float, std::string, int64_t>{}, to, [&]<class To>() {
      To zero{};
      if constexpr (std::is_same_v<To, std::string>) zero = "0";
      std::fill_n(out.data<To>(), out.size(), zero);
      dispatch(Types<float, std::string>{}, map.map_values().type(), [&]<class From>() {
        for (size_t i = 0; i < keys.size(); ++i) {
          const int64_t position =
              sparse_length ? keys[i] : std::ranges::lower_bound(sorted, keys[i]) - sorted.begin();
          if (position < out.size())
            out.data<To>()[position] = cast_value<To>(map.map_values().data<From>()[i]);
        }
      });
    });
  }
};

struct ZipMap {
  Tensor labels;
  explicit ZipMap(const Attributes& attributes)
      : labels(strings_or_integers(attributes, "classlabels_strings", "classlabels_int64s")) {}

  void infer(Inference& node) const {
    node.output(0) = {
        .kind = Type::Kind::kSequenceOfMaps, .element = ElementType::kFloat, .key = labels.type()};
    node.require_type(0, Types<float>{});
    const Dim columns = feature_table(node).columns;
    require(!differ(columns, labels.size()), "it has {} labels for {} columns", labels.size(), columns);
  }
  void run(const Args& args) const {
    // The maps share one copy of the keys and one of the values, so a caller can reach nothing of the
    // model's.
    const Tensor keys = labels.clone();
    const Tensor values = args.input(0).clone();
    const int64_t rows = feature_table(values).rows;
    std::vector<Value> maps;
    maps.reserve(rows);
    for (int64_t row = 0; row < rows; ++row) {
      const float* first = values.data<float>() + row * keys.size();
      maps.push_back(Value::map(
          keys, Tensor::borrow(ElementType::kFloat, keys.shape(), first, TensorAccess::owner(values))));
    }
    args.set_output(0, Value::sequence(std::move(maps)));
  }
};

}  // namespace
}  // namespace ml

SARDONYX_OP(ml, CategoryMapper, ml::CategoryMapper);
SARDONYX_OP(ml, LabelEncoder, ml::LabelEncoder);
SARDONYX_OP(ml, OneHotEncoder, ml::OneHotEncoder);
SARDONYX_OP(ml, DictVectorizer, ml::DictVectorizer);
SARDONYX_OP(ml, CastMap, ml::CastMap);
SARDONYX_OP(ml, ZipMap, ml::ZipMap);

}  // namespace sardonyx
