// run_model MODEL [LIBRARY]: a program built for ONNX Runtime. It prints the first word of its runtime's build
// information, and the model's `y` for an `x` of [1, 3] ones: from Run on a new thread, and then from RunAsync.
// It opens LIBRARY, or else is linked with one.

#include <dlfcn.h>
#include <onnxruntime_c_api.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>

static const OrtApi* api;
static sem_t finished;

static void check(OrtStatus* status) {
  if (status == NULL) return;
  fprintf(stderr, "%s\n", api->GetErrorMessage(status));
  exit(1);
}

static void print(OrtValue* value) {
  float* data;
  check(api->GetTensorMutableData(value, (void**)&data));
  printf(" %g", *data);
}

static void on_finished(void* state, OrtValue** outputs, size_t count, OrtStatus* status) {
  // Far more than musl gives a thread unasked.
  volatile char stack[1 << 20];
  for (size_t i = sizeof stack; i > 0; i -= 1024) stack[i - 1] = 0;
  check(status);
  sem_post(&finished);
}

static void* run(void* model) {
  OrtEnv* environment;
  OrtSessionOptions* options;
  OrtSession* session;
  check(api->CreateEnv(ORT_LOGGING_LEVEL_ERROR, "", &environment));
  check(api->CreateSessionOptions(&options));
  check(api->SetIntraOpNumThreads(options, 2));
  check(api->CreateSession(environment, model, options, &session));

  float ones[] = {1, 1, 1};
  const int64_t shape[] = {1, 3};
  const char *input = "x", *output = "y";
  OrtMemoryInfo* memory;
  OrtValue *x, *y = NULL, *later = NULL;
  check(api->CreateCpuMemoryInfo(OrtDeviceAllocator, OrtMemTypeDefault, &memory));
  check(api->CreateTensorWithDataAsOrtValue(memory, ones, sizeof ones, shape, 2,
                                            ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, &x));
  const OrtValue* inputs[] = {x};
  check(api->Run(session, NULL, &input, inputs, 1, &output, 1, &y));
  print(y);

  sem_init(&finished, 0, 0);
  check(api->RunAsync(session, NULL, &input, inputs, 1, &output, 1, &later, on_finished, NULL));
  sem_wait(&finished);
  print(later);
  return NULL;
}

int main(int count, char** arguments) {
#ifdef OPENS
  api = ((const OrtApiBase* (*)(void))dlsym(dlopen(arguments[2], RTLD_NOW), "OrtGetApiBase"))()->GetApi(17);
#else
  api = OrtGetApiBase()->GetApi(17);
#endif
  const char* build = api->GetBuildInfoString();
  printf("%.*s", (int)strcspn(build, " "), build);
  pthread_t thread;
  return pthread_create(&thread, NULL, run, arguments[1]) || pthread_join(thread, NULL);
}
