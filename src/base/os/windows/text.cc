#include "base/os/text.h"

#include <array>
#include <utility>

#include "base/error.h"
#include "base/os/windows/win32.h"

namespace sardonyx {
namespace {

/// Windows counts in `int`, and a character may take three bytes.
void require_short(std::size_t length) {
  require(std::in_range<int>(3 * length), "A text of {} characters is too long.", length);
}

}  // namespace

std::string to_utf8(std::wstring_view text) {
  require_short(text.size());
  std::string bytes(3 * text.size(), '\0');
  bytes.resize(WideCharToMultiByte(CP_UTF8, 0, text.data(), text.size(), bytes.data(), bytes.size(), nullptr,
                                   nullptr));
  return bytes;
}

std::wstring to_utf16(std::string_view text) {
  require_short(text.size());
  std::wstring units(text.size(), L'\0');
  units.resize(MultiByteToWideChar(CP_UTF8, 0, text.data(), text.size(), units.data(), units.size()));
  return units;
}

std::string os::system_message(DWORD code) {
  constexpr DWORD kInOneLine =
      FORMAT_MESSAGE_FROM_SYSTEM | FORMAT_MESSAGE_IGNORE_INSERTS | FORMAT_MESSAGE_MAX_WIDTH_MASK;
  std::array<wchar_t, 512> buffer{};
  const std::wstring_view text(
      buffer.data(), FormatMessageW(kInOneLine, nullptr, code, 0, buffer.data(), buffer.size(), nullptr));
  if (text.empty()) return format("error {} of Windows", code);
  return to_utf8(text.substr(0, text.find_last_not_of(L". \r\n") + 1));
}

}  // namespace sardonyx
