#include "session/load/reloader.h"

#include "optimize/optimizer.h"
#include "session/config/config.h"
#include "session/load/misfits.h"

namespace sardonyx {

Reloader::Reloader(const ModelFile& source, const FileIdentities& files, ProviderPlan plan, Executable& first)
    : plan_(std::move(plan)), current_(&first) {
  constexpr size_t kLargestSpareCopy = size_t{4} << 20;
  Options& options = plan_.asked();
  options.config.erase(std::string(keys::kWritesContext.name));
  if (!first.is_cpu_alone() || source.bytes_to_copy(options) <= kLargestSpareCopy) {
    // The shapes that custom operators announce are assumptions too.
    const bool assumes = first.compiled().program->has_assumptions_anywhere || options.custom_operators;
    source_ = source.closed(files, options, assumes || first.compiled().mapped);
  } else {
    options.initializers.clear();
    options.data_files.clear();
  }
}

std::unique_ptr<Executable> Reloader::load(ProviderPlan& plan) const {
  require(source_.has_value(), "the session keeps no copy of a large model. Load it from a file.");
  const ModelFile source = source_->reopened();
  auto executable =
      load_by_plan(plan, [&] { return std::make_unique<Executable>(source, plan, current().budget()); });
  source_->require_unchanged();
  return executable;
}

void Reloader::fall_back(Executable& failed, const ProviderFailure& failure, RunFallback allowed) {
  const std::scoped_lock lock(mutex_);
  if (&current() != &failed) return;
  ProviderPlan plan = plan_;
  plan.give_up_in_run(failure, allowed);
  failed.release_memory();
  try {
    current_ = loaded_.emplace_back(load(plan)).get();
  } catch (const Error& error) {
    fail(ErrorCode::kProviderFailure, "{} Falling back failed too: {}", failure.what(), error.what());
  }
  unassuming_ = nullptr;
  plan_ = std::move(plan);
  ++fallback_count_;
}

void Reloader::leave_cache(Executable& mapped) {
  constexpr std::string_view kCause = "The model's entry in the cache is damaged, or keeps changing";
  const std::scoped_lock lock(mutex_);
  if (&current() != &mapped) return;
  ProviderPlan plan = plan_;
  plan.do_without_cache();
  plan.note(format("{}, so the model is compiled again.", kCause), LogLevel::kWarning);
  mapped.release_memory();
  try {
    current_ = loaded_.emplace_back(load(plan)).get();
  } catch (const Error& error) {
    fail(ErrorCode::kFail, "{}. Compiling the model again failed: {}", kCause, error.what());
  }
}

Executable& Reloader::unassuming(const BrokenAssumption& broken, const Request& request) {
  if (Executable* kept = unassuming_) return *kept;
  // Inputs that no program could run are not worth a second one.
  if (const std::optional<std::string> misfit = misfit_of(request)) fail("{}", *misfit);
  const std::scoped_lock lock(mutex_);
  if (Executable* kept = unassuming_) return *kept;
  ProviderPlan plan = plan_;
  plan.silence();
  plan.assume_nothing();
  try {
    return *(unassuming_ = loaded_.emplace_back(load(plan)).get());
  } catch (const Error& error) {
    fail(ErrorCode::kFail, "{} Loading it again for these failed: {} Or add {} to the config entry {}.",
         broken.what(), error.what(), kAssumingRewrite, keys::kDisabledOptimizers.name);
  }
}

std::optional<std::string> Reloader::misfit_of(const Request& request) {
  constexpr size_t kMostRemembered = 256;
  if (!source_) return std::nullopt;
  try {
    std::string key = misfit_key(request.inputs);
    std::unique_lock lock(mutex_);
    if (const auto known = misfits_.find(key); known != misfits_.end()) return known->second;
    ProviderPlan plan = plan_;
    lock.unlock();
    plan.assume_nothing();
    std::optional<std::string> misfit = find_misfit(source_->reopened(), plan.options(), request.inputs);
    lock.lock();
    if (misfits_.size() == kMostRemembered) misfits_.clear();
    return misfits_[std::move(key)] = std::move(misfit);
  } catch (const Error&) {
    return std::nullopt;
  }
}

void Reloader::release_memory() {
  current().release_memory();
  if (Executable* other = unassuming_) other->release_memory();
}

}  // namespace sardonyx
