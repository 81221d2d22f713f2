#include "providers/vulkan/executable.h"

#include <algorithm>
#include <cstring>

#include "providers/vulkan/storage.h"
#include "tensor/shapes.h"

namespace sardonyx::vulkan {
namespace {

/// Lays the plan's uploads or downloads side by side in `memory`.
template <class Transfer>
std::vector<Span> stage(const Plan& plan, const std::vector<Transfer>& transfers, Allocation& memory,
                        MemoryPool& pool) {
  std::vector<Span> spans;
  int64_t end = 0;
  for (const Transfer& transfer : transfers) {
    spans.push_back({.offset = end, .bytes = plan.buffers[transfer.buffer].bytes});
    end += round_up(spans.back().bytes, kCacheLine);
  }
  memory.reserve(pool, end);
  for (Span& span : spans) span = memory.span().part(span.offset, span.bytes);
  return spans;
}

/// The buffers that are first used, and last used, at each moment: the uploads, each dispatch, the downloads.
struct Lifetimes {
  explicit Lifetimes(const Plan& plan) : starting(plan.dispatches.size() + 2), ending(starting.size()) {
    std::vector<std::optional<size_t>> last_uses(plan.buffers.size());
    size_t moment = 0;
    const auto use = [&](BufferId buffer) {
      if (plan.buffers[buffer].resident) return;
      if (!last_uses[buffer]) starting[moment].push_back(buffer);
      last_uses[buffer] = moment;
    };
    for (const Plan::Upload& upload : plan.uploads) use(upload.buffer);
    for (const Dispatch& dispatch : plan.dispatches) {
      ++moment;
      std::ranges::for_each(dispatch.reads, use);
      std::ranges::for_each(dispatch.writes, use);
    }
    ++moment;
    for (const Plan::Download& download : plan.downloads) use(download.buffer);
    for (BufferId buffer = 0; buffer < std::ssize(last_uses); ++buffer) {
      if (last_uses[buffer]) ending[*last_uses[buffer]].push_back(buffer);
    }
  }

