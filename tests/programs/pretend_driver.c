// As much of NVIDIA's driver as describes a card. Environment variables say what it answers.
#include <stdlib.h>
#include <string.h>

static int setting(const char* name) { return getenv(name) ? atoi(getenv(name)) : 0; }

int cuDriverGetVersion(int* version) { return *version = setting("DRIVER"), 0; }
int cuInit(unsigned flags) { return 0; }
int cuDeviceGet(int* card, int index) { return *card = 0; }
int cuDeviceGetName(char* name, int room, int card) { return strcpy(name, "Pretend GPU"), 0; }
int cuDeviceTotalMem_v2(size_t* bytes, int card) { return *bytes = 1 << 30, 0; }
int cuDevicePrimaryCtxRetain(void** context, int card) { return setting("CONTEXT_ERROR"); }
int cuDevicePrimaryCtxRelease_v2(int card) { return 0; }
int cuCtxSetCurrent(void* context) { return 0; }
int cuMemGetAllocationGranularity(void) { return 801; }
int cuGetErrorString(int code, const char** text) { return *text = "pretended", 0; }

int cuDeviceGetAttribute(int* value, int attribute, int card) {
    enum { WATCHDOG = 17, MAJOR = 75, MINOR = 76 };
    *value = attribute == MAJOR ? setting("CARD") / 10 : attribute == MINOR ? setting("CARD") % 10 : attribute == WATCHDOG;
    return 0;
}
