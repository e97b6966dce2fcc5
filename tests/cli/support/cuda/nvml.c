// A test double for NVML. The card of driver.c is a MIG device here, and its board limits its clocks.
#include <stdlib.h>
#include <string.h>

enum { CARD = 1, PART };
enum { INVALID_ARGUMENT = 2, NOT_FOUND = 6 };

int nvmlInit_v2(void) { return 0; }
int nvmlDeviceGetHandleByUUID(const char *uuid, size_t *device) {
    *device = PART;
    return strcmp(uuid, "MIG-07070707-0707-0707-0707-070707070707") ? NOT_FOUND : 0;
}
int nvmlDeviceGetDeviceHandleFromMigDeviceHandle(size_t device, size_t *card) { *card = CARD; return 0; }
int nvmlDeviceGetTotalEnergyConsumption(size_t device, unsigned long long *energy) { *energy = 0; return 0; }
int nvmlDeviceGetCurrentClocksEventReasons(size_t device, unsigned long long *reasons) {
    if (device != CARD) return INVALID_ARGUMENT;
    *reasons = 0x200;
    return 0;
}
int nvmlDeviceGetComputeRunningProcesses_v3(size_t device, unsigned *count, void *list) { *count = 0; return 0; }
int nvmlDeviceGetEnforcedPowerLimit(size_t device, unsigned *milliwatts) {
    *milliwatts = 1000 * (getenv("WATTS") ? atoi(getenv("WATTS")) : 700);
    return 0;
}
int nvmlDeviceGetApplicationsClock(size_t device, int clock, unsigned *mhz) { *mhz = 1980; return 0; }
int nvmlDeviceGetDefaultApplicationsClock(size_t device, int clock, unsigned *mhz) { *mhz = 1980; return 0; }
int nvmlDeviceGetClockInfo(size_t device, int clock, unsigned *mhz) { *mhz = 1200; return 0; }
int nvmlDeviceGetMaxClockInfo(size_t device, int clock, unsigned *mhz) { *mhz = 1980; return 0; }
