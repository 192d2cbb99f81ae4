// Stands in for ONNX Runtime: it loads the real library, and gets a word in before each Run. See trap.py.

#include <dlfcn.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

// Places in OrtApi, a table of functions that later versions only add to.
enum { RUN = 9, GET_TENSOR_MUTABLE_DATA = 51 };
typedef struct { void **(*get_api)(uint32_t version); } ApiBase;

static void *(*real_run)(void *, void *, void *, void **inputs, size_t, void *, size_t, void *);
static void *(*get_data)(void *tensor, float **data);

static const char *file(const char *name, long number) {
    static _Thread_local char path[4096];
    snprintf(path, sizeof path, "%s/%s-%ld", FOLDER, name, number);
    return path;
}

static int is_set(const char *name, long number) { return access(file(name, number), F_OK) == 0; }

static void begin(long video) {
    static atomic_long begun;
    long earlier = begun++;
    FILE *log = fopen(file("begun", getpid()), "a");
    fprintf(log, "%ld\n", video);
    fclose(log);
    if (is_set("crash", video)) {
        prctl(PR_SET_DUMPABLE, 0);
        abort();
    }
    while (is_set("hang", video) || is_set("hold", earlier)) usleep(10000);
}

static void *run(void *session, void *options, void *names, void **inputs, size_t count, void *wanted, size_t n,
                 void *out) {
    float *pixels;
    get_data(inputs[0], &pixels);
    long video = (long)(pixels[0] * 4095 + 0.5f) - FIRST_TAG;
    if (video >= 0 && video < VIDEOS) begin(video);
    return real_run(session, options, names, inputs, count, wanted, n, out);
}

ApiBase *OrtGetApiBase(void) {
    ApiBase *(*get_base)(void) = dlsym(dlopen(LIBRARY, RTLD_NOW), "OrtGetApiBase");
    void **api = get_base()->get_api(1);
    if (!real_run) {
        real_run = api[RUN];
        get_data = api[GET_TENSOR_MUTABLE_DATA];
        mprotect((void *)((uintptr_t)&api[RUN] & -(uintptr_t)getpagesize()), 1, PROT_READ | PROT_WRITE);
        api[RUN] = run;
    }
    return get_base();
}
