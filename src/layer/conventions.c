/* conventions.c: where each system puts each gate's parameters, and copying between those places.
 */
#include "base/types.h"
#include "layer/layer.h"

enum { ROLES = ANYRNN_PEEPHOLE + 1, GATES = ANYRNN_GATE_UPDATE + 1 };

/* By anyrnn_gate and anyrnn_role. */
static const char gate_letters[] = "niforz";
static const char *const gate_names[] = {"candidate", "input", "forget",
                                         "output",    "reset", "update"};
static const char *const role_names[] = {"weight_ih", "weight_hh", "bias_ih",
                                         "bias_hh",   "weight_hr", "peephole"};

/* An array is a row of sections. A section has groups for one layer after another, and a group has
 * its roles for one direction after another. Group 0 means that there is no place for the role. */
typedef struct layout_rules {
    const char *name;
    const char *lstm_gates, *gru_gates, *peephole_gates;
    int section[ROLES], group[ROLES];
    bool can_skip_input, is_transposed;
} layout_rules;

static const layout_rules conventions[] = {
    [ANYRNN_PYTORCH] = {"PyTorch", "ifno", "rzn", "ifo", {0}, {1, 1, 1, 1, 1, 1}, true},
    [ANYRNN_ONNX] = {"ONNX", "iofn", "zrn", "iof", {0}, {1, 2, 3, 3, 0, 4}},
    [ANYRNN_KERAS] = {"Keras", "ifno", "zrn", "", {0}, {1, 1, 1, 1}, .is_transposed = true},
    [ANYRNN_CUDNN] = {"cuDNN", "ifno", "rzn", "", {0, 0, 1, 1}, {1, 1, 1, 1, 1}, true},
    [ANYRNN_MIOPEN] = {"MIOpen", "ifon", "zrn", "", {0, 0, 1, 1}, {1, 2, 1, 2}, true},
};

/* Whether the reset gate stands between the two biases of gate n, so that they can't be summed. */
static bool resets_after(const anyrnn_layer *layer)
{
    return layer->options.cell == ANYRNN_GRU && !layer->options.reset_before;
}

static bool has_bias(const anyrnn_layer *layer, anyrnn_convention which, anyrnn_role bias)
{
    anyrnn_biases biases = layer->options.biases;
    if (biases == ANYRNN_NO_BIAS)
        return false;
    if (which == ANYRNN_KERAS)
        return bias == ANYRNN_BIAS_IH || resets_after(layer);
    if (which == ANYRNN_ONNX || which == ANYRNN_MIOPEN)
        return true;
    return biases != (bias == ANYRNN_BIAS_IH ? ANYRNN_RECURRENT_BIAS : ANYRNN_INPUT_BIAS);
}

static const char *gates_of(const anyrnn_layer *layer, anyrnn_convention which, anyrnn_role role)
{
    if (role == ANYRNN_WEIGHT_HR || layer->gates == 1)
        return "n";
    if (layer->options.cell == ANYRNN_GRU)
        return conventions[which].gru_gates;
    return role == ANYRNN_PEEPHOLE ? conventions[which].peephole_gates
                                   : conventions[which].lstm_gates;
}

static int64_t rows_of(const anyrnn_layer *layer, anyrnn_role role)
{
    return role == ANYRNN_WEIGHT_HR ? layer->output_width : layer->options.hidden_size;
}

/* 0 if the role is absent. */
static int64_t columns_of(const anyrnn_layer *layer, anyrnn_convention which, anyrnn_role role,
                          int depth)
{
    const anyrnn_layer_options *options = &layer->options;
    switch (role) {
    case ANYRNN_WEIGHT_IH:
        return depth > 0             ? layer->directions * layer->output_width
               : options->skip_input ? 0
                                     : options->input_size;
    case ANYRNN_WEIGHT_HH:
        return layer->output_width;
    case ANYRNN_WEIGHT_HR:
        return options->projection_size ? options->hidden_size : 0;
    case ANYRNN_PEEPHOLE:
        return options->peepholes;
    default:
        return has_bias(layer, which, role);
    }
}

