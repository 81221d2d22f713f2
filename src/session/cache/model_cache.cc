#include "session/cache/model_cache.h"

#include "base/os/text.h"
#include "session/cache/model_key.h"
#include "session/cache/stored_model.h"
#include "session/config/config.h"
#include "session/load/seeding.h"

namespace sardonyx {
namespace {

namespace fs = std::filesystem;
using cache::Folder;

/// Why the program would not follow from the model's bytes and the options alone.
std::string_view obstacle(const Options& options, const ProviderChain& providers) {
  if (!providers.is_cpu_alone()) return "it has a provider besides the CPU";
  if (options.custom_operators) return "it has custom operators";
  return options.initializers.empty() ? "" : "it is given initializers";
}

class CachedLoad {
 public:
  CachedLoad(Folder folder, const ModelFile& source, const Options& options, const ProviderChain& providers,
             ThreadPool& pool)
      : folder_(std::move(folder)), source_(source), options_(options), providers_(providers), pool_(pool) {}

  std::unique_ptr<CompiledModel> run() {
    try {
      key_.emplace(folder_, source_, options_, providers_, workspace_);
      data_files_ = key_->remembered_data_files();
      entry_ = key_->entry(data_files_);
    } catch (const Error&) {
      return nullptr;  // Loading says what is wrong with the model's files.
    }
    if (cache::RestoredModel restored = restore(); restored.compiled) {
      for (const std::string& warning : restored.warnings) log_.warning("{}", warning);
      log_.info("The compiled model is read from '{}'.", to_utf8(entry_));
      return std::move(restored.compiled);
    }
    if (std::unique_ptr<CompiledModel> compiled = compile_and_store()) return compiled;
    // The process that wrote the entry maps it too, or it would share nothing with those that follow.
    return restore().compiled;
  }

 private:
  /// Null once the entry is written. The model's own weights are then gone from memory.
  std::unique_ptr<CompiledModel> compile_and_store() {
    Pipeline pipeline(source_, options_, providers_);
    if (process_seed() && draws_from_seed(pipeline.model().graph))
      return compile_model(pipeline, pool_, false);
    try {
      data_files_ = pipeline.model().data_files;
      entry_ = key_->entry(data_files_);
      key_->remember(data_files_);
    } catch (const Error&) {
      return compile_model(pipeline, pool_, false);
    }
    // Another process may have written it meanwhile, or only the locations of its data were lost.
    if (std::unique_ptr<CompiledModel> compiled = restore().compiled) return compiled;
    cache::RecordedModel recorded(pipeline, pool_);
    try {
      recorded.write(folder_, entry_, label());
    } catch (const Error& error) {
      log_.warning("The compiled model is not kept in the cache. {}", error.what());
      return recorded.take();
    }
    log_.info("The compiled model is written to '{}'.", to_utf8(entry_));
    return nullptr;
  }

  /// Removes an entry that is of no use.
  cache::RestoredModel restore() {
    std::error_code is_missing;
    if (!fs::exists(fs::symlink_status(entry_, is_missing))) return {};
    try {
      const std::shared_ptr<cache::Entry> entry = cache::Entry::open(entry_, workspace_);
      // A session may keep no copy of such a model, and then could not get over damage that it found later.
      const bool checks_tables = source_.bytes_to_copy(options_) > 0;
      const std::optional<uint64_t> state = entry ? entry->sound_state() : std::nullopt;
      require(state && (!checks_tables || entry->is_sound(entry->tables())),
              "it is damaged, or is not private");
      cache::RestoredModel restored = cache::restore_model(entry, entry_, providers_);
      require(entry->is_still(*state), "it changed while it was being read");
      restored.compiled->data_files = data_files_;
      Folder::note_use(entry_, true);
      return restored;
    } catch (const Error& error) {
      log_.warning("The cache's entry '{}' is dropped, since {}.", to_utf8(entry_), error.what());
      Folder::remove(entry_);
      return {};
    }
  }

  std::string label() const {
    std::error_code ignored;
    const std::string path = source_.file() ? to_utf8(fs::absolute(source_.path(), ignored)) : "";
    return path.empty() ? "(given as bytes)" : path;
  }

  Folder folder_;
  const ModelFile& source_;
  const Options& options_;
  const ProviderChain& providers_;
  ThreadPool& pool_;
  Workspace workspace_{&pool_};
  Log log_ = log_of(options_);
  std::optional<cache::ModelKey> key_;
  std::vector<onnx::DataFile> data_files_;
  fs::path entry_;
};

}  // namespace

std::string cache_folder(const Options& options) {
  const std::optional<Folder> folder = Folder::named_by(options);
  return folder ? to_utf8(folder->path()) : "";
}

std::unique_ptr<CompiledModel> compile_through_cache(const ModelFile& source, const Options& options,
                                                     const ProviderChain& providers, ThreadPool& pool) {
  const Log log = log_of(options);
  std::optional<Folder> folder = Folder::open(options, log);
  if (!folder) return nullptr;
  if (const std::string_view reason = obstacle(options, providers); !reason.empty()) {
    log.info("The session's compiled model is not cached, since {}.", reason);
    return nullptr;
  }
  return CachedLoad(std::move(*folder), source, options, providers, pool).run();
}

CacheListing list_cache(const Options& options) {
  const std::optional<Folder> folder = Folder::named_by(options);
  if (!folder) return {};
  CacheListing listing{folder->limit(), {}};
  for (const auto& [path, bytes, last_use] : folder->items()) {
    const std::chrono::duration<double> unused = fs::file_time_type::clock::now() - last_use;
    listing.items.push_back({to_utf8(path.filename()), Folder::label_of(path), bytes, unused.count()});
  }
  return listing;
}

void clear_cache(const Options& options) {
  const std::optional<Folder> folder = Folder::named_by(options);
  std::error_code is_missing;
  if (!folder || !fs::exists(folder->path(), is_missing)) return;
  if (!Folder::open(options, log_of(options)) || !folder->shrink_to(0))
    fail(ErrorCode::kFail, "Cannot empty '{}'. Check that it is yours, and writable.",
         to_utf8(folder->path()));
}

}  // namespace sardonyx
