/* warps.c: what a warp's 32 lanes do together: shuffles and the tensor cores' products. */
#include "grid.h"
#include "numbers.h"

/* Returns true in the last lane to arrive, which must do the work. It runs before the others do. */
static bool gather(const char *operation)
{
    warp *own = running->warp;
    REQUIRE(!own->arrived || own->operation == operation, "%s, while other lanes are at %s",
            operation, own->operation);
    uint32_t others = own->arrived;
    own->operation = operation;
    own->arrived |= 1U << lane_of(running);
    if (own->arrived != UINT32_MAX) {
        suspend(operation);
        return false;
    }
    own->arrived = 0;
    own->rounds++;
    make_ready(own, others);
    return true;
}

unsigned shuffle(unsigned word, int lane)
{
    uint32_t *words = running->warp->words[running->warp->rounds % 2];
    words[lane_of(running)] = word;
    gather("shuffle");
    return words[(unsigned)lane % LANES];
}

typedef struct matrices {
    float a[16][16], b[16][8], sums[16][8];
} matrices;

/* Element `half` of a register. TF32 has one, whose low bits the hardware ignores. */
static inline float element(enum mma_type type, uint32_t word, int half)
{
    uint16_t bits = (uint16_t)(word >> 16 * half);
    if (type == MMA_TF32)
        return float_from(word & ~0x1fffU);
    return type == MMA_FLOAT16 ? from_float16(bits) : from_bfloat16(bits);
}

/* A lane holds parts of rows lane / 4 and 8 more of a and the sums, and of column lane / 4 of b.
 * Along the depth, four neighbours' registers make up the first half, and their next the second. */
static inline void unpack(enum mma_type type, const mma_operands *from, int lane, matrices *into)
{
    int per_word = type == MMA_TF32 ? 1 : 2;
    int group = lane / 4;
    for (int part = 0; part < 2; part++) {
        for (int half = 0; half < per_word; half++) {
            int k = (4 * part + lane % 4) * per_word + half;
            into->a[group][k] = element(type, from->a[part ? 2 : 0], half);
            into->a[group + 8][k] = element(type, from->a[part ? 3 : 1], half);
            into->b[k][group] = element(type, from->b[part], half);
        }
    }
}

static inline float *sum_of(matrices *in, int lane, int index)
{
    return &in->sums[lane / 4 + 8 * (index / 2)][2 * (lane % 4) + index % 2];
}

static inline void multiply(enum mma_type type, const mma_operands *operands)
{
    matrices all;
    for (int lane = 0; lane < LANES; lane++) {
        unpack(type, &operands[lane], lane, &all);
        for (int i = 0; i < 4; i++)
            *sum_of(&all, lane, i) = operands[lane].sums[i];
    }
    for (int k = 0; k < (type == MMA_TF32 ? 8 : 16); k++) {
        for (int row = 0; row < 16; row++) {
            for (int column = 0; column < 8; column++)
                all.sums[row][column] += all.a[row][k] * all.b[k][column];
        }
    }
    for (int lane = 0; lane < LANES; lane++) {
        for (int i = 0; i < 4; i++)
            operands[lane].sums[i] = *sum_of(&all, lane, i);
    }
}

void mma(enum mma_type type, float *sums, const unsigned *a, unsigned b0, unsigned b1)
{
    static const char *const names[] = {"mma_float16", "mma_bfloat16", "mma_tf32"};
    mma_operands *operands = running->warp->operands;
    operands[lane_of(running)] = (mma_operands){sums, {a[0], a[1], a[2], a[3]}, {b0, b1}};
    if (gather(names[type]))
        multiply(type, operands);
}
