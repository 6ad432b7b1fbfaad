/* blas.c: the stand-in for cuBLAS: a plain product of column-major matrices, queued on a stream. */
#include "driver.h"
#include "numbers.h"

#include <stdio.h>
#include <stdlib.h>

BLAS_FUNCTIONS(DECLARE_EXPORTED)

enum { WORKSPACE_ALIGNMENT = 256, SPOILED_WORKSPACE = 4096 };

typedef struct blas_state {
    cuda_handle stream;
    char *workspace;
    size_t workspace_bytes;
    bool has_workspace;
} blas_state;

/* `rows` and `columns` are those of the product's operand, after any transposing. */
typedef struct matrix {
    const void *start;
    int type;
    bool transposed;
    int64_t rows, columns, pitch;
} matrix;

typedef struct product {
    matrix a, b, c;
    void *result;
    double alpha, beta;
    int arithmetic;
    blas_state state;
} product;

int cublasCreate_v2(cuda_handle *blas)
{
    IN_CONTEXT();
    *blas = emulator_allocate(sizeof(blas_state));
    emulator_count()->live_objects++;
    return 0;
}

int cublasDestroy_v2(cuda_handle blas)
{
    IN_CONTEXT();
    REQUIRE(blas, "a null cuBLAS handle was destroyed");
    free(blas);
    emulator_count()->live_objects--;
    emulator_count()->waits++;
    return 0;
}

int cublasSetMathMode(cuda_handle blas, int mode)
{
    IN_CONTEXT();
    REQUIRE(blas && (mode & ~BLAS_FULL_SUMS) == 0, "math mode %d is not emulated", mode);
    return 0;
}

/* As in the real library, this forgets the workspace. */
int cublasSetStream_v2(cuda_handle blas, cuda_handle stream)
{
    IN_CONTEXT();
    *(blas_state *)blas = (blas_state){.stream = stream};
    return 0;
}

int cublasSetWorkspace_v2(cuda_handle blas, void *workspace, size_t bytes)
{
    IN_CONTEXT();
    REQUIRE((uintptr_t)workspace % WORKSPACE_ALIGNMENT == 0, "cuBLAS's workspace is misaligned");
    if (bytes)
        emulator_require_memory("cuBLAS's workspace", workspace, bytes);
    blas_state *state = blas;
    *state = (blas_state){state->stream, workspace, bytes, true};
    return 0;
}

/* ---- Computing */

static int64_t index_of(const matrix *in, int64_t row, int64_t column)
{
    return in->transposed ? column + row * in->pitch : row + column * in->pitch;
}

static double load(const matrix *from, int64_t row, int64_t column)
{
    int64_t at = index_of(from, row, column);
    switch (from->type) {
    case BLAS_FLOAT64:
        return ((const double *)from->start)[at];
    case BLAS_FLOAT32:
        return ((const float *)from->start)[at];
    case BLAS_FLOAT16:
        return from_float16(((const uint16_t *)from->start)[at]);
    default:
        return from_bfloat16(((const uint16_t *)from->start)[at]);
    }
}

static double operand(const product *of, const matrix *from, int64_t row, int64_t column)
{
    double x = load(from, row, column);
    return of->arithmetic == BLAS_IN_TF32 ? float_from(to_tf32((float)x)) : x;
}

static void store(const product *of, int64_t row, int64_t column, double sum)
{
    double x = of->alpha * sum + (of->beta == 0 ? 0 : of->beta * load(&of->c, row, column));
    int64_t at = index_of(&of->c, row, column);
    if (of->c.type == BLAS_FLOAT64)
        ((double *)of->result)[at] = x;
    else if (of->c.type == BLAS_FLOAT32)
        ((float *)of->result)[at] = (float)x;
    else
        ((uint16_t *)of->result)[at] =
            (of->c.type == BLAS_FLOAT16 ? to_float16 : to_bfloat16)((float)x);
}

static void compute_column(const product *of, const double *a, int64_t column, double *sums)
{
    int64_t rows = of->c.rows;
    memset(sums, 0, rows * sizeof *sums);
    for (int64_t k = 0; k < of->a.columns; k++) {
        double factor = operand(of, &of->b, k, column);
        for (int64_t row = 0; row < rows; row++)
            sums[row] += a[k * rows + row] * factor;
    }
    for (int64_t row = 0; row < rows; row++)
        store(of, row, column, sums[row]);
}

