// CUDA's driver and runtime. A GPU's memory is the host's, kernels are skipped, and all that comes back is zeros.

#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "driver_types.h"
#include "mock.h"

enum { MAX_BLOCKS = 8192, MAX_GPUS = 8, MAX_COPIED = 1 << 16 };

static struct { char *start; size_t size; int owner; } blocks[MAX_BLOCKS];
static size_t used[MAX_GPUS];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local int gpu, last_error;
static _Thread_local const void *computed;

long setting(const char *name, long fallback) { return getenv(name) ? atol(getenv(name)) : fallback; }

void note(const char *format, ...) {
    if (!getenv("MOCK_CUDA_LOG")) return;
    char line[256];
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    line[length] = '\n';
    int file = open(getenv("MOCK_CUDA_LOG"), O_WRONLY | O_APPEND | O_CREAT, 0600);
    if (write(file, line, length + 1) < 0) abort();
    close(file);
}

int current_gpu(void) { return gpu; }

void mark_computed(const void *address) { computed = address; }

int owner_of(const void *address) {
    int owner = PAGEABLE;
    pthread_mutex_lock(&lock);
    for (int i = 0; i < MAX_BLOCKS && owner == PAGEABLE; i++)
        if ((size_t)((char *)address - blocks[i].start) < blocks[i].size) owner = blocks[i].owner;
    pthread_mutex_unlock(&lock);
    return owner;
}

static size_t capacity(void) { return (size_t)setting("MOCK_CUDA_MIB", 80 << 10) << 20; }

static int allocate(void **address, size_t size, int owner) {
    int status = cudaErrorMemoryAllocation;
    pthread_mutex_lock(&lock);
    for (int i = 0; i < MAX_BLOCKS && status && (owner < 0 || used[owner] + size <= capacity()); i++) {
        if (blocks[i].size) continue;
        *address = mmap(0, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        blocks[i].start = *address;
        blocks[i].size = size;
        blocks[i].owner = owner;
        if (owner >= 0) used[owner] += size;
        status = cudaSuccess;
    }
    pthread_mutex_unlock(&lock);
    return status;
}

int cudaFree(void *address) {
    pthread_mutex_lock(&lock);
    for (int i = 0; i < MAX_BLOCKS; i++) {
        if (blocks[i].start != address || !blocks[i].size) continue;
        munmap(address, blocks[i].size);
        if (blocks[i].owner >= 0) used[blocks[i].owner] -= blocks[i].size;
        blocks[i].size = 0;
    }
    pthread_mutex_unlock(&lock);
    return 0;
}

int cudaMalloc(void **address, size_t size) { return allocate(address, size, gpu); }
int cudaMallocHost(void **address, size_t size) { return allocate(address, size, PAGE_LOCKED); }
int cudaHostAlloc(void **address, size_t size, unsigned flags) { return cudaMallocHost(address, size); }
int cuMemHostAlloc(void **address, size_t size, unsigned flags) { return cudaMallocHost(address, size); }
int cudaFreeHost(void *address) { return cudaFree(address); }
int cuMemFreeHost(void *address) { return cudaFree(address); }

int cudaMemcpy(void *target, const void *source, size_t size, int kind) {
    int from = owner_of(source), to = owner_of(target);
    const char *host = from == PAGE_LOCKED || to == PAGE_LOCKED ? "page-locked" : "pageable";
    if (from < 0 && to >= 0) note("upload %d %zu %s", to, size, host);
    if (from >= 0 && to < 0) note("download %d %zu %s", from, size, host);
    if (from >= 0 && to >= 0 && from != to) note("fault %d copies to GPU %d", from, to);
    if (from >= 0 && to < 0 && source != computed) memset(target, 0, size);
    // Nothing reads a large tensor on a GPU, so its pages are spared.
    else if (to < 0 || size <= MAX_COPIED) memmove(target, source, size);
    if (source == computed) computed = 0;
    return 0;
}

int cudaMemcpyAsync(void *target, const void *source, size_t size, int kind, void *stream) {
    return cudaMemcpy(target, source, size, kind);
}

// Any result but 0 makes the caller skip its kernel. ONNX Runtime's wheels have kernels from compute capability 7.5.
int __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared, int *stream) {
    if (stream && *stream != gpu) note("fault %d launches on a stream of GPU %d", gpu, *stream);
    if (setting("MOCK_CUDA_CAPABILITY", 90) < 75) last_error = cudaErrorNoKernelImageForDevice;
    return 1;
}

