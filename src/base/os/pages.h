#pragma once

#include <cstddef>

namespace sardonyx::os {

/// Fresh pages, and huge ones where the size and the system allow. Null if the system refuses.
std::byte* map_pages(std::size_t size);
/// Says that memory is about to be written for the first time. The system may then supply its small pages in
/// one go, at half the cost of a fault for each.
void expect_writes(std::byte* start, std::size_t size);
/// Gives all of one `map_pages` back to the system.
void unmap_pages(std::byte* start, std::size_t size);

}  // namespace sardonyx::os
