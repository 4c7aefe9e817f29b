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
