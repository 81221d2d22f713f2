// `sardonyx exec` for a machine without Python. Like the redirect that it sets up, it is for Linux with
// glibc.

#include <getopt.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

#include "sardonyx/devices.h"
#include "variables.h"

namespace sardonyx::command {
namespace {

constexpr const char* kHelp = R"(Usage: sardonyx exec [OPTIONS] [--] COMMAND...

Run a program written for ONNX Runtime, and its children, on Sardonyx.

  --set [LABEL:]KEY=VALUE
      A config entry for Sardonyx's sessions, or for those of the model whose file has the stem LABEL.
      Repeatable.
  -p, --provider [LABEL:]NAME[:KEY=VALUE,...]
      A provider in place of the program's, with the CPU behind it. Repeatable, best first.
  -h, --help
      Show this message.

This is the native command, which has only `exec` and `--version`. Python programs, --report and the other
commands need the one that Sardonyx's Python package installs.
)";

constexpr int kWrongUsage = 2;
// As a shell has them.
constexpr int kCannotRun = 126;
constexpr int kNotFound = 127;

class Failure : public std::runtime_error {
 public:
  Failure(int status, const std::string& message) : std::runtime_error(message), status_(status) {}
  int status() const { return status_; }

 private:
  int status_;
};

[[noreturn]] void refuse_usage(const std::string& cause) {
  throw Failure(kWrongUsage, cause + " Try `sardonyx --help`.");
}

struct Request {
  std::vector<std::string> entries;
  std::vector<std::string> providers;
  /// Ends in a null pointer. Absent if the user asks for help.
  char** command = nullptr;
};

/// `arguments` start with "exec".
Request parse_exec(int count, char** arguments) {
  static constexpr option kOptions[] = {{"set", required_argument, nullptr, 's'},
                                        {"provider", required_argument, nullptr, 'p'},
                                        {"report", no_argument, nullptr, 'r'},
                                        {"help", no_argument, nullptr, 'h'},
                                        {}};
  Request request;
  while (true) {
    const std::string given = optind < count ? arguments[optind] : "";
    // "+" leaves everything from the command's name on to the command, and ":" the messages to us.
    switch (getopt_long(count, arguments, "+:p:h", kOptions, nullptr)) {
      case 's':
        request.entries.emplace_back(optarg);
        break;
      case 'p':
        request.providers.emplace_back(optarg);
        break;
      case 'h':
        return {};
      case 'r':
        throw Failure(kWrongUsage,
                      "--report needs the command of Sardonyx's Python package, and this is the native one. "
                      "Install the package, and run `python -m sardonyx exec --report`.");
      case ':':
        refuse_usage("Option '" + given + "' requires an argument.");
      case -1:
        if (optind == count) refuse_usage("Missing argument 'COMMAND...'.");
        request.command = arguments + optind;
        return request;
      default:
        refuse_usage("No such option: " + given + ".");
    }
  }
}

Variables inherited_variables() {
  Variables variables;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    if (const char* sign = std::strchr(*entry, '='))
      variables.emplace(std::string(*entry, sign - *entry), sign + 1);
  }
  return variables;
}

/// The folder of redirect.so and of the libraries that it opens.
std::string library_folder() {
  const std::filesystem::path program = std::filesystem::read_symlink("/proc/self/exe");
  const std::filesystem::path folder = (program.parent_path() / SARDONYX_TO_REDIRECT).lexically_normal();
  // Without one of them, the loader would go on to ONNX Runtime.
  for (const char* name : {"redirect.so", "libsardonyx.so", "libonnxruntime.so", "libonnxruntime.so.1"}) {
    if (!exists(folder / name)) {
      throw Failure(EXIT_FAILURE,
                    (folder / name).string() +
                        " is missing. Keep the folders bin and lib together, or reinstall sardonyx.");
    }
  }
  return folder;
}

Variables variables_for(const Request& request) {
  std::vector<std::string> known;
  if (!request.providers.empty()) {  // Asking loads their drivers.
    for (const ProviderDevice& device : provider_devices()) known.push_back(device.provider);
  }
  const Variables inherited = inherited_variables();
  Variables variables = parse_overrides(request.entries, request.providers, known, inherited).variables;
  // Under `sardonyx compare` or `--report` the Python package's folder stays, as only it has the observer.
  const auto outer = inherited.find("SARDONYX_LIBRARY_FOLDER");
  const bool is_observed = outer != inherited.end() && inherited.contains("SARDONYX_JOURNAL");
  const std::string folder = is_observed ? outer->second : library_folder();
  variables.merge(auditing_variables(folder, inherited));
  // Rust's ort opens this file, whatever its name. The observer comes in only under ONNX Runtime's names.
  variables["ORT_DYLIB_PATH"] = folder + (is_observed ? "/libonnxruntime.so" : "/libsardonyx.so");
  return variables;
}

/// Returns only with the reason for a failure. Unlike execvp, it hands no foreign binary to a shell.
int become(char** command) {
  const std::string name = command[0];
  if (name.empty()) return ENOENT;
  const char* path = std::getenv("PATH");
  if (path == nullptr) path = "/bin:/usr/bin";
  if (name.find('/') != std::string::npos) path = "";
  int reason = ENOENT;
  std::istringstream folders(std::string(path) + ":");
  for (std::string folder; std::getline(folders, folder, ':');) {
    const std::filesystem::path program = std::filesystem::path(folder) / name;
    execv(program.c_str(), command);
    if (reason == ENOENT && errno != ENOTDIR) reason = errno;
  }
  return reason;
}

void run(int count, char** arguments) {
  const std::string first = count > 1 ? arguments[1] : "";
  if (first == "--version") {
    std::puts("sardonyx " SARDONYX_VERSION " (native command)");
    return;
  }
  Request request;
  if (first == "exec") {
    request = parse_exec(count - 1, arguments + 1);
  } else if (first.empty()) {
    refuse_usage("Missing command.");
  } else if (!first.starts_with('-')) {
    throw Failure(kWrongUsage,
                  "This is the native command, which has no '" + first +
                      "', only 'exec'. For the others, install Sardonyx's Python package, and run "
                      "`python -m sardonyx`.");
  } else if (first != "-h" && first != "--help") {
    refuse_usage("No such option: " + first + ".");
  }
  if (request.command == nullptr) {
    std::fputs(kHelp, stdout);
    return;
  }
  for (const auto& [name, value] : variables_for(request)) setenv(name.c_str(), value.c_str(), 1);
  unsetenv("SARDONYX_KEEP_RUNTIME");
  const int reason = become(request.command);
  throw Failure(reason == ENOENT ? kNotFound : kCannotRun,
                "Cannot run '" + std::string(request.command[0]) + "': " + std::strerror(reason) + ".");
}

}  // namespace
}  // namespace sardonyx::command

int main(int count, char** arguments) {
  try {
    sardonyx::command::run(count, arguments);
    return EXIT_SUCCESS;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "Error: %s\n", error.what());
    const auto* failure = dynamic_cast<const sardonyx::command::Failure*>(&error);
    return failure != nullptr ? failure->status() : EXIT_FAILURE;
  }
}
