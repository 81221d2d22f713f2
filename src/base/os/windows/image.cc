#include "base/os/windows/image.h"

#include <algorithm>

namespace sardonyx::os {

namespace {

/// So FreeLibrary cannot pull our code from under a thread or a value that is still alive.
[[maybe_unused]] const HMODULE kPinnedAtLoad = own_module();

}  // namespace

HMODULE pinned(const void* address) {
  HMODULE module = nullptr;
  if (address != nullptr) {
    GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN,
                       static_cast<const wchar_t*>(address), &module);
  }
  return module;
}

HMODULE own_module() { return pinned(reinterpret_cast<const void*>(&own_module)); }

Image::Image(const void* start) {
  const auto* base = static_cast<const char*>(start);
  const LONG headers = static_cast<const IMAGE_DOS_HEADER*>(start)->e_lfanew;
  header_ = &reinterpret_cast<const IMAGE_NT_HEADERS64*>(base + headers)->OptionalHeader;
  bytes_ = {base, header_->SizeOfImage};
}

std::string_view Image::bytes_at(size_t offset, size_t size) const {
  return bytes_.substr(std::min(offset, bytes_.size()), size);
}

template <class Record>
std::vector<Record> Image::directory(size_t index) const {
  if (index >= header_->NumberOfRvaAndSizes) return {};
  const auto [offset, size] = header_->DataDirectory[index];
  const std::string_view bytes = bytes_at(offset, size);
  std::vector<Record> records(bytes.size() / sizeof(Record));
  bytes.copy(reinterpret_cast<char*>(records.data()), records.size() * sizeof(Record));
  return records;
}

std::string_view Image::build_id() const {
  for (const auto& record : directory<IMAGE_DEBUG_DIRECTORY>(IMAGE_DIRECTORY_ENTRY_DEBUG)) {
    const std::string_view bytes = bytes_at(record.AddressOfRawData, record.SizeOfData);
    if (record.Type == IMAGE_DEBUG_TYPE_CODEVIEW && bytes.starts_with("RSDS"))
      return bytes.substr(4, sizeof(GUID) + sizeof(DWORD));
  }
  return {};
}

std::vector<std::string> Image::imports() const {
  std::vector<std::string> names;
  for (const auto& record : directory<IMAGE_IMPORT_DESCRIPTOR>(IMAGE_DIRECTORY_ENTRY_IMPORT)) {
    if (record.Name == 0) break;
    const std::string_view name = bytes_at(record.Name, MAX_PATH);
    names.emplace_back(name.substr(0, name.find('\0')));
  }
  return names;
}

}  // namespace sardonyx::os
