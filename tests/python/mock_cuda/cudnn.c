// cuDNN's graph API. It offers two engines: the first has tensor cores, and the second has none.
//
// It computes a convolution only if that is as simple as the start-up trial's: one float channel, with no padding.

#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "mock.h"

// The numbers of cudnn_graph.h.
enum {
    HEURISTICS_GRAPH = 201, HEURISTICS_RESULTS = 202, CONFIG_ENGINE = 300, PLAN_CONFIG = 401,
    CONV_W = 703, CONV_X = 704, CONV_Y = 705, GRAPH_OPERATIONS = 801,
    TENSOR_TYPE = 901, TENSOR_DIMS = 902, TENSOR_STRIDES = 903, TENSOR_ID = 906,
    PACK_IDS = 1000, PACK_POINTERS = 1001, ENGINE_GRAPH = 1300, ENGINE_INDEX = 1301, ENGINE_NUMERICAL_NOTES = 1303,
};
enum { TYPE_INT64 = 3, TYPE_INT32 = 23, EXECUTION_PLAN = 5, DATA_FLOAT = 0, NOTE_TENSOR_CORE = 0, ENGINES = 2 };

// A descriptor of any kind. Each has what it was told, and what the descriptors that it names were told.
typedef struct Descriptor {
    int kind, type;
    int64_t engine, operations, id, dims[8], strides[8], count, ids[16];
    void *pointers[16];
    struct Descriptor *x, *w, *y;
} Descriptor;

size_t cudnnGetVersion(void) { return 92900; }
size_t cudnnGetCudartVersion(void) { return 13000; }
const char *cudnnGetErrorString(int error) { return "mock"; }

int cudnnBackendCreateDescriptor(int kind, Descriptor **descriptor) {
    *descriptor = calloc(1, sizeof(Descriptor));
    (*descriptor)->kind = kind;
    return 0;
}

static void inherit(Descriptor *heir, const Descriptor *source) {
    int kind = heir->kind;
    *heir = *source;
    heir->kind = kind;
}

int cudnnBackendSetAttribute(Descriptor *own, int name, int type, int64_t count, void *values) {
    Descriptor **others = values;
    int64_t engine = own->engine;
    switch (name) {
    case TENSOR_TYPE: own->type = *(int *)values; break;
    case TENSOR_ID: own->id = *(int64_t *)values; break;
    case TENSOR_DIMS: memcpy(own->dims, values, 8 * count); break;
    case TENSOR_STRIDES: memcpy(own->strides, values, 8 * count); break;
    case PACK_IDS: memcpy(own->ids, values, 8 * (own->count = count)); break;
    case PACK_POINTERS: memcpy(own->pointers, values, 8 * count); break;
    case CONV_X: own->x = *others; break;
    case CONV_W: own->w = *others; break;
    case CONV_Y: own->y = *others; break;
    case ENGINE_INDEX: own->engine = *(int64_t *)values; break;
    case ENGINE_GRAPH: inherit(own, *others), own->engine = engine; break;
    case HEURISTICS_GRAPH: case CONFIG_ENGINE: case PLAN_CONFIG: inherit(own, *others); break;
    case GRAPH_OPERATIONS:
        for (int i = 0; i < count; i++)
            if (others[i]->x) inherit(own, others[i]);
        own->operations = count;
    }
    return 0;
}

int cudnnBackendGetAttribute(Descriptor *own, int name, int type, int64_t room, int64_t *count, void *values) {
    Descriptor **others = values;
    int64_t given = 1;
    if (!values) room = 0;
    if (name == HEURISTICS_RESULTS) {
        given = ENGINES;
        for (int i = 0; i < room && i < ENGINES; i++) inherit(others[i], own), others[i]->engine = i;
    } else if (name == CONFIG_ENGINE || name == PLAN_CONFIG) {
        if (room) inherit(*others, own);
    } else if (name == ENGINE_NUMERICAL_NOTES) {
        given = own->engine == 0;
        if (room) *(int *)values = NOTE_TENSOR_CORE;
    } else if (room == 1 && type == TYPE_INT64) {
        *(int64_t *)values = name == ENGINE_INDEX ? own->engine : 0;
    } else if (room == 1 && type == TYPE_INT32) {
        *(int *)values = 0;
    } else {
        given = 0;
    }
    if (count) *count = given;
    return 0;
}

static void note_convolution(const char *event, const Descriptor *plan) {
    const int64_t *dims = plan->x->dims;
    const char *type = plan->x->type == DATA_FLOAT ? "float32" : "fp16";
    const char *layout = dims[1] == 1 ? "either" : plan->x->strides[1] == 1 ? "nhwc" : "nchw";
    const char *cores = plan->engine ? "plain-cores" : "tensor-cores";
    const char *bias = plan->operations > 1 ? "fused" : "alone";
    note("%s %d %ldx%ldx%ldx%ld %s %s %s %s", event, current_gpu(), dims[0], dims[1], dims[2], dims[3], type, layout,
         cores, bias);
}

int cudnnBackendFinalize(Descriptor *own) {
    if (own->kind == EXECUTION_PLAN && own->x) note_convolution("plan", own);
    return 0;
}

static float *data_of(const Descriptor *pack, const Descriptor *tensor) {
    for (int i = 0; i < pack->count; i++)
        if (pack->ids[i] == tensor->id) return pack->pointers[i];
    return 0;
}

// Keeps this GPU busy until MOCK_CUDA_RENDEZVOUS of them have come here, or a minute has passed for the process.
static void wait_for_other_gpus(void) {
    static _Atomic unsigned arrived, waited_ms;
    arrived |= 1u << current_gpu();
    while (__builtin_popcount(arrived) < setting("MOCK_CUDA_RENDEZVOUS", 0) && waited_ms++ < 60000) usleep(1000);
}

int cudnnBackendExecute(int *handle, Descriptor *plan, Descriptor *pack) {
    if (!plan->x) return 0;
    const int64_t *in = plan->x->dims, *kernel = plan->w->dims, *out = plan->y->dims;
    float *x = data_of(pack, plan->x), *w = data_of(pack, plan->w), *y = data_of(pack, plan->y);
    if (*handle != current_gpu() || owner_of(x) != *handle || owner_of(w) != *handle)
        note("fault %d convolves what lies elsewhere", current_gpu());
    int is_trial = plan->x->type == DATA_FLOAT && in[0] * in[1] * kernel[0] == 1 && in[2] * in[3] <= 64 &&
                   out[2] == in[2] - kernel[2] + 1 && out[3] == in[3] - kernel[3] + 1;
    if (!is_trial) note_convolution("convolution", plan);
    if (plan->x->type != DATA_FLOAT) wait_for_other_gpus();
    if (!is_trial || current_gpu() == setting("MOCK_CUDA_BROKEN_GPU", -1)) return 0;
    for (int at = 0; at < out[2] * out[3]; at++) {
        y[at] = 0;
        for (int i = 0; i < kernel[2] * kernel[3]; i++)
            y[at] += w[i] * x[(at / out[3] + i / kernel[3]) * in[3] + at % out[3] + i % kernel[3]];
    }
    mark_computed(y);
    return 0;
}
