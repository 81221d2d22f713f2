// Enters a native program's loads and calls in the journal, whichever runtime serves them.
//
// redirect.so opens this library in ONNX Runtime's place, and the runtime as its dependency, where the
// program then finds every symbol. The runtime's own table of functions is changed, so it does not matter by
// which way the program gets at it.

#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <map>
#include <optional>
#include <string>
#include <utility>

#include "base/process_wide.h"
#include "journal.h"
#include "sample.h"

struct OrtApiBase {
  sardonyx::observer::Function* (*get_api)(std::uint32_t version);
  const char* (*get_version_string)();
};

extern "C" SARDONYX_API const OrtApiBase* OrtGetApiBase();

namespace sardonyx::observer {
namespace {

using Model = std::shared_ptr<JournalModel>;
using Names = const char* const*;
using Values = const OrtValue* const*;

/// By session.
using Models = ProcessWide<std::map<const void*, Model>>;
/// By binding and name. One that cannot be read is empty.
using BoundInputs = ProcessWide<std::map<const void*, std::map<std::string, std::optional<Sample>>>>;

const char* runtime_name = "Sardonyx";
/// Whether some session may have other weights than its model's.
std::atomic<bool> gives_weights = false;

const char* message_of(OrtStatus* status) {
  return status != nullptr ? call<const char*>(slot::GetErrorMessage, status) : nullptr;
}

template <class Load>
OrtStatus* observe_load(const char* path, const char* bytes, std::size_t size, void* const* session,
                        const Load& load) {
  JournalModel* entered = journal_begin_load(runtime_name, path, bytes, size, gives_weights);
  if (entered == nullptr) return load();
  const Model model(entered, journal_release);
  const std::int64_t start = journal_now();
  OrtStatus* status = load();
  journal_end_load(entered, journal_now() - start, message_of(status));
  if (status == nullptr) (*Models())[*session] = model;
  return status;
}

// `Container` is the one for prepacked weights, or nothing.
template <std::size_t kSlot, class... Container>
OrtStatus* create_from_file(const void* environment, const char* path, const void* options,
                            Container... container, void** session) {
  return observe_load(path, nullptr, 0, session,
                      [&] { return call(kSlot, environment, path, options, container..., session); });
}

template <std::size_t kSlot, class... Container>
OrtStatus* create_from_bytes(const void* environment, const char* bytes, std::size_t size,
                             const void* options, Container... container, void** session) {
  return observe_load(nullptr, bytes, size, session,
                      [&] { return call(kSlot, environment, bytes, size, options, container..., session); });
}

template <std::size_t kSlot, class Records>
void forget(void* object) {
  Records()->erase(object);
  call<void>(kSlot, object);
}

template <std::size_t kSlot, class... Args>
OrtStatus* give_weights(Args... args) {
  gives_weights = true;
  return call(kSlot, args...);
}

/// One call in the journal. Its values are read, by functions that give a `Sample`, only if they are wanted.
class Call {
 public:
  template <class Read>
  Call(const void* session, const Read& read_inputs) : model_(model_of(session)) {
    if (model_) sampled_as_ = journal_begin_call(model_.get());
    save("inputs", read_inputs);
    start_ = journal_now();
  }

  template <class Read>
  OrtStatus* end(OrtStatus* status, const Read& read_outputs) {
    if (model_) journal_end_call(model_.get(), journal_now() - start_, message_of(status));
    if (status == nullptr) save("outputs", read_outputs);
    return status;
  }

 private:
  static Model model_of(const void* session) {
    const Models models;
    const auto found = models->find(session);
    return found != models->end() ? found->second : nullptr;
  }

  template <class Read>
  void save(const char* side, const Read& read) noexcept {
    if (sampled_as_ == 0) return;
    const std::int64_t since = journal_now();
    try {
      const Sample sample = read();
      const std::span pieces = sample.pieces();
      if (!journal_save_sample(model_.get(), sampled_as_, side, pieces.data(), pieces.size(), since))
        sampled_as_ = 0;
    } catch (...) {
      sampled_as_ = 0;
    }
  }

  Model model_;
  std::int64_t sampled_as_ = 0;
  std::int64_t start_ = 0;
};

/// The runtime has not checked these yet.
Sample sample_of(Names names, Values values, std::size_t count) {
  Sample sample;
  for (std::size_t i = 0; i < count; ++i) {
    if (names == nullptr || values == nullptr || names[i] == nullptr) throw Unreadable();
    sample.add(names[i], values[i]);
  }
  return sample;
}

OrtStatus* run(void* session, const void* options, Names input_names, Values inputs, std::size_t input_count,
               Names output_names, std::size_t output_count, OrtValue** outputs) {
  Call observed(session, [&] { return sample_of(input_names, inputs, input_count); });
  return observed.end(call(slot::Run, session, options, input_names, inputs, input_count, output_names,
                           output_count, outputs),
                      [&] { return sample_of(output_names, outputs, output_count); });
}

using Callback = void (*)(void* state, OrtValue** outputs, std::size_t count, OrtStatus* status);

struct PendingCall {
  Call observed;
  Callback callback;
  void* state;
  std::vector<std::string> output_names = {};

