#pragma once

// What the journal needs of the operating system. `posix/` and `windows/` each implement it.

#include <cstddef>
#include <filesystem>
#include <span>

#include "journal.h"

namespace sardonyx::observer {

/// $SARDONYX_JOURNAL, or an empty path.
std::filesystem::path journal_folder();

/// The start of a file as memory that processes share. Makes the file if it is missing. Null on failure.
void* map_shared(const std::filesystem::path& path, std::size_t size);
void unmap(void* memory, std::size_t size);

/// Fails if the file exists, and leaves none that is incomplete. The pieces go straight to the system, which
/// refuses an address that is no longer valid.
bool write_new_file(const std::filesystem::path& path, std::span<const JournalPiece> pieces);

}  // namespace sardonyx::observer