/* All gates of one direction of one layer. */
static int64_t elements_at(const anyrnn_layer *layer, anyrnn_convention which, anyrnn_role role,
                           int depth)
{
    return (int64_t)strlen(gates_of(layer, which, role)) * rows_of(layer, role) *
           columns_of(layer, which, role, depth);
}

static int64_t elements_below(const anyrnn_layer *layer, anyrnn_convention which, anyrnn_role role,
                              int depth)
{
    if (depth == 0)
        return 0;
    return layer->directions *
           (elements_at(layer, which, role, 0) + (depth - 1) * elements_at(layer, which, role, 1));
}

static int64_t start_of_role(const anyrnn_layer *layer, const anyrnn_piece *piece)
{
    const layout_rules *rules = &conventions[piece->convention];
    int depth = piece->index / layer->directions;
    int64_t start = 0;
    for (anyrnn_role other = 0; other < (anyrnn_role)ROLES; other++) {
        int section = rules->section[other] - rules->section[piece->role];
        int group = rules->group[other] - rules->group[piece->role];
        int earlier_directions = group < 0 ? layer->directions
                                 : group == 0
                                     ? piece->index % layer->directions + (other < piece->role)
                                     : 0;
        if (section < 0)
            start += elements_below(layer, piece->convention, other, layer->options.layers);
        else if (section == 0)
            start += elements_below(layer, piece->convention, other, depth) +
                     earlier_directions * elements_at(layer, piece->convention, other, depth);
    }
    return start;
}

/* The piece has no rows if its role or its gate is absent. */
static anyrnn_piece locate(const anyrnn_layer *layer, anyrnn_convention which, int index,
                           anyrnn_role role, anyrnn_gate gate)
{
    anyrnn_piece piece = {sizeof piece, which, index, role, gate};
    const char *gates = gates_of(layer, which, role);
    const char *place = strchr(gates, gate_letters[gate]);
    int64_t columns = columns_of(layer, which, role, index / layer->directions);
    if (!place || columns == 0)
        return piece;
    bool is_transposed = conventions[which].is_transposed && role <= ANYRNN_WEIGHT_HH;
    piece.rows = rows_of(layer, role);
    piece.columns = columns;
    piece.row_stride = is_transposed ? 1 : columns;
    piece.column_stride = is_transposed ? layer->gates * piece.rows : 1;
    piece.offset = start_of_role(layer, &piece) + (place - gates) * piece.rows * piece.row_stride;
    return piece;
}

static anyrnn_status measure(const anyrnn_layer *layer, const char *name, anyrnn_convention which,
                             size_t *bytes, anyrnn_error *error)
{
    AR_REQUIRE(error, layer);
    AR_TRY(ar_check_range(name, which, ANYRNN_PYTORCH, ANYRNN_MIOPEN, error));
    const anyrnn_layer_options *options = &layer->options;
    const layout_rules *rules = &conventions[which];
    const char *misfit = layer->function                                 ? "a cell written in Tile"
                         : options->skip_input && !rules->can_skip_input ? "skip_input"
                         : options->projection_size && !rules->group[ANYRNN_WEIGHT_HR]
                             ? "a projection"
                         : options->peepholes && !rules->group[ANYRNN_PEEPHOLE] ? "peepholes"
                                                                                : NULL;
    if (misfit)
        return AR_FAIL(error, ANYRNN_UNSUPPORTED,
                       "the layer has %s, for which %s's layout of gates has no place", misfit,
                       rules->name);
    int64_t elements = 0;
    for (anyrnn_role role = 0; role < (anyrnn_role)ROLES; role++)
        elements += elements_below(layer, which, role, options->layers);
    *bytes = (size_t)(elements * ar_type_bytes(options->type));
    return ANYRNN_OK;
}

anyrnn_status anyrnn_weights_bytes(const anyrnn_layer *layer, anyrnn_convention convention,
                                   size_t *bytes, anyrnn_error *error)
{
    AR_REQUIRE(error, bytes);
    return measure(layer, "convention", convention, bytes, error);
}

typedef struct sized_array {
    const char *name;
    const void *start;
    size_t given, needed;
} sized_array;

