/* Stands in for NVIDIA's driver where there is no GPU: the calls that the agent makes. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { ENTRY = 41 }; /* "GPU-", a UUID and a comma */

int cuInit(unsigned flags) { return 0; }

int cuDeviceGetCount(int *count) {
  *count = (strlen(getenv("TEST_GPU_UUIDS")) + 1) / ENTRY;
  return 0;
}

int cuDeviceGetName(char *name, int size, int device) {
  snprintf(name, size, "Fake GPU");
  return 0;
}

int cuDeviceGetUuid(unsigned char *bytes, int device) {
  const char *text = getenv("TEST_GPU_UUIDS") + device * ENTRY + 4;
  for (int i = 0; i < 16; i++, text += 2) {
    text += *text == '-';
    sscanf(text, "%2hhx", bytes + i);
  }
  return 0;
}

/* The GPU's memory is one word. */
static unsigned word;

static int has_context;

int cuDevicePrimaryCtxRetain(void **context, int device) { has_context = 1; return 0; }
int cuCtxGetCurrent(void **context) { return 0; }

int cuDevicePrimaryCtxGetState(int device, unsigned *flags, int *is_active) {
  *is_active = has_context;
  return 0;
}

int cuCtxSetCurrent(void *context) { return 0; }
int cuMemAlloc_v2(unsigned long long *address, size_t size) { return 0; }

int cuMemsetD32_v2(unsigned long long address, unsigned value, size_t count) {
  word = value;
  return 0;
}

int cuMemcpyDtoH_v2(unsigned *value, unsigned long long address, size_t size) {
  *value = word;
  return 0;
}
