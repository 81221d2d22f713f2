#include "ops/ml/vocabulary.h"

#include <bit>
#include <cmath>

#include "base/stop_checks.h"
#include "tensor/element_types.h"

namespace sardonyx::ml {
namespace {

constexpr Types<float, double, int16_t, int32_t, int64_t> kKeyTypes;
constexpr int64_t kLookupCycles = 50;

}  // namespace

template <class T>
bool Vocabulary::to_key(T number, int64_t& key) const {
  const auto real = static_cast<double>(number);
  if (holds_floats_) {
    key = std::isnan(real) ? -1 : real == 0 ? 0 : std::bit_cast<int64_t>(real);
    return true;
  }
  if (std::is_floating_point_v<T> && !(std::abs(real) < 0x1p63)) return false;
  key = static_cast<int64_t>(number);
  return true;
}

Vocabulary::Vocabulary(Tensor keys) : keys_(std::move(keys)), holds_floats_(is_float(keys_.type())) {
  if (keys_.type() == ElementType::kString) {
    strings_.reserve(size());
    for (int64_t i = 0; i < size(); ++i) strings_[keys_.data<std::string>()[i]] = i;
    return;
  }
  dispatch(kKeyTypes, keys_.type(), [&]<class T>() {
    for (int64_t i = 0, key = 0; i < size(); ++i) {
      if (to_key(keys_.data<T>()[i], key)) numbers_[key] = i;
    }
  });
}

void Vocabulary::require_comparable(ElementType type) const {
  const bool wants_strings = keys_.type() == ElementType::kString;
  require(type == ElementType::kUndefined || (type == ElementType::kString) == wants_strings,
          "{} elements cannot be looked up among {} keys", type, keys_.type());
}

void Vocabulary::find(const Tensor& elements, int64_t* positions, const Workspace& workspace) const {
  StopChecks checks(workspace);
  if (elements.type() == ElementType::kString) {
    for (const std::string& text : elements.values<std::string>()) {
      checks.count(kLookupCycles + std::ssize(text));
      const auto found = strings_.find(text);
      *positions++ = found != strings_.end() ? found->second : size();
    }
    return;
  }
  dispatch(kKeyTypes, elements.type(), [&]<class T>() {
    for (const T number : elements.values<T>()) {
      checks.count(kLookupCycles);
      int64_t key = 0;
      const auto found = to_key(number, key) ? numbers_.find(key) : numbers_.end();
      *positions++ = found != numbers_.end() ? found->second : size();
    }
  });
}

const int64_t* Vocabulary::find(const Tensor& elements, Workspace& workspace) const {
  auto* positions = workspace.scratch<int64_t>(elements.size());
  find(elements, positions, workspace);
  return positions;
}

}  // namespace sardonyx::ml