static anyrnn_status check_arrays(sized_array read, sized_array written, anyrnn_error *error)
{
    if (!read.start || !written.start)
        return AR_INVALID(error, "%s is NULL, expected a pointer",
                          read.start ? written.name : read.name);
    if (read.given != read.needed)
        return AR_INVALID(error, "%s_bytes is %zu, expected %zu", read.name, read.given,
                          read.needed);
    if (written.given < written.needed)
        return AR_INVALID(error, "%s_bytes is %zu, expected at least %zu", written.name,
                          written.given, written.needed);
    uintptr_t from = (uintptr_t)read.start;
    uintptr_t to = (uintptr_t)written.start;
    if (from < to + written.needed && to < from + read.needed)
        return AR_INVALID(error, "%s overlaps %s, expected separate arrays", written.name,
                          read.name);
    return ANYRNN_OK;
}

static void copy_piece(anyrnn_type type, const anyrnn_piece *from, const char *source,
                       const anyrnn_piece *to, char *destination)
{
    int64_t bytes = ar_type_bytes(type);
    source += from->offset * bytes;
    destination += to->offset * bytes;
    if (from->column_stride == 1 && from->row_stride == from->columns && to->column_stride == 1 &&
        to->row_stride == to->columns) {
        memcpy(destination, source, (size_t)(to->rows * to->columns * bytes));
        return;
    }
    for (int64_t r = 0; r < to->rows; r++)
        for (int64_t c = 0; c < to->columns; c++)
            memcpy(destination + (r * to->row_stride + c * to->column_stride) * bytes,
                   source + (r * from->row_stride + c * from->column_stride) * bytes,
                   (size_t)bytes);
}

typedef struct conversion {
    const anyrnn_layer *layer;
    anyrnn_convention from, to;
    const char *source;
    char *destination;
} conversion;

/* The bias that only the source has, located there. It has no rows if there is none. */
static anyrnn_piece spare_bias(const conversion *job, int index, anyrnn_gate gate)
{
    for (anyrnn_role bias = ANYRNN_BIAS_IH; bias <= ANYRNN_BIAS_HH; bias++)
        if (!has_bias(job->layer, job->to, bias))
            return locate(job->layer, job->from, index, bias, gate);
    return (anyrnn_piece){0};
}

static anyrnn_status check_spare_biases(const conversion *job, anyrnn_error *error)
{
    for (int index = 0; resets_after(job->layer) && index < ar_cell_count(job->layer); index++) {
        anyrnn_piece spare = spare_bias(job, index, ANYRNN_GATE_CANDIDATE);
        for (int64_t at = spare.offset; at < spare.offset + spare.rows; at++) {
            double value = ar_load(job->source, job->layer->options.type, at);
            if (value != 0)
                return AR_INVALID(error,
                                  "source[%" PRId64 "] is %g, expected 0: it is gate n's %s, which "
                                  "this GRU lacks and can't add to its other bias",
                                  at, value, role_names[spare.role]);
        }
    }
    return ANYRNN_OK;
}

static void convert_piece(const conversion *job, const anyrnn_piece *to)
{
    anyrnn_type type = job->layer->options.type;
    anyrnn_piece from = locate(job->layer, job->from, to->index, to->role, to->gate);
    if (from.rows)
        copy_piece(type, &from, job->source, to, job->destination);
    else
        memset(job->destination + to->offset * ar_type_bytes(type), 0,
               (size_t)(to->rows * ar_type_bytes(type)));
    if (to->role != ANYRNN_BIAS_IH && to->role != ANYRNN_BIAS_HH)
        return;
    anyrnn_piece spare = spare_bias(job, to->index, to->gate);
    for (int64_t r = 0; r < spare.rows; r++)
        ar_store(job->destination, type, to->offset + r,
                 ar_load(job->destination, type, to->offset + r) +
                     ar_load(job->source, type, spare.offset + r));
}

