#pragma once

// What lies in memory between the engine and the package. In WebAssembly each member is one word of 32 bits,
// and web/src/engine/model.ts has them in the same order.

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace sardonyx::web {

template <class T>
struct List {
  T* data;
  std::size_t size;

  std::span<T> items() const { return {data, size}; }
};

using Bytes = List<char>;

inline std::string_view view_of(Bytes bytes) { return {bytes.data, bytes.size}; }

struct Entry {
  Bytes key;
  Bytes value;
};

struct LoadRequest {
  /// Must outlive the session, which reads it again if a run breaks an assumption about shapes.
  Bytes model;
  List<const Entry> data_files;
  List<const Entry> config;
  /// Sizes are in decimal digits.
  List<const Entry> dimensions;
  Bytes log_id;
  std::uint32_t log_level;
  std::uint32_t optimization;
  std::uint32_t profiles;
};

struct WireTensor {
  /// Among the session's inputs or outputs.
  std::uint32_t position;
  std::uint32_t type;
  List<const std::int64_t> shape;
  /// Elements of four bits lie two to a byte. Each string follows a word that holds its length.
  Bytes elements;
};

struct RunRequest {
  List<const WireTensor> inputs;
  List<const std::uint32_t> outputs;
  std::uint32_t releases_memory;
};

/// Hands the package a text: an answer, or the message of a failure. It lasts until the next.
void reply(std::string text);
/// Replies with the message of the exception in flight.
void reply_with_exception() noexcept;

/// No exception may reach JavaScript, so a call that fails gives null or false.
template <class Body>
auto guarded(const Body& body) noexcept -> decltype(body()) {
  try {
    return body();
  } catch (...) {
    reply_with_exception();
    return {};
  }
}

}  // namespace sardonyx::web
