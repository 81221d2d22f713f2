#include "base/os/threads.h"

#include <span>

#include "base/os/windows/processors.h"
#include "base/os/windows/win32.h"

namespace sardonyx::os {
namespace {

using windows::GroupMask;
using windows::ProcessorAnswers;

/// Visits records that differ in size.
template <class Visit>
void for_each_record(LOGICAL_PROCESSOR_RELATIONSHIP kind, const Visit& visit) {
  using Record = SYSTEM_LOGICAL_PROCESSOR_INFORMATION_EX;
  std::vector<std::byte> records;
  DWORD size = 0;
  while (!GetLogicalProcessorInformationEx(kind, reinterpret_cast<Record*>(records.data()), &size)) {
    if (GetLastError() != ERROR_INSUFFICIENT_BUFFER || size <= records.size()) return;
    records.resize(size);
  }
  for (DWORD offset = 0; offset < size;) {
    const auto& record = *reinterpret_cast<const Record*>(&records[offset]);
    visit(record);
    offset += record.Size;
  }
}

void ask_about_machine(ProcessorAnswers& answers) {
  for_each_record(RelationGroup, [&](const auto& record) {
    for (const auto& group : std::span(&record.Group.GroupInfo[0], record.Group.ActiveGroupCount))
      answers.groups.push_back(group.ActiveProcessorMask);
  });
  for_each_record(RelationProcessorCore, [&](const auto& record) {
    answers.cores.push_back({record.Processor.GroupMask[0].Group, record.Processor.GroupMask[0].Mask});
  });
  // The version that a program is told depends on its manifest. This function came with the new behaviour.
  answers.threads_span_groups =
      GetProcAddress(GetModuleHandleW(L"kernel32.dll"), "SetThreadSelectedCpuSetMasks") != nullptr;
}

void ask_about_process(ProcessorAnswers& answers) {
  if (GROUP_AFFINITY caller{}; GetThreadGroupAffinity(GetCurrentThread(), &caller))
    answers.callers_group = caller.Group;
  if (DWORD_PTR process = 0, system = 0; GetProcessAffinityMask(GetCurrentProcess(), &process, &system))
    answers.process_mask = process;
  // With one group there is nothing to learn, and Wine lacks the function.
  if (answers.groups.size() < 2 || !answers.threads_span_groups) return;
  auto count = static_cast<USHORT>(answers.groups.size());
  answers.process_groups.resize(count);
  const bool is_known = GetProcessGroupAffinity(GetCurrentProcess(), &count, answers.process_groups.data());
  answers.process_groups.resize(is_known ? count : 0);
}

/// Only the innermost job can be asked. Outside any, the questions fail.
void ask_about_job(ProcessorAnswers& answers) {
  std::vector<GROUP_AFFINITY> masks(answers.groups.size());
  auto size = static_cast<DWORD>(std::span(masks).size_bytes());
  if (QueryInformationJobObject(nullptr, JobObjectGroupInformationEx, masks.data(), size, &size)) {
    masks.resize(size / sizeof(GROUP_AFFINITY));
    for (const GROUP_AFFINITY& each : masks) answers.job_masks.push_back({each.Group, each.Mask});
  }
  JOBOBJECT_CPU_RATE_CONTROL_INFORMATION rate{};
  if (QueryInformationJobObject(nullptr, JobObjectCpuRateControlInformation, &rate, sizeof rate, nullptr)) {
    answers.job_rate_flags = rate.ControlFlags;
    answers.job_rate = rate.CpuRate;
  }
}

ProcessorAnswers ask() {
  ProcessorAnswers answers;
  ask_about_machine(answers);
  ask_about_process(answers);
  ask_about_job(answers);
  return answers;
}

bool move_to(std::thread& thread, const std::optional<GroupMask>& place) {
  if (!place) return false;
  const GROUP_AFFINITY affinity{.Mask = place->mask, .Group = place->group, .Reserved = {}};
  return SetThreadGroupAffinity(thread.native_handle(), &affinity, nullptr) != 0;
}

}  // namespace

// A new thread takes the process's affinity, not that of the thread that starts it.
std::vector<int> thread_processors() { return process_processors(); }
std::vector<int> process_processors() { return windows::allowed_processors(ask()); }

int cpu_budget() { return windows::cpu_budget(ask()); }

bool pin(std::thread& thread, const std::vector<int>& processors) {
  return move_to(thread, windows::affinity_for(processors, ask()));
}

void spread(std::thread& thread, int number) {
  if (GetActiveProcessorGroupCount() > 1) move_to(thread, windows::place_of_thread(number, ask()));
}

}  // namespace sardonyx::os