anyrnn_status anyrnn_weights_convert(const anyrnn_layer *layer, anyrnn_convention from,
                                     const void *source, size_t source_bytes, anyrnn_convention to,
                                     void *destination, size_t destination_bytes,
                                     anyrnn_error *error)
{
    sized_array read = {"source", source, source_bytes};
    sized_array written = {"destination", destination, destination_bytes};
    AR_TRY(measure(layer, "from", from, &read.needed, error));
    AR_TRY(measure(layer, "to", to, &written.needed, error));
    AR_TRY(check_arrays(read, written, error));
    conversion job = {layer, from, to, source, destination};
    AR_TRY(check_spare_biases(&job, error));
    for (int index = 0; index < ar_cell_count(layer); index++)
        for (int each = 0; each < ROLES * GATES; each++) {
            anyrnn_piece piece = locate(layer, to, index, each / GATES, each % GATES);
            if (piece.rows)
                convert_piece(&job, &piece);
        }
    return ANYRNN_OK;
}

/* Also gives the size of all parameters. */
static anyrnn_status read_piece(const anyrnn_layer *layer, const anyrnn_piece *given,
                                anyrnn_piece *piece, size_t *bytes, anyrnn_error *error)
{
    AR_TRY(ar_read_struct("piece", given, piece, sizeof *piece, error));
    AR_TRY(measure(layer, "piece.convention", piece->convention, bytes, error));
    AR_TRY(ar_check_range("piece.index", piece->index, 0, ar_cell_count(layer) - 1, error));
    AR_TRY(ar_check_range("piece.role", piece->role, 0, ROLES - 1, error));
    AR_TRY(ar_check_range("piece.gate", piece->gate, 0, GATES - 1, error));
    if (!strchr(gates_of(layer, ANYRNN_PYTORCH, piece->role), gate_letters[piece->gate]))
        return AR_INVALID(error, "piece.gate is %d, but the %s of this %s has no %s gate",
                          piece->gate, role_names[piece->role], layer->cell_name,
                          gate_names[piece->gate]);
    *piece = locate(layer, piece->convention, piece->index, piece->role, piece->gate);
    piece->size = given->size;
    return ANYRNN_OK;
}

anyrnn_status anyrnn_weights_locate(const anyrnn_layer *layer, anyrnn_piece *piece,
                                    anyrnn_error *error)
{
    anyrnn_piece found;
    size_t bytes;
    AR_TRY(read_piece(layer, piece, &found, &bytes, error));
    ar_write_struct(piece, &found, sizeof found);
    return ANYRNN_OK;
}

/* Copies between a piece of `weights` and a dense array. */
static anyrnn_status exchange(const anyrnn_layer *layer, const anyrnn_piece *given,
                              sized_array weights, sized_array dense, bool is_get,
                              anyrnn_error *error)
{
    anyrnn_piece piece;
    AR_TRY(read_piece(layer, given, &piece, &weights.needed, error));
    if (piece.rows == 0)
        return AR_INVALID(error,
                          "piece.role is %s, which index %d of this layer lacks in %s's layout",
                          role_names[piece.role], piece.index, conventions[piece.convention].name);
    anyrnn_type type = layer->options.type;
    anyrnn_piece whole = {.rows = piece.rows,
                          .columns = piece.columns,
                          .row_stride = piece.columns,
                          .column_stride = 1};
    dense.needed = (size_t)(piece.rows * piece.columns * ar_type_bytes(type));
    AR_TRY(is_get ? check_arrays(weights, dense, error) : check_arrays(dense, weights, error));
    if (is_get)
        copy_piece(type, &piece, weights.start, &whole, (char *)dense.start);
    else
        copy_piece(type, &whole, dense.start, &piece, (char *)weights.start);
    return ANYRNN_OK;
}

anyrnn_status anyrnn_weights_get(const anyrnn_layer *layer, const anyrnn_piece *piece,
                                 const void *weights, size_t weights_bytes, void *destination,
                                 size_t destination_bytes, anyrnn_error *error)
{
    return exchange(layer, piece, (sized_array){"weights", weights, weights_bytes},
                    (sized_array){"destination", destination, destination_bytes}, true, error);
}

anyrnn_status anyrnn_weights_set(const anyrnn_layer *layer, const anyrnn_piece *piece,
                                 const void *source, size_t source_bytes, void *weights,
                                 size_t weights_bytes, anyrnn_error *error)
{
    return exchange(layer, piece, (sized_array){"weights", weights, weights_bytes},
                    (sized_array){"source", source, source_bytes}, false, error);
}