int cudaGetLastError(void) {
    int error = last_error;
    last_error = 0;
    return error;
}

const char *cudaGetErrorString(int error) {
    if (error == cudaErrorNoKernelImageForDevice) return "no kernel image is available for execution on the device";
    return error == cudaErrorMemoryAllocation ? "out of memory" : "mock";
}

const char *cudaGetErrorName(int error) { return "mock"; }
int cuGetErrorName(int error, const char **name) { return *name = cudaGetErrorName(error), 0; }
int cuGetErrorString(int error, const char **text) { return *text = cudaGetErrorString(error), 0; }

int cudaGetDeviceCount(int *count) { return *count = setting("MOCK_CUDA_GPUS", 1), 0; }
int cuDeviceGetCount(int *count) { return cudaGetDeviceCount(count); }
int cudaSetDevice(int number) { return gpu = number, 0; }
int cudaGetDevice(int *number) { return *number = gpu, 0; }
int cuDeviceGet(int *device, int number) { return *device = number, 0; }
int cuDeviceGetName(char *name, int length, int device) { return snprintf(name, length, "Mock"), 0; }

// A context is its GPU's number plus 1.
int cuDevicePrimaryCtxRetain(long *context, int device) { return *context = device + 1, 0; }
int cuCtxSetCurrent(long context) { return gpu = context ? context - 1 : 0, 0; }
int cuCtxGetCurrent(long *context) { return *context = gpu + 1, 0; }

int cuDeviceGetAttribute(int *value, int attribute, int device) {
    int capability = setting("MOCK_CUDA_CAPABILITY", 90);
    *value = 0;
    if (attribute == cudaDevAttrComputeCapabilityMajor) *value = capability / 10;
    if (attribute == cudaDevAttrComputeCapabilityMinor) *value = capability % 10;
    return 0;
}

int cudaGetDeviceProperties(struct cudaDeviceProp *properties, int device) {
    *properties = (struct cudaDeviceProp){
        .name = "Mock",
        .totalGlobalMem = capacity(),
        .warpSize = 32,
        .multiProcessorCount = 132,
        .maxThreadsPerBlock = 1024,
        .maxThreadsPerMultiProcessor = 2048,
        .maxThreadsDim = {1024, 1024, 64},
        .maxGridSize = {2147483647, 65535, 65535},
        .sharedMemPerBlock = 48 << 10,
    };
    cuDeviceGetAttribute(&properties->major, cudaDevAttrComputeCapabilityMajor, device);
    return cuDeviceGetAttribute(&properties->minor, cudaDevAttrComputeCapabilityMinor, device);
}

int cudaMemGetInfo(size_t *free, size_t *total) { return *total = capacity(), *free = *total - used[gpu], 0; }
int cudaDriverGetVersion(int *version) { return *version = 13000, 0; }
int cudaRuntimeGetVersion(int *version) { return *version = 13000, 0; }
int cudaStreamIsCapturing(void *stream, int *status) { return *status = 0, 0; }

// A handle holds the number of the GPU that it was made on.
static int new_handle(int **handle) {
    *handle = malloc(sizeof(int));
    **handle = gpu;
    return 0;
}

int cudaStreamCreateWithFlags(int **stream, unsigned flags) { return new_handle(stream); }
int cudaEventCreateWithFlags(int **event, unsigned flags) { return new_handle(event); }
int cublasCreate_v2(int **handle) { return new_handle(handle); }
int cublasLtCreate(int **handle) { return new_handle(handle); }
int cudnnCreate(int **handle) { return new_handle(handle); }
void *__cudaRegisterFatBinary(void *kernels) { return kernels; }