static void run_product(void *argument)
{
    const product *of = argument;
    int64_t rows = of->c.rows;
    int64_t depth = of->a.columns;
    if (emulator_setting("EMULATOR_TRACE", 0))
        fprintf(stderr, "cublasGemmEx: m %ld, n %ld, k %ld\n", (long)rows, (long)of->c.columns,
                (long)depth);
    if (emulator_setting("EMULATOR_DRY", 0))
        return;
    size_t spoiled = of->state.workspace_bytes;
    if (spoiled)
        emulator_spoil(of->state.workspace,
                       spoiled < SPOILED_WORKSPACE ? spoiled : SPOILED_WORKSPACE);
    double *a = emulator_allocate(rows * (depth + 1) * sizeof *a);
    for (int64_t k = 0; k < depth; k++) {
        for (int64_t row = 0; row < rows; row++)
            a[k * rows + row] = operand(of, &of->a, row, k);
    }
    for (int64_t column = 0; column < of->c.columns; column++)
        compute_column(of, a, column, a + rows * depth);
    free(a);
}

/* ---- Checking */

static int64_t bytes_of(int type)
{
    return type == BLAS_FLOAT64 ? 8 : type == BLAS_FLOAT32 ? 4 : 2;
}

static void check_matrix(const char *name, const matrix *of)
{
    int64_t run = of->transposed ? of->columns : of->rows;
    size_t element = bytes_of(of->type);
    REQUIRE(of->rows >= 0 && of->columns >= 0, "%s has a negative size", name);
    REQUIRE(of->pitch >= 1 && of->pitch >= run, "%s has a pitch of %ld for runs of %ld", name,
            (long)of->pitch, (long)run);
    REQUIRE((uintptr_t)of->start % element == 0, "%s is misaligned", name);
    if (of->rows > 0 && of->columns > 0)
        emulator_require_memory(name, of->start,
                                (index_of(of, of->rows - 1, of->columns - 1) + 1) * element);
}

static bool supports_types(const product *of)
{
    int type = of->a.type;
    if (type != of->b.type)
        return false;
    if (type == BLAS_FLOAT16 || type == BLAS_BFLOAT16)
        return of->arithmetic == BLAS_IN_FLOAT32 &&
               (of->c.type == type || of->c.type == BLAS_FLOAT32);
    if (type == BLAS_FLOAT64)
        return of->c.type == type && of->arithmetic == BLAS_IN_FLOAT64;
    return type == BLAS_FLOAT32 && of->c.type == type &&
           (of->arithmetic == BLAS_IN_FLOAT32 || of->arithmetic == BLAS_IN_TF32);
}

static bool is_transposed(int form)
{
    REQUIRE(form == BLAS_AS_IS || form == BLAS_TRANSPOSED, "%d is not a cublasOperation_t", form);
    return form == BLAS_TRANSPOSED;
}

static double scalar(const void *at, int arithmetic)
{
    return arithmetic == BLAS_IN_FLOAT64 ? *(const double *)at : *(const float *)at;
}

int cublasGemmEx(cuda_handle blas, int a_form, int b_form, int m, int n, int k, const void *alpha,
                 const void *a, int a_type, int a_pitch, const void *b, int b_type, int b_pitch,
                 const void *beta, void *c, int c_type, int c_pitch, int arithmetic, int algorithm)
{
    IN_CONTEXT();
    product made = {
        .a = {a, a_type, is_transposed(a_form), m, k, a_pitch},
        .b = {b, b_type, is_transposed(b_form), k, n, b_pitch},
        .c = {c, c_type, false, m, n, c_pitch},
        .result = c,
        .alpha = scalar(alpha, arithmetic),
        .beta = scalar(beta, arithmetic),
        .arithmetic = arithmetic,
        .state = *(blas_state *)blas,
    };
    REQUIRE(algorithm == BLAS_ANY_ALGORITHM, "algorithm %d is not emulated", algorithm);
    REQUIRE(supports_types(&made), "cublasGemmEx has no product of types %d and %d into %d by %d",
            a_type, b_type, c_type, arithmetic);
    REQUIRE(made.state.has_workspace,
            "cublasGemmEx needs a workspace, set after the stream, to be repeatable");
    check_matrix("cublasGemmEx's A", &made.a);
    check_matrix("cublasGemmEx's B", &made.b);
    check_matrix("cublasGemmEx's C", &made.c);
    if (m > 0 && n > 0)
        emulator_enqueue(made.state.stream, run_product, &made, sizeof made);
    return 0;
}

int cublasGemmStridedBatchedEx(cuda_handle blas, int a_form, int b_form, int m, int n, int k,
                               const void *alpha, const void *a, int a_type, int a_pitch,
                               long long a_stride, const void *b, int b_type, int b_pitch,
                               long long b_stride, const void *beta, void *c, int c_type,
                               int c_pitch, long long c_stride, int batch, int arithmetic,
                               int algorithm)
{
    int status = 0;
    for (int i = 0; i < batch && status == 0; i++)
        status = cublasGemmEx(blas, a_form, b_form, m, n, k, alpha,
                              (const char *)a + i * a_stride * bytes_of(a_type), a_type, a_pitch,
                              (const char *)b + i * b_stride * bytes_of(b_type), b_type, b_pitch,
                              beta, (char *)c + i * c_stride * bytes_of(c_type), c_type, c_pitch,
                              arithmetic, algorithm);
    return status;
}