  static void finish(void* self, OrtValue** outputs, std::size_t count, OrtStatus* status) {
    const std::unique_ptr<PendingCall> pending(static_cast<PendingCall*>(self));
    pending->observed.end(status, [&] {
      Sample sample;
      for (std::size_t i = 0; i < count; ++i) sample.add(pending->output_names.at(i), outputs[i]);
      return sample;
    });
    pending->callback(pending->state, outputs, count, status);
  }
};

OrtStatus* run_async(void* session, const void* options, Names input_names, Values inputs,
                     std::size_t input_count, Names output_names, std::size_t output_count,
                     OrtValue** outputs, Callback callback, void* state) {
  auto* pending = new PendingCall{
      {session, [&] { return sample_of(input_names, inputs, input_count); }}, callback, state};
  for (std::size_t i = 0; i < output_count && output_names != nullptr && output_names[i] != nullptr; ++i)
    pending->output_names.emplace_back(output_names[i]);
  OrtStatus* refusal =
      call(slot::RunAsync, session, options, input_names, inputs, input_count, output_names, output_count,
           outputs, callback != nullptr ? PendingCall::finish : nullptr, pending);
  if (refusal != nullptr)
    std::unique_ptr<PendingCall>(pending)->observed.end(refusal, [] { return Sample(); });
  return refusal;
}

/// The program may release the value now, but the binding keeps its memory.
OrtStatus* bind_input(void* binding, const char* name, const OrtValue* value) {
  if (OrtStatus* status = call(slot::BindInput, binding, name, value)) return status;
  std::optional<Sample> sample(std::in_place);
  try {
    sample->add(name, value);
  } catch (...) {
    sample.reset();
  }
  (*BoundInputs())[binding][name].swap(sample);
  return nullptr;
}

Sample bound_inputs(const void* binding) {
  Sample sample;
  const BoundInputs bound;
  for (const auto& [name, input] : (*bound)[binding]) sample.append(input.value());
  return sample;
}

Sample bound_outputs(const void* binding) {
  void* allocator = ask<void*>(slot::GetAllocatorWithDefaultOptions);
  const auto allocated = [&](void* memory) {
    return std::shared_ptr<void>(memory, [&](void* each) { call(slot::AllocatorFree, allocator, each); });
  };
  char* names = nullptr;
  std::size_t* lengths = nullptr;
  OrtValue** values = nullptr;
  const auto count = ask<std::size_t>(slot::GetBoundOutputNames, binding, allocator, &names, &lengths);
  const std::array names_memory{allocated(names), allocated(lengths)};
  ask<std::size_t>(slot::GetBoundOutputValues, binding, allocator, &values);
  const auto values_memory = allocated(static_cast<void*>(values));
  std::vector<std::shared_ptr<OrtValue>> outputs;
  for (OrtValue* value : std::span(values, count)) outputs.push_back(owned(value, slot::ReleaseValue));

  Sample sample;
  for (std::size_t i = 0; i < count; names += lengths[i++]) sample.add({names, lengths[i]}, outputs[i].get());
  return sample;
}

OrtStatus* run_with_binding(void* session, const void* options, const void* binding) {
  Call observed(session, [&] { return bound_inputs(binding); });
  return observed.end(call(slot::RunWithBinding, session, options, binding),
                      [&] { return bound_outputs(binding); });
}

/// How many of the functions that we use a release has. Those before 1.14 lack some that we need.
std::size_t function_count(long minor_version) {
  if (minor_version >= 18) return original_functions.size();
  if (minor_version >= 16) return slot::RunAsync + 1;
  return minor_version >= 14 ? slot::MemoryInfoGetDeviceType + 1 : 0;
}

bool make_writable(std::span<Function> functions) {
  const auto page = static_cast<std::uintptr_t>(::sysconf(_SC_PAGESIZE));
  const std::size_t before = reinterpret_cast<std::uintptr_t>(functions.data()) % page;
  return ::mprotect(reinterpret_cast<char*>(functions.data()) - before, before + functions.size_bytes(),
                    PROT_READ | PROT_WRITE) == 0;
}

[[gnu::constructor]] void attach() {
  const OrtApiBase& base = *OrtGetApiBase();
  const char* dot = std::strchr(base.get_version_string(), '.');
  const std::size_t count =
      dot != nullptr && base.get_api ? function_count(std::strtol(dot + 1, nullptr, 10)) : 0;
  if (count == 0) return;
  const std::span table(base.get_api(1), count);
  if (!make_writable(table)) return;
  std::ranges::copy(table, original_functions.begin());
  if (count <= slot::GetBuildInfoString ||
      !std::string_view(call<const char*>(slot::GetBuildInfoString)).starts_with(runtime_name))
    runtime_name = (new std::string(std::string("ONNX Runtime ") + base.get_version_string()))->c_str();

  const auto take = [&](std::size_t index, auto* function) {
    if (index < count) table[index] = reinterpret_cast<Function>(function);
  };
  using namespace slot;
  using Any = const void*;
  take(CreateSession, create_from_file<CreateSession>);
  take(CreateSessionFromArray, create_from_bytes<CreateSessionFromArray>);
  take(CreateSessionWithPrepackedWeightsContainer,
       create_from_file<CreateSessionWithPrepackedWeightsContainer, Any>);
  take(CreateSessionFromArrayWithPrepackedWeightsContainer,
       create_from_bytes<CreateSessionFromArrayWithPrepackedWeightsContainer, Any>);
  take(ReleaseSession, forget<ReleaseSession, Models>);
  take(AddInitializer, give_weights<AddInitializer, Any, Any, Any>);
  take(AddExternalInitializers, give_weights<AddExternalInitializers, Any, Any, Any, std::size_t>);
  take(AddExternalInitializersFromFilesInMemory,
       give_weights<AddExternalInitializersFromFilesInMemory, Any, Any, Any, Any, std::size_t>);
  take(Run, run);
  take(RunAsync, run_async);
  take(RunWithBinding, run_with_binding);
  take(BindInput, bind_input);
  take(ClearBoundInputs, forget<ClearBoundInputs, BoundInputs>);
  take(ReleaseIoBinding, forget<ReleaseIoBinding, BoundInputs>);
}

}  // namespace
}  // namespace sardonyx::observer
