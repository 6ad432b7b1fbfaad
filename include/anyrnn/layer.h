/* layer.h: recurrent layers, forward and backward: LSTM, GRU, RNN, or a cell written in Tile.
 *
 * Sizes: T steps, N batch, I input_size, H hidden_size, P projection_size (H if there is none),
 * L layers, D directions (2 if bidirectional, else 1), G gates (LSTM 4, GRU 3, RNN 1).
 * Every floating-point array has the layer's `type`.
 *
 * The cells, with a = weight_ih x + bias_ih and b = weight_hh h + bias_hh cut into G gates, and
 * F1, F2, F3 the activations:
 *
 *   RNN   h' = F1(a + b)
 *   GRU   gates r z n     r = F1(a_r + b_r)    z = F1(a_z + b_z)    n = F2(a_n + r b_n)
 *                         h' = z h + (1 - z) n
 *   LSTM  gates i f g o   i = F1(a_i + b_i)    f = F1(a_f + b_f)    g = F2(a_g + b_g)
 *                         c' = f c + i g       o = F1(a_o + b_o)    h' = o F3(c')
 */
#ifndef ANYRNN_LAYER_H
#define ANYRNN_LAYER_H

#include <anyrnn/function.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum anyrnn_cell {
    ANYRNN_LSTM = 0,     /* activations: sigmoid, tanh, tanh */
    ANYRNN_GRU = 1,      /* sigmoid, tanh */
    ANYRNN_RNN_TANH = 2, /* tanh */
    ANYRNN_RNN_RELU = 3  /* relu */
} anyrnn_cell;

typedef enum anyrnn_direction {
    ANYRNN_FORWARD = 0,
    ANYRNN_REVERSE = 1,
    ANYRNN_BIDIRECTIONAL = 2 /* joined after every layer, the forward half first */
} anyrnn_direction;

typedef enum anyrnn_biases {
    ANYRNN_BOTH_BIASES = 0,
    ANYRNN_NO_BIAS = 1,
    ANYRNN_INPUT_BIAS = 2,    /* bias_ih alone */
    ANYRNN_RECURRENT_BIAS = 3 /* bias_hh alone */
} anyrnn_biases;

/* ONNX's activations. Neither the kind nor alpha and beta have a default. The values are apart from
 * anyrnn_elementwise's, so that ANYRNN_TANH and its like are refused here. */
typedef enum anyrnn_activation_kind {
    ANYRNN_ACTIVATION_SIGMOID = 256,
    ANYRNN_ACTIVATION_TANH = 257,
    ANYRNN_ACTIVATION_RELU = 258,
    ANYRNN_ACTIVATION_AFFINE = 259,           /* alpha x + beta */
    ANYRNN_ACTIVATION_LEAKY_RELU = 260,       /* x, or alpha x below 0 */
    ANYRNN_ACTIVATION_THRESHOLDED_RELU = 261, /* x from alpha up, else 0 */
    ANYRNN_ACTIVATION_SCALED_TANH = 262,      /* alpha tanh(beta x) */
    ANYRNN_ACTIVATION_HARD_SIGMOID = 263,     /* alpha x + beta, clamped to [0, 1] */
    ANYRNN_ACTIVATION_ELU = 264,              /* x, or alpha (exp(x) - 1) below 0 */
    ANYRNN_ACTIVATION_SOFTSIGN = 265,         /* x / (1 + |x|) */
    ANYRNN_ACTIVATION_SOFTPLUS = 266          /* log(1 + exp(x)) */
} anyrnn_activation_kind;

typedef struct anyrnn_activation {
    anyrnn_activation_kind kind;
    double alpha, beta;
} anyrnn_activation;

typedef struct anyrnn_layer_options {
    size_t size;
    anyrnn_cell cell;
    anyrnn_type type;    /* a floating-point type */
    int64_t input_size;  /* I, 1 to 2^24 */
    int64_t hidden_size; /* H, 1 to 2^24 */
    int32_t layers;      /* L, up to 4096; 0 means 1 */
    anyrnn_direction direction;
    anyrnn_biases biases;

    /* The first layer has no weight_ih: x itself is added to every gate. Needs I = H. */
    bool skip_input;
    /* GRU: b_n is weight_hh_n (r h) + bias_hh_n, and n = F2(a_n + b_n). ONNX's default. */
    bool reset_before;
    /* LSTM: adds p_i c and p_f c to the sums of i and f, and p_o c' to that of o. */
    bool peepholes;
    /* LSTM: f = 1 - i. The parameters of f are there but unused. */
    bool coupled_gates;
    /* LSTM: h' = weight_hr (o F3(c')). 0 means none; otherwise 1 to 2^24. */
    int64_t projection_size;

    /* From 0 to 1. In a training call, each output of every layer but the last is zeroed with this
     * probability and the rest are scaled by 1 / (1 - dropout). */
    double dropout;
    /* If above 0, the arguments of F1 and F2 are clamped to [-gate_clip, gate_clip]: ONNX's clip.
     */
    double gate_clip;
    /* LSTM: unless both are 0, c' is clamped to [cell_min, cell_max] before any use of it. */
    double cell_min, cell_max;

    /* Replaces F1, F2, F3: as many as the cell has, or twice that for a bidirectional layer whose
     * directions differ (forward first). */
    const anyrnn_activation *activations;
    int64_t activation_count;

    /* From 0 to 1. In a training call, drops elements of h on its way into weight_hh as `dropout`
     * does, but the same ones at every step of a row. */
    double recurrent_dropout;

    /* A cell from anyrnn_function_parse, in place of `cell`; docs/cells.md has the rules. Of the
     * other options, only type, the two sizes, layers, direction and dropout may be set. Its first
     * state is the hidden one, and any others lie side by side in the cell state. */
    const anyrnn_function *function;
} anyrnn_layer_options;