  std::vector<std::vector<BufferId>> starting;
  std::vector<std::vector<BufferId>> ending;
};

}  // namespace

Words::Word::Word(int64_t number) : bits(static_cast<uint32_t>(number)) {
  if (number != static_cast<int32_t>(number)) {
    fail(ErrorCode::kProviderFailure, "the size {} is beyond the 32 bits that shaders count in", number);
  }
}

std::vector<Span> Executable::place_buffers() {
  struct Arena {
    RangeAllocator ranges;
    int64_t used = 0;
  };
  const auto arena_size =
      static_cast<int64_t>(std::min<VkDeviceSize>(device_.adapter.largest_allocation, 1U << 31));
  const Lifetimes lifetimes(plan_);
  std::vector<Arena> arenas;
  std::vector<std::pair<size_t, int64_t>> places(plan_.buffers.size());
  for (size_t moment = 0; moment < lifetimes.starting.size(); ++moment) {
    for (const BufferId buffer : lifetimes.starting[moment]) {
      const int64_t bytes = plan_.buffers[buffer].bytes;
      for (size_t i = 0;; ++i) {
        if (i == arenas.size()) arenas.push_back({RangeAllocator(arena_size)});
        const std::optional<int64_t> offset = arenas[i].ranges.take(bytes);
        if (!offset) continue;
        places[buffer] = {i, *offset};
        arenas[i].used = std::max(arenas[i].used, *offset + RangeAllocator::padded(bytes));
        break;
      }
    }
    for (const BufferId buffer : lifetimes.ending[moment]) {
      arenas[places[buffer].first].ranges.give_back(places[buffer].second, plan_.buffers[buffer].bytes);
    }
  }

  arenas_.resize(arenas.size());
  for (size_t i = 0; i < arenas.size(); ++i) arenas_[i].reserve(device_.compute_memory, arenas[i].used);
  std::vector<Span> spans(plan_.buffers.size());
  for (size_t i = 0; i < spans.size(); ++i) {
    if (plan_.buffers[i].resident) spans[i] = plan_.buffers[i].resident->part(0, plan_.buffers[i].bytes);
  }
  for (const std::vector<BufferId>& buffers : lifetimes.starting) {
    for (const BufferId i : buffers)
      spans[i] = arenas_[places[i].first].span().part(places[i].second, plan_.buffers[i].bytes);
  }
  return spans;
}

void Executable::record(const std::vector<Span>& spans) {
  commands_.begin(plan_.dispatches.size());
  for (size_t i = 0; i < plan_.uploads.size(); ++i)
    commands_.copy(upload_spans_[i], spans[plan_.uploads[i].buffer]);
  std::vector<Span> bindings;
  for (const Dispatch& dispatch : plan_.dispatches) {
    bindings.clear();
    for (const BufferId buffer : dispatch.reads) bindings.push_back(spans[buffer]);
    for (const BufferId buffer : dispatch.writes) bindings.push_back(spans[buffer]);
    commands_.dispatch(device_.pipeline(dispatch.shader, dispatch.constants.bits()), bindings,
                       dispatch.reads.size(), dispatch.parameters.bits(), dispatch.groups);
  }
  for (size_t i = 0; i < plan_.downloads.size(); ++i) {
    commands_.copy(spans[plan_.downloads[i].buffer], download_spans_[i]);
  }
  commands_.end();
}

void Executable::load(Plan plan) {
  commands_.wait();  // A run that was stopped may still be using the memory.
  plan_ = std::move(plan);
  upload_spans_ = stage(plan_, plan_.uploads, upload_memory_, device_.upload_memory);
  download_spans_ = stage(plan_, plan_.downloads, download_memory_, device_.download_memory);
  for (size_t i = 0; i < plan_.uploads.size(); ++i) {
    if (plan_.uploads[i].input < 0) store(std::exchange(plan_.uploads[i].value, {}), upload_spans_[i].mapped);
  }
  record(place_buffers());
}

void Executable::run(const Args& args) {
  if (plan_.downloads.empty()) return;
  const auto check_stop = [&] { args.workspace().check_stop(); };
  commands_.wait(check_stop);
  for (size_t i = 0; i < plan_.uploads.size(); ++i) {
    if (plan_.uploads[i].input >= 0) store(args.input(plan_.uploads[i].input), upload_spans_[i].mapped);
  }
  commands_.submit();
  commands_.wait(check_stop);
  for (size_t i = 0; i < plan_.downloads.size(); ++i) {
    const Plan::Download& download = plan_.downloads[i];
    if (download.output >= 0) {
      fetch(download_spans_[i].mapped, args.output(download.output));
      continue;
    }
    Fault fault{};
    std::memcpy(&fault, download_spans_[i].mapped, sizeof(fault));
    if (fault.raised != 0) fail("{}", download.describe(fault));
  }
}

std::vector<Allocation> upload_weights(Device& device, const std::vector<Tensor>& weights) {
  constexpr int64_t kMostStaged = int64_t{16} << 20;
  std::vector<Allocation> resident;
  int64_t total = 0;
  for (const Tensor& weight : weights) {
    resident.push_back(device.compute_memory.allocate(stored_bytes(weight)));
    total += resident.back().span().bytes;
  }
  if (total == 0) return resident;

  const Allocation staging = device.upload_memory.allocate(std::min(total, kMostStaged));
  CommandBuffer commands(device);
  int64_t staged = 0;
  const auto flush = [&] {
    commands.end();
    commands.submit();
    commands.wait();
    staged = 0;
  };
  for (size_t i = 0; i < weights.size(); ++i) {
    const Tensor& weight = weights[i];
    const int64_t width = stored_bytes(weight.type(), 1);
    for (int64_t done = 0; done < weight.size();) {
      if (staged == 0) commands.begin(0);
      const int64_t count = std::min(weight.size() - done, (staging.span().bytes - staged) / width);
      const Span piece = staging.span().part(staged, count * width);
      const auto* first = static_cast<const std::byte*>(weight.raw_data()) + done * size_of(weight.type());
      store(Tensor::borrow(weight.type(), {count}, first), piece.mapped);
      commands.copy(piece, resident[i].span().part(done * width, piece.bytes));
      done += count;
      staged += RangeAllocator::padded(piece.bytes);
      if (staged == staging.span().bytes) flush();
    }
  }
  if (staged > 0) flush();
  return resident;
}

}  // namespace sardonyx::vulkan
