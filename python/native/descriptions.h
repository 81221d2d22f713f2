#pragma once

// What a model says of itself, as plain Python data.

#include <string_view>
#include <vector>

#include "bindings.h"
#include "sardonyx/session.h"

namespace sardonyx::python {

/// Never fails on text from a model, which need not be UTF-8.
nb::str text(std::string_view bytes);

nb::list describe(const std::vector<ValueInfo>& values);
nb::dict describe(const Metadata& metadata);

template <class Range, class Convert>
nb::list list_of(const Range& items, const Convert& convert) {
  nb::list list;
  for (const auto& item : items) list.append(convert(item));
  return list;
}

}  // namespace sardonyx::python
