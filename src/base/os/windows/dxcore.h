#pragma once

// As much of DXCore's binary interface as discovery calls, since MinGW has no header for it. Each class ends
// at the last method that is used.

#include "base/os/windows/win32.h"
// After windows.h.
#include <unknwn.h>

#include <cstddef>
#include <cstdint>

namespace sardonyx::os::dxcore {

// What an adapter can do, or is.
inline constexpr GUID kDraws = {0x0C9ECE4D, 0x2F6E, 0x4F01, {0x8C, 0x96, 0xE8, 0x9E, 0x33, 0x1B, 0x47, 0xB1}};
inline constexpr GUID kComputes = {
    0x248E2800, 0xA793, 0x4724, {0xAB, 0xAA, 0x23, 0xA6, 0xDE, 0x1B, 0xE0, 0x90}};
inline constexpr GUID kRunsModels = {
    0xB71B0D41, 0x1088, 0x422F, {0xA2, 0x7C, 0x02, 0x50, 0xB7, 0xD3, 0xA9, 0x88}};
inline constexpr GUID kIsNpu = {0xD46140C4, 0xADD7, 0x451B, {0x9E, 0x56, 0x06, 0xFE, 0x8C, 0x3B, 0x58, 0xED}};

enum class Property : std::uint32_t {
  kLuid = 0,
  kDescription = 2,
  kHardwareId = 3,
  kIsHardware = 11,
  kIsIntegrated = 12,
  kHardwareIdParts = 14,
};

struct Adapter : IUnknown {
  static constexpr GUID kId = {0xF0DB4C7F, 0xFE5A, 0x42A2, {0xBD, 0x62, 0xF2, 0xA6, 0xCF, 0x6F, 0xC8, 0x3E}};

  virtual bool STDMETHODCALLTYPE is_valid() = 0;
  virtual bool STDMETHODCALLTYPE has_attribute(const GUID& attribute) = 0;
  virtual bool STDMETHODCALLTYPE has_property(Property property) = 0;
  virtual HRESULT STDMETHODCALLTYPE read(Property property, std::size_t size, void* value) = 0;
  virtual HRESULT STDMETHODCALLTYPE size_of(Property property, std::size_t* size) = 0;
};

struct List : IUnknown {
  static constexpr GUID kId = {0x526C7776, 0x40E9, 0x459B, {0xB7, 0x11, 0xF3, 0x2A, 0xD7, 0x6D, 0xFC, 0x28}};

  virtual HRESULT STDMETHODCALLTYPE at(std::uint32_t index, const GUID& id, void** adapter) = 0;
  virtual std::uint32_t STDMETHODCALLTYPE size() = 0;
};

struct Factory : IUnknown {
  static constexpr GUID kId = {0x78EE5945, 0xC36E, 0x4B13, {0xA6, 0x69, 0x00, 0x5D, 0xD1, 0x1C, 0x0F, 0x06}};

  /// The adapters that have all of the attributes.
  virtual HRESULT STDMETHODCALLTYPE list(std::uint32_t count, const GUID* attributes, const GUID& id,
                                         void** list) = 0;
};

}  // namespace sardonyx::os::dxcore
