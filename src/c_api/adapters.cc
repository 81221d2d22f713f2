// LoRA adapters. An active one's tensors join the inputs of each run.

#include "base/os/files.h"
#include "base/os/text.h"
#include "c_api/api.h"
#include "c_api/arguments.h"
#include "c_api/session.h"
#include "onnx/ort_format/adapter.h"

struct OrtAllocator;

struct OrtLoraAdapter {
  std::vector<sardonyx::NamedValue> parameters;
};

namespace sardonyx::c_api {

// An allocator would name a device to copy the tensors to.
void set_adapter_slots(Table& table) {
  table.set<slot::CreateLoraAdapter>([](const std::filesystem::path& path, OrtAllocator* /*allocator*/) {
    const MappedFile file(path);
    OrtLoraAdapter adapter = {onnx::read_adapter(file.bytes(), to_utf8(path))};
    file.require_unchanged();
    return new OrtLoraAdapter(std::move(adapter));
  });
  table.set<slot::CreateLoraAdapterFromArray>(
      [](const void* bytes, size_t size, OrtAllocator* /*allocator*/) {
        const std::span given = array_of(static_cast<const char*>(bytes), size, "bytes");
        return new OrtLoraAdapter{onnx::read_adapter({given.data(), given.size()}, "the bytes given")};
      });
  table.set<slot::ReleaseLoraAdapter, release<OrtLoraAdapter>>();
  table.set<slot::RunOptionsAddActiveLoraAdapter>([](OrtRunOptions& options, const OrtLoraAdapter& adapter) {
    options.adapted_inputs.insert(options.adapted_inputs.end(), adapter.parameters.begin(),
                                  adapter.parameters.end());
  });
}

}  // namespace sardonyx::c_api
