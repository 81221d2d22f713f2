#pragma once

#include <deque>
#include <string>

#include "sardonyx/tensor.h"
#include "wire.h"

namespace sardonyx::web {

/// Borrows the elements where it can. The package has checked their number against the shape.
Tensor from_wire(const WireTensor& wire);

/// Points into the dense `tensor`, or into what it adds to `storage`.
WireTensor to_wire(std::uint32_t position, const Tensor& tensor, std::deque<std::string>& storage);

}  // namespace sardonyx::web
