#pragma once

#include <string_view>
#include <unordered_map>

#include "base/workspace.h"
#include "sardonyx/tensor.h"

namespace sardonyx::ml {

/// Finds strings or numbers in a list. Of equal keys the last counts; NaN equals NaN.
class Vocabulary {
 public:
  explicit Vocabulary(Tensor keys);

  /// Also the position given to whatever is not listed.
  int64_t size() const { return keys_.size(); }
  const Tensor& keys() const { return keys_; }

  /// Throws unless elements of this type can be looked up: strings among strings, numbers among numbers.
  void require_comparable(ElementType type) const;

  /// The position of each element, in scratch memory. Among integer keys, floats are truncated.
  const int64_t* find(const Tensor& elements, Workspace& workspace) const;
  void find(const Tensor& elements, int64_t* positions, const Workspace& workspace) const;

 private:
  template <class T>
  bool to_key(T number, int64_t& key) const;

  Tensor keys_;
  bool holds_floats_;
  std::unordered_map<std::string_view, int64_t> strings_;
  std::unordered_map<int64_t, int64_t> numbers_;
};

}  // namespace sardonyx::ml
