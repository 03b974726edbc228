// A CUDA driver with one H100 that runs nothing. It copies the first MOCK_CUBIN_BYTES of what it is asked to load to
// loaded.cubin. Its kernels take pointers, and a launch lasts 2 us plus 1 ns for each unit of the first int there.
// Its other functions, which trusted.py writes, only succeed.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { max_threads = 0, sm_count = 16, l2_bytes = 38, major = 75, shared_bytes = 97 };

// Allocations, loads and launches fail with this status. Tests set it.
int mock_status;

static float milliseconds;
static pid_t owner;

// A forked child must not call the driver.
static int status(void) { return getpid() == owner ? mock_status : (abort(), 0); }

int cuInit(void) { return owner = getpid(), 0; }
int cuStreamDestroy_v2(void) { return status(); }
int cuStreamSynchronize(void) { return status(); }
int cuGetErrorName(void) { return 1; }

int cuDriverGetVersion(int* version) { return *version = 13000, 0; }
int cuDeviceGetCount(int* count) { return *count = 1, 0; }
int cuDeviceGetName(char* name, int room, int card) { return snprintf(name, room, "Mock H100"), 0; }
int cuMemAlloc_v2(void** address, size_t bytes) { return status() ? status() : posix_memalign(address, 256, bytes); }
int cuMemcpyHtoD_v2(void* to, const void* from, size_t bytes) { return memcpy(to, from, bytes), 0; }
int cuMemcpyDtoH_v2(void* to, const void* from, size_t bytes) { return memcpy(to, from, bytes), 0; }
int cuMemsetD8_v2(void* to, unsigned char value, size_t bytes) { return memset(to, value, bytes), 0; }
int cuKernelGetAttribute(int* value, int which) { return *value = which == max_threads ? 1024 : 0, 0; }
int cuKernelGetParamInfo(void* kernel, size_t index, size_t* offset, size_t* bytes) { return *bytes = 8, 0; }
int cuEventElapsedTime_v2(float* elapsed) { return *elapsed = milliseconds, 0; }

int cuDeviceGetAttribute(int* value, int which) {
  *value = which == major ? 9 : which == sm_count ? 132 : which == shared_bytes ? 232448 : which == l2_bytes ? 4096 : 0;
  return 0;
}

int cuLibraryLoadData(void** library, const void* cubin) {
  if (!getenv("MOCK_CUBIN_BYTES")) return status();
  FILE* file = fopen("loaded.cubin", "wb");
  fwrite(cubin, 1, strtoul(getenv("MOCK_CUBIN_BYTES"), NULL, 10), file);
  return fclose(file);
}

int cuLaunchKernelEx(const void* launch, void* kernel, int*** arguments) {
  milliseconds = 2e-3f + 1e-6f * (**arguments[0] + rand() % 200);
  return status();
}