/* The text of a cell that comes with the library: indrnn, layernorm_lstm, ligru, mingru, slstm or
 * sru. It is never freed. */
ANYRNN_API anyrnn_status anyrnn_cell_source(const char *name, const char **text,
                                            anyrnn_error *error);

/* A layer holds no parameters until it is frozen, and no state. Threads can share one. */
typedef struct anyrnn_layer anyrnn_layer;

/* `device` may be NULL for the default one. */
ANYRNN_API anyrnn_status anyrnn_layer_create(anyrnn_device *device,
                                             const anyrnn_layer_options *options,
                                             anyrnn_layer **layer, anyrnn_error *error);
ANYRNN_API void anyrnn_layer_destroy(anyrnn_layer *layer);

/* The last axis of a call's arrays. With a cell written in Tile, these replace the sizes that the
 * comments below give, and what is said of an LSTM holds for any cell with several states. */
typedef struct anyrnn_layer_info {
    size_t size;
    int64_t output_width; /* D P */
    int64_t hidden_width; /* P */
    int64_t cell_width;   /* H, or 0 if there is no cell state */
} anyrnn_layer_info;

ANYRNN_API anyrnn_status anyrnn_layer_describe(const anyrnn_layer *layer, anyrnn_layer_info *info,
                                               anyrnn_error *error);

/* ---- Parameters have PyTorch's names, shapes and order. For each layer k, and within it each
 * direction, those of the following that the options call for:
 *
 *   weight_ih_lk [G H, I]  (D P in place of I after the first layer)
 *   weight_hh_lk [G H, P]
 *   bias_ih_lk   [G H]
 *   bias_hh_lk   [G H]
 *   weight_hr_lk [P, H]
 *   peephole_lk  [3 H]     (i f o)
 *
 * A cell written in Tile has its own instead, in the order of its inputs: W gives W_lk.
 * The second direction of a bidirectional layer adds "_reverse" to the names. */

typedef struct anyrnn_parameter {
    const char *name;
    int32_t rank;     /* 1 or 2; later kinds of parameter may have up to 8 */
    int64_t sizes[8]; /* 1 from `rank` on */
    int64_t offset;   /* in elements, where all parameters lie back to back in one array */
} anyrnn_parameter;

/* Parameter number `index`, valid as long as the layer; NULL past the last one. */
ANYRNN_API const anyrnn_parameter *anyrnn_layer_parameter(const anyrnn_layer *layer, int64_t index);

/* The number of elements in all parameters together. */
ANYRNN_API int64_t anyrnn_layer_parameter_elements(const anyrnn_layer *layer);

/* Fills `parameters` [parameter_elements] uniformly from +-1/sqrt(H), as PyTorch does, or as a
 * Tile cell's `init` says. */
ANYRNN_API anyrnn_status anyrnn_layer_initialize(const anyrnn_layer *layer, void *parameters,
                                                 uint64_t seed, anyrnn_error *error);

/* Copies `parameters` [parameter_elements] from host memory into the layer, which then packs them
 * once instead of on every call. Calls then pass no parameters and can't ask for their gradients.
 * Freezing again replaces the values, and NULL thaws the layer; either makes earlier tapes stale.
 * No other thread may use the layer during this call. */
ANYRNN_API anyrnn_status anyrnn_layer_freeze(anyrnn_layer *layer, const void *parameters,
                                             anyrnn_error *error);

/* ---- Running. Shapes are given for ANYRNN_TIME_MAJOR. Arrays that are written must not overlap
 * any other, except that without a tape a final state may be its own initial state. */

