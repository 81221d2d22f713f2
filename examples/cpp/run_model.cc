// Runs a model on inputs of ones, and prints the first element of each float output.

#include <sardonyx/sardonyx.h>

#include <algorithm>
#include <cstdio>

int main(int argc, char** argv) {
  if (argc != 2) {
    std::fputs("usage: run_model MODEL.onnx\n", stderr);
    return 2;
  }
  try {
    const sardonyx::Session session(argv[1], {.intra_threads = 1});

    std::vector<sardonyx::NamedValue> inputs;
    for (const sardonyx::ValueInfo& input : session.inputs()) {
      sardonyx::Shape shape;
      for (const sardonyx::Dimension& axis : input.shape.value_or(std::vector<sardonyx::Dimension>())) {
        shape.push_back(axis.size.value_or(1));
      }
      sardonyx::Tensor ones(sardonyx::ElementType::kFloat, shape);
      std::fill_n(ones.data<float>(), ones.size(), 1.0F);
      inputs.push_back({input.name, ones});
    }

    const std::vector<sardonyx::Value> outputs = session.run(inputs);
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      const sardonyx::Tensor& output = outputs[i].tensor();
      if (output.size() > 0)
        std::printf("%s: %g\n", session.outputs()[i].name.c_str(), *output.data<float>());
    }
  } catch (const sardonyx::Error& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
