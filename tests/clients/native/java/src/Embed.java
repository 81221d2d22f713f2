// Embeds a passage, and takes a small model through the rest of the binding.
// Arguments: SMALL_MODEL OPERATOR_LIBRARY MODEL CALLS TOKEN...

import ai.onnxruntime.*;
import java.io.IOException;
import java.nio.FloatBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.*;
import java.util.stream.Collectors;

public class Embed {
  static final OrtEnvironment ENVIRONMENT = OrtEnvironment.getEnvironment();

  static float[][] embed(OrtSession session, long[] ids) throws OrtException {
    long[] ones = new long[ids.length];
    Arrays.fill(ones, 1);
    try (OnnxTensor tokens = OnnxTensor.createTensor(ENVIRONMENT, new long[][] {ids});
        OnnxTensor mask = OnnxTensor.createTensor(ENVIRONMENT, new long[][] {ones});
        OnnxTensor types = OnnxTensor.createTensor(ENVIRONMENT, new long[1][ids.length]);
        OrtSession.Result result =
            session.run(Map.of("input_ids", tokens, "attention_mask", mask, "token_type_ids", types))) {
      return ((float[][][]) result.get(0).getValue())[0];
    }
  }

  static String text(Object value) throws OrtException {
    if (value instanceof OnnxValue) return text(((OnnxValue) value).getValue());
    if (value instanceof Map) return new TreeMap<>((Map<?, ?>) value).toString();
    if (!(value instanceof List)) return Arrays.deepToString(new Object[] {value});
    StringBuilder items = new StringBuilder();
    for (Object item : (List<?>) value) items.append(text(item));
    return items.toString();
  }

  /** What the binding makes of strings, sequences, maps, no rows, pinned outputs and errors. */
  static List<String> tour(String model, String library) throws OrtException, IOException {
    List<String> seen = new ArrayList<>();
    try (OrtSession.SessionOptions options = new OrtSession.SessionOptions();
        OrtSession.RunOptions run = new OrtSession.RunOptions()) {
      options.addCPU(true);
      options.setIntraOpNumThreads(1);
      options.setOptimizationLevel(OrtSession.SessionOptions.OptLevel.ALL_OPT);
      options.setSessionLogLevel(OrtLoggingLevel.ORT_LOGGING_LEVEL_FATAL);
      options.registerCustomOpLibrary(library);
      run.setRunTag("tour");
      run.setLogLevel(OrtLoggingLevel.ORT_LOGGING_LEVEL_FATAL);
      try (OrtSession session = ENVIRONMENT.createSession(Files.readAllBytes(Path.of(model)), options)) {
        seen.add(session.getInputInfo() + " " + session.getOutputInfo() + " " + session.getMetadata());
        for (String[] words : new String[][] {{"banana", "", "żółw"}, {}}) {
          try (OnnxTensor texts = OnnxTensor.createTensor(ENVIRONMENT, words, new long[] {words.length});
              OrtSession.Result result = session.run(Map.of("texts", texts), run)) {
            for (Map.Entry<String, OnnxValue> output : result) {
              seen.add(output.getValue().getInfo().toString());
              if (words.length > 0) seen.add(text(output.getValue()));
            }
          }
        }
        try (OnnxTensor texts = OnnxTensor.createTensor(ENVIRONMENT, new String[] {"abba"});
            OnnxTensor counts = OnnxTensor.createTensor(ENVIRONMENT, FloatBuffer.allocate(2), new long[] {1, 2})) {
          session.run(Map.of("texts", texts), Map.of("counts", counts)).close();
          seen.add(text(counts));
          try {
            session.run(Map.of("texts", counts));
          } catch (OrtException error) {
            seen.add(error.getCode().toString());
          }
        }
      }
    }
    seen.add(ENVIRONMENT.isTrainingEnabled() + " " + OrtEnvironment.getAvailableProviders().contains(OrtProvider.CPU));
    seen.add(ENVIRONMENT.getEpDevices().stream().anyMatch(d -> d.getEpName().equals("CPUExecutionProvider")) + "");
    return seen;
  }

  public static void main(String[] arguments) throws OrtException, IOException {
    String seen =
        tour(arguments[0], arguments[1]).stream()
            .map(line -> '"' + line.replace('"', '\'') + '"')
            .collect(Collectors.joining(","));
    long[] ids = Arrays.stream(arguments).skip(4).mapToLong(Long::parseLong).toArray();
    try (OrtSession session = ENVIRONMENT.createSession(arguments[2])) {
      float[][] states = embed(session, ids);
      long start = System.nanoTime();
      for (int call = Integer.parseInt(arguments[3]); call > 0; call--) states = embed(session, ids);
      System.out.println(
          "{\"results\": {\"seen\": [" + seen + "], \"states\": " + Arrays.deepToString(states) + "}, "
              + "\"vendor\": \"" + ENVIRONMENT.getEpDevices().get(0).getEpVendor() + "\", "
              + "\"seconds\": " + (System.nanoTime() - start) / 1e9 + "}");
    }
  }
}