typedef struct anyrnn_call {
    size_t size;
    int64_t steps, batch; /* T and N; either may be 0 */

    const void *input; /* [T, N, I] */
    void *output;      /* [T, N, D P], or NULL if not wanted */

    /* One of these two, or neither if the layer is frozen. */
    const void *parameters;            /* [parameter_elements] */
    const void *const *parameter_list; /* one array for each parameter, in order */

    /* States are indexed by layer * D + direction. NULL means zeros, or not wanted. */
    const void *initial_hidden; /* [L D, N, P] */
    const void *initial_cell;   /* [L D, N, H], LSTM only */
    void *final_hidden;         /* [L D, N, P] */
    void *final_cell;           /* [L D, N, H], LSTM only */

    /* [N] or NULL: 0 to T each. Past its length a row's input is not read and its output is 0. The
     * final state is that of the last real step, or the initial one if there is none. The reverse
     * direction starts at the last real step. */
    const int64_t *lengths;
    /* [T, N] or NULL. A step with 0 is skipped: its input is not read and its output is 0. */
    const uint8_t *mask;
    /* [T, N] or NULL. A step that is not 0 starts an episode from a zero state, and no gradient
     * crosses into the step before. In reverse, the same mark zeroes the state on the way from step
     * t to step t - 1, so one at step 0 does nothing. A mark counts on a masked step too, but not
     * past the row's length. */
    const uint8_t *reset;

    anyrnn_layout layout; /* of input, output, their gradients, mask and reset */
    bool training;        /* turns both kinds of dropout on */
    uint64_t seed;        /* picks the dropped elements, whatever the layout, threads or device */
    anyrnn_tape *tape;    /* needed for a backward call; NULL for inference */

    /* If the arrays are in device memory. ANYRNN_PACKED still needs its lengths in host memory. */
    const anyrnn_launch *launch;
    /* Optional: where to read the seed instead. In device memory, it can change between the replays
     * of a CUDA graph. */
    const uint64_t *seed_at;
} anyrnn_call;

/* Each field is the gradient of the anyrnn_call field of that name, and has its shape. */
typedef struct anyrnn_gradients {
    size_t size;

    /* Given. NULL means zeros. */
    const void *output;
    const void *final_hidden;
    const void *final_cell;

    /* Computed. What is NULL is skipped, along with the work that only it needs. */
    void *input;
    void *initial_hidden;
    void *initial_cell;
    void *parameters;            /* all in one array, or... */
    void *const *parameter_list; /* ...one each; entries may be NULL */

    int64_t accumulate; /* 1: add to the parameters' gradients instead of setting them */
} anyrnn_gradients;

ANYRNN_API anyrnn_status anyrnn_layer_forward(const anyrnn_layer *layer, const anyrnn_call *call,
                                              anyrnn_error *error);

/* `call` is that of the forward call: the same sizes, options and tape, and the same values in all
 * the arrays that it read. The arrays that it wrote are not used. */
ANYRNN_API anyrnn_status anyrnn_layer_backward(const anyrnn_layer *layer, const anyrnn_call *call,
                                               const anyrnn_gradients *gradients,
                                               anyrnn_error *error);

/* Reports on a call without running it, and on its backward call if it has a tape. Of its arrays,
 * only lengths, mask and reset matter; the rest may be NULL. */
ANYRNN_API anyrnn_status anyrnn_layer_explain(const anyrnn_layer *layer, const anyrnn_call *call,
                                              anyrnn_report *report, anyrnn_error *error);

/* ---- A layer's cells inside a graph of your own: for a whole model in one program, or for higher
 * derivatives. States are listed by layer, then direction, then hidden before cell. */

typedef struct anyrnn_layer_values {
    size_t size;
    anyrnn_scan *scan;
    anyrnn_value *input;             /* [N, I] inside the scan */
    anyrnn_value *const *parameters; /* one for each, in order; used even if the layer is frozen */
    anyrnn_value *const *initial;    /* [N, P] or [N, H] for each state */
    anyrnn_value *seed;              /* as for anyrnn_random; NULL turns dropout off */
    /* Optional results */
    anyrnn_value **final;       /* one for each state, outside the scan */
    anyrnn_value **cell_output; /* LSTM: the last layer's c, [N, D H] inside the scan */
} anyrnn_layer_values;

/* Sets `output` to [N, D P] inside the scan. The graph's type and the program's device apply, not
 * the layer's. */
ANYRNN_API anyrnn_status anyrnn_layer_apply(const anyrnn_layer *layer, anyrnn_graph *graph,
                                            const anyrnn_layer_values *values,
                                            anyrnn_value **output, anyrnn_error *error);

/* ---- A layer as a function, to compose with others. Names, types and shapes are as in
 * anyrnn_call. The inputs are `input`, the optional ones in the order given below, and the
 * parameters, even if the layer is frozen. The outputs are `output`, `final_hidden` and for an LSTM
 * `final_cell`. */

typedef struct anyrnn_layer_function_options {
    size_t size;
    anyrnn_layout layout; /* not ANYRNN_PACKED */
    /* A list of any of: lengths (int64), mask, reset (bool), seed (an int64 scalar; turns dropout
     * on), initial_hidden, initial_cell. No function may compute the first four. */
    const char *inputs;
} anyrnn_layer_function_options;

/* `options` may be NULL. The invoker's device applies, not the layer's. */
ANYRNN_API anyrnn_status anyrnn_layer_function(const anyrnn_layer *layer,
                                               const anyrnn_layer_function_options *options,
                                               anyrnn_function **function, anyrnn_error *error);

#ifdef __cplusplus
}
#endif

#endif
