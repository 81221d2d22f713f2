// Asks SetupAPI, DXGI and DXCore. Containers, older systems and Wine lack some of them, so each is loaded on
// demand, and whatever fails is left out quietly.

#include "base/os/hardware.h"

#include "base/os/text.h"
#include "base/os/windows/adapters.h"
#include "base/os/windows/dxcore.h"
#include "base/os/windows/win32.h"
// After windows.h.
#include <dxgi1_6.h>
#include <setupapi.h>
#include <wrl/client.h>

#include <array>
#include <bit>
#include <memory>

namespace sardonyx::os {
namespace {

using Microsoft::WRL::ComPtr;
using windows::DeviceAnswers;

/// Null if it is absent. The library stays loaded, as drivers must, and is never taken from the program's
/// folder.
template <class Function>
Function* system_function(const wchar_t* library, const char* name) {
  const auto module = LoadLibraryExW(library, nullptr, LOAD_LIBRARY_SEARCH_SYSTEM32);
  if (module == nullptr) return nullptr;
  return reinterpret_cast<Function*>(reinterpret_cast<void (*)()>(GetProcAddress(module, name)));
}
#define SARDONYX_SYSTEM_FUNCTION(library, name) system_function<decltype(name)>(library, #name)

/// `read` gets a buffer and its size in bytes. Of a list of texts, this is the first.
template <class Read>
std::string text_from(const Read& read) {
  std::array<wchar_t, 2048> text{};
  return read(text.data(), static_cast<DWORD>(sizeof text - sizeof(wchar_t)))
             ? to_utf8(std::wstring_view(text.data()))
             : "";
}

std::string about_processor(const wchar_t* name) {
  return text_from([&](wchar_t* text, DWORD size) {
    return RegGetValueW(HKEY_LOCAL_MACHINE, LR"(HARDWARE\DESCRIPTION\System\CentralProcessor\0)", name,
                        RRF_RT_REG_SZ, nullptr, text, &size) == ERROR_SUCCESS;
  });
}

void ask_setup_api(const GUID& device_class, DeviceType type, DeviceAnswers& answers) {
  constexpr const wchar_t* kLibrary = L"setupapi.dll";
  auto* const open = SARDONYX_SYSTEM_FUNCTION(kLibrary, SetupDiGetClassDevsW);
  auto* const close = SARDONYX_SYSTEM_FUNCTION(kLibrary, SetupDiDestroyDeviceInfoList);
  auto* const at = SARDONYX_SYSTEM_FUNCTION(kLibrary, SetupDiEnumDeviceInfo);
  auto* const read = SARDONYX_SYSTEM_FUNCTION(kLibrary, SetupDiGetDeviceRegistryPropertyW);
  if (open == nullptr || close == nullptr || at == nullptr || read == nullptr) return;
  HDEVINFO list = open(&device_class, nullptr, nullptr, DIGCF_PRESENT);
  if (list == INVALID_HANDLE_VALUE) return;
  const std::unique_ptr<void, decltype(close)> closer(list, close);

  SP_DEVINFO_DATA device{};
  device.cbSize = sizeof device;
  const auto property = [&](DWORD key) {
    return text_from([&](wchar_t* text, DWORD size) {
      return read(list, &device, key, nullptr, reinterpret_cast<BYTE*>(text), size, nullptr) != 0;
    });
  };
  for (DWORD index = 0; at(list, index, &device); ++index) {
    const std::string name = property(SPDRP_FRIENDLYNAME);
    answers.installed.push_back({type, property(SPDRP_HARDWAREID),
                                 name.empty() ? property(SPDRP_DEVICEDESC) : name, property(SPDRP_MFG)});
  }
}

void ask_dxgi(DeviceAnswers& answers) {
  auto* const create = SARDONYX_SYSTEM_FUNCTION(L"dxgi.dll", CreateDXGIFactory1);
  ComPtr<IDXGIFactory1> factory;
  if (create == nullptr || FAILED(create(IID_PPV_ARGS(&factory)))) return;
  ComPtr<IDXGIAdapter1> adapter;
  for (UINT number = 0; SUCCEEDED(factory->EnumAdapters1(number, &adapter)); ++number) {
    DXGI_ADAPTER_DESC1 facts{};
    if (FAILED(adapter->GetDesc1(&facts))) continue;
    const bool is_hardware = (facts.Flags & (DXGI_ADAPTER_FLAG_SOFTWARE | DXGI_ADAPTER_FLAG_REMOTE)) == 0;
    answers.dxgi.push_back({{std::bit_cast<std::uint64_t>(facts.AdapterLuid), facts.VendorId, facts.DeviceId,
                             to_utf8(std::wstring_view(facts.Description)), is_hardware},
                            number,
                            facts.DedicatedVideoMemory});
  }
  ComPtr<IDXGIFactory6> ranking;
  if (FAILED(factory.As(&ranking))) return;
  for (UINT rank = 0; SUCCEEDED(ranking->EnumAdapterByGpuPreference(
           rank, DXGI_GPU_PREFERENCE_HIGH_PERFORMANCE, IID_PPV_ARGS(&adapter)));
       ++rank) {
    DXGI_ADAPTER_DESC1 facts{};
    adapter->GetDesc1(&facts);
    answers.fastest_first.push_back(std::bit_cast<std::uint64_t>(facts.AdapterLuid));
  }
}

template <class Value>
std::optional<Value> property_of(dxcore::Adapter& adapter, dxcore::Property property) {
  Value value{};
  if (!adapter.has_property(property) || FAILED(adapter.read(property, sizeof value, &value)))
    return std::nullopt;
  return value;
}

std::string name_of(dxcore::Adapter& adapter) {
  std::size_t size = 0;
  if (FAILED(adapter.size_of(dxcore::Property::kDescription, &size))) return {};
  std::string name(size, '\0');
  if (FAILED(adapter.read(dxcore::Property::kDescription, size, name.data()))) return {};
  return name.substr(0, name.find('\0'));
}

void ask_about(dxcore::Adapter& adapter, DeviceAnswers& answers) {
  using dxcore::Property;
  const auto luid = property_of<std::uint64_t>(adapter, Property::kLuid);
  // Both begin with the vendor's and the device's ids. Windows 10 has only the shorter.
  const auto parts = property_of<std::array<std::uint32_t, 5>>(adapter, Property::kHardwareIdParts);
  const auto ids = property_of<std::array<std::uint32_t, 4>>(adapter, Property::kHardwareId);
  if (!luid || (!parts && !ids)) return;
  const std::uint32_t* id = parts ? parts->data() : ids->data();
  const bool is_hardware = property_of<bool>(adapter, Property::kIsHardware).value_or(false);
  answers.dxcore.push_back({{*luid, id[0], id[1], name_of(adapter), is_hardware},
                            adapter.has_attribute(dxcore::kDraws),
                            property_of<bool>(adapter, Property::kIsIntegrated)});
}

template <class Interface>
void** into(ComPtr<Interface>& pointer) {
  return reinterpret_cast<void**>(pointer.ReleaseAndGetAddressOf());
}

void ask_dxcore(DeviceAnswers& answers) {
  auto* const create =
      system_function<HRESULT WINAPI(const GUID&, void**)>(L"dxcore.dll", "DXCoreCreateAdapterFactory");
  ComPtr<dxcore::Factory> factory;
  if (create == nullptr || FAILED(create(dxcore::Factory::kId, into(factory)))) return;
  for (const GUID& attribute : {dxcore::kComputes, dxcore::kRunsModels, dxcore::kIsNpu}) {
    ComPtr<dxcore::List> list;
    if (FAILED(factory->list(1, &attribute, dxcore::List::kId, into(list)))) continue;
    for (std::uint32_t index = 0; index < list->size(); ++index) {
      ComPtr<dxcore::Adapter> adapter;
      if (SUCCEEDED(list->at(index, dxcore::Adapter::kId, into(adapter)))) ask_about(*adapter.Get(), answers);
    }
  }
}

}  // namespace

Hardware list_hardware() {
  // The names of these classes would need one more library to link with.
  constexpr GUID kDisplays = {0x4D36E968, 0xE325, 0x11CE, {0xBF, 0xC1, 0x08, 0x00, 0x2B, 0xE1, 0x03, 0x18}};
  constexpr GUID kAccelerators = {
      0xF01A9D53, 0x3FF6, 0x48D2, {0x9F, 0x97, 0xC8, 0xA7, 0x00, 0x4B, 0xE1, 0x0C}};
  DeviceAnswers answers{about_processor(L"VendorIdentifier"), about_processor(L"ProcessorNameString")};
  ask_setup_api(kDisplays, DeviceType::kGpu, answers);
  ask_setup_api(kAccelerators, DeviceType::kNpu, answers);
  ask_dxgi(answers);
  ask_dxcore(answers);
  return windows::hardware_from(answers);
}

}  // namespace sardonyx::os
