// A stand-in for libnvidia-ml.so.1, as an old driver has it: two GPUs, on buses 0x10 and 0x11, joined by two NVLinks.
// Tests steer it with files in the folder $FAKE_NVML: "hang", "crash", "lost" (the second GPU is), and
// "xid", a pipe that takes a number to raise for the second.
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { OK = 0, NOT_SUPPORTED = 3, NOT_FOUND = 6, TIMEOUT = 10, LOST = 15 };
typedef unsigned long long u64;
typedef struct gpu { unsigned bus; } gpu;
static gpu gpus[] = {{0x10}, {0x11}};

static const char *path(const char *name) {
	static char text[4096];
	snprintf(text, sizeof text, "%s/%s", getenv("FAKE_NVML"), name);
	return text;
}
static int told(const char *name) { return access(path(name), F_OK) == 0; }

extern int nvmlThatNobodyHas(void);
int nvmlInit_v2(void) {
	if (told("hang")) pause();
	return told("crash") ? nvmlThatNobodyHas() : OK;
}
int nvmlShutdown(void) { return OK; }
const char *nvmlErrorString(int code) { return "an error"; }

int nvmlDeviceGetHandleByPciBusId_v2(const char *address, gpu **out) {
	unsigned bus = 0;
	sscanf(address, "%*x:%x", &bus);
	if (bus != 0x10 && bus != 0x11) return NOT_FOUND;
	*out = &gpus[bus - 0x10];
	return bus == 0x11 && told("lost") ? LOST : OK;
}
int nvmlDeviceGetName(gpu *g, char *name, unsigned size) { return snprintf(name, size, "Tesla V100-SXM2-16GB"), OK; }
int nvmlDeviceGetMemoryInfo(gpu *g, u64 *total) { return *total = 16ULL << 30, OK; }
int nvmlDeviceGetMinorNumber(gpu *g, unsigned *minor) { return *minor = 0x11 - g->bus, OK; }
int nvmlDeviceGetTotalEccErrors(gpu *g, int kind, int counter, u64 *count) { return NOT_SUPPORTED; }
int nvmlDeviceGetNvLinkState(gpu *g, unsigned link, int *active) { return *active = link < 2, OK; }

struct pci { char legacy[16]; unsigned domain, bus, device; };
int nvmlDeviceGetNvLinkRemotePciInfo_v2(gpu *g, unsigned link, struct pci *peer) { return peer->bus = g->bus ^ 1, OK; }

static int second_is_heard;
int nvmlEventSetCreate(void **set) { return *set = gpus, OK; }
int nvmlDeviceRegisterEvents(gpu *g, u64 kinds, void *set) { return second_is_heard |= g->bus == 0x11, OK; }

struct event { gpu *gpu; u64 kind, data; };
int nvmlEventSetWait_v2(void *set, struct event *e, unsigned timeout) {
	if (!second_is_heard) pause();
	FILE *pipe = fopen(path("xid"), "r");
	if (!pipe) pause();
	int heard = fscanf(pipe, "%llu", &e->data) == 1;
	fclose(pipe);
	e->gpu = &gpus[1], e->kind = 8;
	return heard ? OK : TIMEOUT;
}
