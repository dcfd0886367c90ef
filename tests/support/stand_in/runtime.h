/* What translated PTX runs on. Each thread runs until it must meet its warp or its block. */
#include <fenv.h>
#include <math.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { OUT_OF_BOUNDS = 1, DIVERGED = 2, MISALIGNED = 4, EXITED = -1, AT_MMA = 1 << 20 };
typedef struct { int at; uint64_t vote; float given[10], sums[4]; } Meeting;

#define CAST(from, to, x) ((union { from a; to b; }){x}).b
#define F32(x) CAST(uint32_t, float, x)
#define F64(x) CAST(uint64_t, double, x)
#define BITS32(x) CAST(float, uint32_t, x)
#define BITS64(x) CAST(double, uint64_t, x)

static uint32_t tid_x, ntid_x, ctaid_x, ctaid_y, ctaid_z, nctaid_x, nctaid_y, nctaid_z;
static uint32_t dynamic_smem_size;
static uint64_t *parameters, *regions;
static int region_count, faults;
/* Shared memory's addresses have 32 bits, so they count from the start of this. */
static char shared[256 * 1024] __attribute__((aligned(16)));
static uint32_t shared_end;

static float fma_rounding(volatile float a, float b, float c, int mode) {
    fesetround(mode);
    volatile float result = fmaf(a, b, c);
    fesetround(FE_TONEAREST);
    return result;
}

#pragma GCC push_options
#pragma GCC optimize("O2")
static void *in_global(uint64_t address, int size) {
    static int last;
    static uint64_t nowhere[4];
    extern char __ehdr_start __attribute__((visibility("hidden")));
    extern char _end __attribute__((visibility("hidden")));
    if ((char *)address > &__ehdr_start && (char *)address < &_end) return (void *)address;
    if (address % size) faults |= MISALIGNED;
    for (int i = 0; i <= region_count; i++, last++) {
        last %= region_count;
        if (address >= regions[2 * last] && address + size <= regions[2 * last + 1])
            return (void *)address;
    }
    faults |= OUT_OF_BOUNDS;
    return nowhere;
}

static void *in_shared(uint32_t address, int size) {
    if (address % size) faults |= MISALIGNED;
    if (address <= shared_end - size) return shared + address;
    faults |= OUT_OF_BOUNDS;
    return shared;
}

/* mma.m16n8k8 in TF32, which drops the last 13 bits of each factor. */
static void multiply(Meeting *lanes[32]) {
    float a[16][8], b[8][8];
    for (int lane = 0; lane < 32; lane++)
        for (int n = 0; n < 6; n++) {
            float x = F32(BITS32(lanes[lane]->given[n]) & 0xffffe000);
            if (n < 4) a[lane / 4 + n % 2 * 8][lane % 4 + n / 2 * 4] = x;
            else b[lane % 4 + (n - 4) * 4][lane / 4] = x;
        }
    for (int lane = 0; lane < 32; lane++)
        for (int n = 0; n < 4; n++) {
            double sum = lanes[lane]->given[6 + n];
            for (int k = 0; k < 8; k++)
                sum += (double)a[lane / 4 + n / 2 * 8][k] * b[k][lane % 4 * 2 + n % 2];
            lanes[lane]->sums[n] = sum;
        }
}

static int run(Meeting *thread);
static Meeting *thread_at(int index);
static const uint32_t static_shared_bytes;

/* Returns where all of the warp's threads stop, or DIVERGED's negative if they do not agree. */
static int run_warp(int warp, int backwards) {
    Meeting *lanes[32];
    for (;;) {
        int first = 0;
        for (int i = 0; i < 32; i++) {
            tid_x = 32 * warp + (backwards ? 31 - i : i);
            int stop = run(lanes[tid_x % 32] = thread_at(tid_x));
            if (i && stop != first) return -DIVERGED;
            first = stop;
        }
        if (first < AT_MMA) return first;
        multiply(lanes);
    }
}

/* The order of the threads flips at random, so that a missing barrier gives a wrong result. */
static int run_block(void) {
    memset(shared, 255, shared_end);
    for (int i = 0; i < ntid_x; i++) thread_at(i)->at = 0;
    for (;;) {
        int backwards = rand() & 1, warps = ntid_x / 32, first = 0, votes = 0;
        for (int i = 0; i < warps; i++) {
            int stop = run_warp(backwards ? warps - 1 - i : i, backwards);
            if (stop == -DIVERGED || (i && stop != first)) return DIVERGED;
            first = stop;
        }
        if (first == EXITED) return 0;
        for (int i = 0; i < ntid_x; i++) votes += thread_at(i)->vote != 0;
        for (int i = 0; i < ntid_x; i++) thread_at(i)->vote = votes;
    }
}

int launch(uint64_t *words, uint64_t *arrays, int count, int x, int y, int z, int threads, int bytes) {
    parameters = words, regions = arrays, region_count = count, faults = 0;
    nctaid_x = x, nctaid_y = y, nctaid_z = z, ntid_x = threads;
    dynamic_smem_size = bytes, shared_end = static_shared_bytes + bytes;
    for (ctaid_z = z; ctaid_z--;)
        for (ctaid_y = 0; ctaid_y < y; ctaid_y++)
            for (ctaid_x = x; ctaid_x-- && !faults;) faults |= run_block();
    return faults;
}
#pragma GCC pop_options
