#pragma once

// These tests use ONNX Runtime's own C++ wrapper, and nothing of ours but the library. All but the suites
// whose names start with Sardonyx pass on ONNX Runtime too, which tests/clients/native checks.

#include <gtest/gtest.h>
#include <onnxruntime_cxx_api.h>

#include <string>
#include <vector>

#include "../protobuf_fields.h"

namespace support {

using Shape = std::vector<int64_t>;
using Floats = std::vector<float>;

inline constexpr auto kFloat = ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT;
inline constexpr auto kInt64 = ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64;
inline constexpr auto kString = ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING;

/// Of rank 1, with a dimension named "n" and denoted DATA_BATCH.
inline std::string vector_type(int element) {
  return field(1, field(1, element) + field(2, field(1, field(2, "n") + field(3, "DATA_BATCH"))));
}
inline std::string input(const std::string& name, const std::string& type = vector_type(kFloat)) {
  return field(11, field(1, name) + field(2, type));
}
inline std::string output(const std::string& name, const std::string& type = vector_type(kFloat)) {
  return field(12, field(1, name) + field(2, type));
}

inline Ort::Session open(const Ort::Env& env, const std::string& bytes,
                         const OrtSessionOptions* options = nullptr) {
  OrtSession* session = nullptr;
  Ort::ThrowOnError(Ort::GetApi().CreateSessionFromArray(env, bytes.data(), bytes.size(), options, &session));
  return Ort::Session(session);
}

inline Ort::MemoryInfo cpu() { return Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault); }

/// A vector in the caller's memory.
template <class T>
Ort::Value lend(std::vector<T>& values) {
  const int64_t size = std::ssize(values);
  return Ort::Value::CreateTensor<T>(cpu(), values.data(), values.size(), &size, 1);
}

template <class T = float, class Value>
std::vector<T> read(const Value& value) {
  const T* first = value.template GetTensorData<T>();
  return {first, first + value.GetTensorTypeAndShapeInfo().GetElementCount()};
}

/// Runs a model from its input "x" to its output "y".
inline Ort::Value run(Ort::Session& session, const Ort::Value& x, const Ort::RunOptions& options = {}) {
  const char* in = "x";
  const char* out = "y";
  return std::move(session.Run(options, &in, &x, 1, &out, 1).front());
}

/// What `body` throws, as "CODE: message".
template <class Body>
std::string error_of(const Body& body) {
  try {
    body();
  } catch (const Ort::Exception& error) {
    return std::to_string(error.GetOrtErrorCode()) + ": " + error.what();
  }
  return "no error";
}

#define EXPECT_HAS(text, part) EXPECT_PRED_FORMAT2(::testing::IsSubstring, part, text)

}  // namespace support
