#include "base/os/paths.h"

#include <array>

#include "base/os/windows/win32.h"

namespace sardonyx::os {
namespace {

/// Before Windows 11, these are devices in every folder and with any extension.
bool is_device(std::wstring_view name) {
  name = name.substr(0, name.find(L'.'));
  std::wstring stem(name.substr(0, name.find_last_not_of(L' ') + 1));
  for (wchar_t& letter : stem) letter -= letter >= L'a' && letter <= L'z' ? L'a' - L'A' : 0;
  if (stem.size() == 4 && (stem.starts_with(L"COM") || stem.starts_with(L"LPT")))
    return std::wstring_view(L"123456789\u00B9\u00B2\u00B3").find(stem.back()) != std::wstring_view::npos;
  constexpr std::array kDevices{L"CON", L"PRN", L"AUX", L"NUL", L"CONIN$", L"CONOUT$"};
  return std::ranges::any_of(kDevices, [&](const wchar_t* device) { return stem == device; });
}

}  // namespace

bool detail::is_plain_name(const std::wstring& name) {
  if (name.empty() || name == L".") return true;
  // Windows drops the dots and spaces at the end of a name.
  return name.back() != L'.' && name.back() != L' ' && name.find(L':') == name.npos &&
         name.find(L'\0') == name.npos && !is_device(name);
}

std::filesystem::path detail::of_any_length(const std::wstring& path) {
  constexpr size_t kRoomForNames = 100;
  std::wstring full(GetFullPathNameW(path.c_str(), 0, nullptr, nullptr), L'\0');
  // Windows takes such a path literally, though we may have added a name with "/", "." or ".." to it.
  const bool is_literal = path.starts_with(LR"(\\?\)");
  if (!is_literal && full.size() + kRoomForNames < MAX_PATH) return path;
  const DWORD length = GetFullPathNameW(path.c_str(), static_cast<DWORD>(full.size()), full.data(), nullptr);
  if (length == 0 || length >= full.size()) return path;
  full.resize(length);
  if (full.starts_with(LR"(\\?\)") || full.starts_with(LR"(\\.\)")) return full;
  return full.starts_with(LR"(\\)") ? LR"(\\?\UNC)" + full.substr(1) : LR"(\\?\)" + full;
}

}  // namespace sardonyx::os
