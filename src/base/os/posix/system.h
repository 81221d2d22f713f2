#pragma once

// What POSIX leaves open. linux/ and macos/ each define these, and the parts of the interface that share
// nothing.

#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstddef>
#include <filesystem>

#include "base/os/shared/file_system.h"

namespace sardonyx::os {

timespec modification_stamp(const struct stat& status);
timespec change_stamp(const struct stat& status);
/// The earliest stamp that a write could get now.
timespec file_clock_now();

/// As far as the file system can. If `from` has none, `to` loses the one that its folder gave it.
void copy_access_list(const std::filesystem::path& from, const Descriptor& to);
/// Leaves it to the folder's mode alone who may enter. False if it cannot.
bool void_access_list(const std::filesystem::path& folder);

/// Whether the first write through a mapping stamps the file at once, when all its pages have been saved.
bool notices_mapped_writes(const Descriptor& file);

inline constexpr std::size_t kHugePage = std::size_t{2} << 20;
/// Only advice, which a system may have no use for.
void prefer_huge_pages(void* start, std::size_t size);
void avoid_huge_pages(void* start, std::size_t size);

/// Of the calling thread. file_mapping.cc defines it.
bool blocks_bus_errors();
/// Of a SIGBUS: whether it may come of a page that has no file behind it, and whether a process sent it.
bool is_missing_page(const siginfo_t& info);
bool was_sent(const siginfo_t& info);

}  // namespace sardonyx::os
