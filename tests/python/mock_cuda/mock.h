// What the two halves of the mock share. See __init__.py.

enum { PAGE_LOCKED = -1, PAGEABLE = -2 };

// The number of the GPU that holds an address, or one of the above.
int owner_of(const void *address);
int current_gpu(void);
// Marks the only memory on a GPU that holds real results.
void mark_computed(const void *address);
// Appends a line to the file MOCK_CUDA_LOG.
void note(const char *format, ...);
long setting(const char *name, long fallback);
