#pragma once

// A provider for tests. It runs its regions on the CPU's kernels, and fails wherever it is told to.

#include <gtest/gtest.h>

#include <atomic>
#include <chrono>
#include <functional>
#include <set>

#include "models.h"
#include "providers/devices/factories.h"

namespace sardonyx::testing {

inline constexpr const char* kCpu = "CPUExecutionProvider";

enum class Fault { kNone, kStart, kLower, kCompile, kPrepare, kRun, kWrongResult };

struct Fake {
  std::string name;
  std::vector<ProviderDevice> devices = {{.provider = {}, .hardware = {DeviceType::kGpu}}};
  std::vector<UnservedDevice> refused;
  /// Operators, or names of nodes.
  std::set<std::string, std::less<>> declined = {"If", "Shape"};
  bool surveys = false;
  std::atomic<Fault> fault = Fault::kNone;
  /// It answers from its first run's results, which makes it the faster; or sleeps, which makes it the
  /// slower.
  bool remembers = false;
  std::chrono::milliseconds delay{0};

  // What happened.
  std::atomic<int> offers = 0;
  std::atomic<int> starts = 0;
  std::atomic<int> runs = 0;
  std::atomic<int> living_kernels = 0;
  ProviderChoice last_choice;
  std::map<std::string, std::string> last_config;
};

SharedFactory fake_factory(std::shared_ptr<Fake> fake);

/// Registers fakes for the length of a test, and collects the warnings of the sessions that it opens.
class WithFakes : public ::testing::Test {
 protected:
  void TearDown() override;

  Fake& add(const std::string& name);
  void scope(ScopedProvider provider) { registrations_.emplace_back(std::move(provider)); }

  Options logged(Options options);
  Session load(const std::string& model, Options options) { return open(model, logged(std::move(options))); }
  /// The message of the error that loading throws.
  std::string refusal(const std::string& model, Options options, ErrorCode code);

  std::vector<std::string> warnings_;
  std::vector<SharedFactory> factories_;
  std::vector<Registration> registrations_;
};

std::string error_of(ErrorCode code, const std::function<void()>& body);
::testing::AssertionResult mentions(const std::string& text, const std::vector<std::string>& parts);

/// Such as "GPU 'Radeon' Discrete=1" for each.
std::vector<std::string> described(const std::vector<HardwareDevice>& devices);

/// Such as "Fake CPU".
std::string chain_of(const Session& session);
/// Such as "a:Fake b:CPU".
std::string places_of(const Session& session);

}  // namespace sardonyx::testing
