#pragma once

// Keeps account of a program's models in the folder $SARDONYX_JOURNAL, which sardonyx/_compare/journal.py
// lays out and reads. The counters are mapped files that all of the program's processes share, so nothing is
// lost when one forks or is killed. What cannot be written is left out, and never disturbs the program.
//
// Python calls these functions too. Times are nanoseconds of the monotonic clock; `error` is null on success.
// Paths are in the form of Python's os.fsencode, which on Windows is UTF-8.

#include <cstddef>
#include <cstdint>

#include "sardonyx/export.h"

struct JournalModel;

struct JournalPiece {
  const void* bytes;
  std::size_t size;
};

extern "C" {

/// The model is the file at `path`, or else `bytes`. Gives null if there is no journal to write to.
SARDONYX_API JournalModel* journal_begin_load(const char* runtime, const char* path, const char* bytes,
                                              std::size_t size, bool has_given_weights) noexcept;
SARDONYX_API void journal_end_load(JournalModel* model, std::int64_t time, const char* error) noexcept;
SARDONYX_API void journal_release(JournalModel* model) noexcept;

/// Gives the call's number if its values are wanted as a sample, and else 0.
SARDONYX_API std::int64_t journal_begin_call(JournalModel* model) noexcept;
SARDONYX_API void journal_end_call(JournalModel* model, std::int64_t time, const char* error) noexcept;

/// `side` is "inputs" or "outputs". The time from `since` on is not counted as the program's own.
SARDONYX_API bool journal_save_sample(JournalModel* model, std::int64_t call, const char* side,
                                      const JournalPiece* pieces, std::size_t count,
                                      std::int64_t since) noexcept;
SARDONYX_API std::int64_t journal_now() noexcept;

}  // extern "C"
