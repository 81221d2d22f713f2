#pragma once

// UTF-8 and letter case, the same on every machine whatever locales it has.

#include <string>
#include <string_view>

namespace sardonyx::text {

inline constexpr char32_t kLastCharacter = 0x10FFFF;
inline constexpr char32_t kReplacement = 0xFFFD;

struct Character {
  char32_t code;
  /// In bytes.
  unsigned length;
};

Character decode_multibyte(std::string_view text, size_t position);

/// The character at a position inside the text. A byte that starts none is a `kReplacement` of length 1.
inline Character decode(std::string_view text, size_t position) {
  const auto byte = static_cast<unsigned char>(text[position]);
  return byte < 0x80 ? Character{byte, 1} : decode_multibyte(text, position);
}

size_t character_count(std::string_view text);

bool is_space(char32_t code);

enum class Case { kLower, kUpper };

/// Only where one character maps to one, so that "ß" stays as it is.
char32_t to_case(Case wanted, char32_t code);
/// Bytes that are not UTF-8 are kept.
std::string to_case(Case wanted, std::string_view text);

}  // namespace sardonyx::text
