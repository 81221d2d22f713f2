#pragma once

#include <limits>
#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "c_api/memory.h"
#include "providers/plugin/abi.h"
#include "sardonyx/element_type.h"

/// Says which nodes a kernel runs, and where it takes their values.
struct OrtKernelDef {
  std::string op;
  std::string domain;
  std::string provider;
  /// The versions of the operator, which are the opsets that changed it.
  int first = 1;
  int last = std::numeric_limits<int>::max();
  /// By type parameter.
  std::map<std::string, std::set<sardonyx::ElementType>, std::less<>> types;
  /// The exceptions to the provider's own memory.
  std::map<size_t, OrtMemType> input_memory;
  std::map<size_t, OrtMemType> output_memory;
};

struct OrtKernelRegistry {
  struct Entry {
    OrtKernelDef definition;
    sardonyx::plugin::CreateKernel create;
    void* state;
  };

  /// Null if no kernel runs the node; `why_not` then says what is missing.
  const Entry* find(const OrtNode& node, std::string& why_not) const;

  /// By domain and operator.
  std::multimap<std::pair<std::string, std::string>, Entry> entries;
};
