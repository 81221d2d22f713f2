#pragma once

#include <limits>
#include <memory>
#include <span>
#include <string>
#include <string_view>

namespace sardonyx {

class Attributes;
class Kernel;

namespace domains {
inline constexpr std::string_view onnx = "";
inline constexpr std::string_view ml = "ai.onnx.ml";
inline constexpr std::string_view preview = "ai.onnx.preview";
inline constexpr std::string_view training = "ai.onnx.preview.training";
inline constexpr std::string_view microsoft = "com.microsoft";
/// Operators that rewrites introduce.
inline constexpr std::string_view sardonyx = "ai.sardonyx";
}  // namespace domains

/// What the optimiser and the runtime may assume about an operator.
enum Trait : unsigned {
  /// Output 0 is input 0's memory under another shape. Such an operator has no `run`.
  kView = 1U << 0,
  /// Only moves elements, so it takes any element type.
  kMovesData = 1U << 1,
  /// Takes float16 and bfloat16 as they are. Any other operator, unless it moves data, gets them as float.
  kTakesHalves = 1U << 2,
  /// Each output element depends on the same position of the broadcast inputs alone.
  /// Output 0 may be given the memory of an input of its own shape and type.
  kElementwise = 1U << 3,
  /// Its first two inputs may be exchanged.
  kCommutative = 1U << 4,
  /// Equal inputs need not give equal outputs, so it is never folded or merged.
  kRandom = 1U << 5,
  /// Reads the shape of its input, and no element.
  kReadsShapeOnly = 1U << 6,
  /// Is replaced by simpler operators at load; set for every operator that has `expand` and no `run`.
  kComposite = 1U << 7,
  /// Its output is much larger than its inputs and cheap to make, so only small ones are folded.
  kInflates = 1U << 8,
  /// A run may hand input 0 on as output 0, with `Args::set_output`, so its memory must last as long.
  kMayForward = 1U << 9,
};

inline constexpr int kVariadic = std::numeric_limits<int>::max();

struct Arity {
  int least = 1;
  int most = 1;
};

/// `count` inputs from `input` on, whose next states are the outputs from `output` on. An output may be given
/// its input's memory. `run` then writes only what is new, and would write the same if it ran again.
struct Caches {
  signed char input = 0;
  signed char output = 0;
  signed char count = 0;
};

struct Signature {
  /// The first `least` inputs are checked to be present.
  Arity inputs = {};
  Arity outputs = {};
  unsigned traits = 0;
  /// An input whose memory output 0 may take over, if shape and type are the same; or -1.
  int overwritable_input = -1;
  Caches caches = {};
};

/// An operator, in its newest form: src/onnx/upgrade.cc brings older nodes to it.
struct OpDef {
  std::string_view domain;
  std::string_view name;
  Signature signature;
  std::unique_ptr<Kernel> (*create)(const Attributes&);

  bool has(unsigned traits) const { return (signature.traits & traits) != 0; }
};

/// Every operator in this build, sorted by domain and name. The build generates this from `SARDONYX_OP`.
std::span<const OpDef* const> all_ops();

/// Those that a reduced build leaves out, each between blanks and after its domain and a colon.
std::string_view left_out_ops();

/// Null if this build lacks the operator.
const OpDef* find_op(std::string_view domain, std::string_view name);

/// By the short name that rules use: "Add" in the default domain, else "sardonyx.Linear", "microsoft.Gelu" or
/// "ml.Scaler". Null if this build lacks the operator.
const OpDef* find_op(std::string_view short_name);
std::string short_name(const OpDef& op);

}  // namespace sardonyx
