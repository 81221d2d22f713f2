#pragma once

#include <deque>
#include <string>
#include <string_view>

#include "onnx/proto.h"

namespace sardonyx::onnx {

/// Copies of the names in a parsed model. Code that looks a name up relies on finding what it found before,
/// which a file that another program writes to cannot promise. Values stay where they are: each is read once.
class ProtoNames {
 public:
  /// Points every name in `model` at a copy, which lives as long as this object.
  void adopt(ModelProto& model);

 private:
  void adopt(std::string_view& name);
  void adopt(TensorProto& tensor);
  void adopt(SparseTensorProto& tensor);
  void adopt(ValueInfoProto& value);
  void adopt(AttributeProto& attribute);
  void adopt(NodeProto& node);
  void adopt(GraphProto& graph);
  void adopt(FunctionProto& function);
  void adopt(int64_t& /*opset*/) {}
  template <class Items>
  void adopt(Items& items);
  template <class Key, class Item>
  void adopt(std::map<Key, Item>& items);
  template <class... Members>
  void adopt_each(Members&... members) {
    (adopt(members), ...);
  }

  /// None grows past its first capacity.
  std::deque<std::string> chunks_;
};

}  // namespace sardonyx::onnx
