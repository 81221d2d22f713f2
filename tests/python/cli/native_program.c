// Runs a model of one float input `x` [1, 64] and one output `y` through ONNX Runtime's C ABI, in each way
// that it has. It opens the library that its second argument names, or else is linked with one.

#include <dlfcn.h>
#include <semaphore.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

enum {
#define SARDONYX_SLOT(index, name, ...) name = index,
#include "c_api/slots.def"
};

typedef struct {
  void** (*api)(unsigned);
} Base;
const Base* OrtGetApiBase(void);

static void** api;
static sem_t finished;

// Every argument is a pointer or as wide as one.
typedef intptr_t Word;
#define CALL(slot, ...) call(slot, (Word[10]){__VA_ARGS__})
#define W(value) ((Word)(value))

static void call(int slot, const Word* a) {
  void* status = ((void* (*)(Word, Word, Word, Word, Word, Word, Word, Word, Word, Word))api[slot])(
      a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9]);
  if (status == NULL) return;
  fprintf(stderr, "%s\n", ((const char* (*)(void*))api[GetErrorMessage])(status));
  exit(1);
}

static void on_finished(void* state, void** outputs, size_t count, void* status) { sem_post(&finished); }

int main(int count, char** arguments) {
#ifdef LINKED
  api = OrtGetApiBase()->api(17);
#else
  api = ((const Base* (*)(void))dlsym(dlopen(arguments[2], RTLD_NOW), "OrtGetApiBase"))()->api(17);
#endif
  void *environment, *options, *session, *memory, *x, *y = NULL, *later = NULL, *binding;
  CALL(CreateEnv, 3, W(""), W(&environment));
  CALL(CreateSessionOptions, W(&options));
  CALL(SetIntraOpNumThreads, W(options), 2);
  CALL(CreateSession, W(environment), W(arguments[1]), W(options), W(&session));

  float data[64];
  const int64_t shape[] = {1, 64};
  const char *input = "x", *output = "y";
  for (int i = 0; i < 64; ++i) data[i] = i;
  CALL(CreateCpuMemoryInfo, 0, 0, W(&memory));
  CALL(CreateTensorWithDataAsOrtValue, W(memory), W(data), sizeof data, W(shape), 2, 1, W(&x));
  CALL(Run, W(session), 0, W(&input), W(&x), 1, W(&output), 1, W(&y));

  sem_init(&finished, 0, 0);
  CALL(RunAsync, W(session), 0, W(&input), W(&x), 1, W(&output), 1, W(&later), W(on_finished), 0);
  sem_wait(&finished);

  CALL(CreateIoBinding, W(session), W(&binding));
  CALL(BindInput, W(binding), W(input), W(x));
  ((void (*)(void*))api[ReleaseValue])(x);
  CALL(BindOutputToDevice, W(binding), W(output), W(memory));
  // This differs from run to run, so the call must be made again from its record.
  data[0] = (Word)getenv("SARDONYX_KEEP_RUNTIME") ? 1000 : 2000;
  CALL(RunWithBinding, W(session), 0, W(binding));
  return 0;
}
