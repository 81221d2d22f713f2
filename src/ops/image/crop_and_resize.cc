// TensorFlow's CropAndResize, as tf2onnx and keras2onnx write it for detectors.

#include <algorithm>
#include <cctype>
#include <cmath>

#include "graph/op.h"
#include "ops/required_shape.h"

namespace sardonyx {
namespace {

/// Where one row or column of a crop lies in the image.
struct Sample {
  /// -1 outside the image.
  int64_t low;
  int64_t high;
  float share;
};

struct CropAndResize {
  enum Input { kImages, kBoxes, kImageIndices, kCropSize };

  bool interpolates;
  float outside;

  explicit CropAndResize(const Attributes& attributes) : outside(attributes.real("extrapolation_value", 0)) {
    std::string mode = attributes.text("mode", "bilinear");
    for (char& letter : mode) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
    interpolates = mode == "bilinear";
    require(interpolates || mode == "nearest", "mode must be bilinear or nearest, but is '{}'", mode);
  }

  void infer(Inference& node) const {
    node.require_type(kImages, Types<float>{});
    node.require_same_type(kImages, kBoxes);
    for (const Input input : {kImageIndices, kCropSize}) node.require_type(input, Types<int32_t>{});
    const Dim boxes = node.shape(kImageIndices, 1)[0];
    const Dim channels = node.shape(kImages, 4)[1];
    require_shape(node, kBoxes, "rois", {boxes, 4});
    require_shape(node, kCropSize, "crop_size", {2});
    node.set_shape(0, {boxes, channels, {}, {}});
    const Shape size = node.ints(kCropSize);
    require(size[0] > 0 && size[1] > 0, "crop_size must be positive, but is {}", size);
    node.set_shape(0, {boxes, channels, size[0], size[1]});
  }

  /// `count` even steps from `start` to `end`, which are shares of `length`. One sample lies in the middle.
  const Sample* samples(float start, float end, int64_t count, int64_t length, Workspace& workspace) const {
    auto* samples = workspace.scratch<Sample>(count);
    const auto last = static_cast<float>(length - 1);
    const float step = count > 1 ? (end - start) * last / static_cast<float>(count - 1) : 0;
    for (int64_t i = 0; i < count; ++i) {
      float at = count == 1       ? 0.5F * (start + end) * last
                 : i == 0         ? start * last
                 : i == count - 1 ? end * last
                                  : start * last + static_cast<float>(i) * step;
      samples[i] = {-1, -1, 0};
      if (std::isnan(at) || at < 0 || at > last) continue;
      if (!interpolates) at = std::round(at);
      const auto index = [&](float whole) { return std::min(static_cast<int64_t>(whole), length - 1); };
      samples[i] = {index(std::floor(at)), index(std::ceil(at)), at - std::floor(at)};
    }
    return samples;
  }

  void crop(const Args& args, int64_t box, Workspace& workspace) const {
    const Shape& from = args.input(kImages).shape();
    const Shape& to = args.output(0).shape();
    const int64_t image = args.in<int32_t>(kImageIndices)[box];
    require(image >= 0 && image < from[0], "the batch index {} names none of the {} images", image, from[0]);
    const float* corners = args.in<float>(kBoxes) + 4 * box;
    const ScratchScope scope(workspace);
    const std::span rows(samples(corners[0], corners[2], to[2], from[2], workspace), to[2]);
    const std::span columns(samples(corners[1], corners[3], to[3], from[3], workspace), to[3]);
    const auto mix = [&](float a, float b, float share) { return interpolates ? a + (b - a) * share : a; };
    float* y = args.out<float>(0) + box * product(to, 1, 4);
    for (int64_t channel = 0; channel < from[1]; ++channel) {
      workspace.check_stop();
      const float* plane = args.in<float>(kImages) + (image * from[1] + channel) * from[2] * from[3];
      for (const Sample& row : rows) {
        for (const Sample& column : columns) {
          const auto along = [&](int64_t line) {
            return mix(plane[line * from[3] + column.low], plane[line * from[3] + column.high], column.share);
          };
          *y++ = row.low < 0 || column.low < 0 ? outside : mix(along(row.low), along(row.high), row.share);
        }
      }
    }
  }

  void run(const Args& args) const {
    const Shape& shape = args.output(0).shape();
    args.workspace().parallel_ranges(shape[0], 8 * product(shape, 1, 4),
                                     [&](int64_t begin, int64_t end, Workspace& local) {
                                       for (int64_t box = begin; box < end; ++box) crop(args, box, local);
                                     });
  }
};

}  // namespace

SARDONYX_OP(microsoft, CropAndResize, CropAndResize, .inputs = {4, 4});

}  // namespace sardonyx
