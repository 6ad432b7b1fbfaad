/* attributes.c: recognises the recurrent nodes, and reads their attributes. */
#include "operator.h"

#include <float.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

/* A later definition of the operators might mean something else, and is left to the runtime. */
enum { LATEST_OPSET = 22 };

static const struct {
    const char *name, *cell_name;
    anyrnn_cell cell;
    int gates, activations;
} operators[] = {{"RNN", "rnn_tanh", ANYRNN_RNN_TANH, 1, 1},
                 {"GRU", "gru", ANYRNN_GRU, 3, 2},
                 {"LSTM", "lstm", ANYRNN_LSTM, 4, 3}};

/* The defaults are those of the operator of that name. Where there is none, the stock runtime's. */
static const struct {
    const char *name;
    anyrnn_activation_kind kind;
    int numbers; /* none, alpha, or both */
    float alpha, beta;
} activations[] = {
    {"Sigmoid", ANYRNN_ACTIVATION_SIGMOID, 0, 0, 0},
    {"Tanh", ANYRNN_ACTIVATION_TANH, 0, 0, 0},
    {"Relu", ANYRNN_ACTIVATION_RELU, 0, 0, 0},
    {"Affine", ANYRNN_ACTIVATION_AFFINE, 2, 0, 0},
    {"LeakyRelu", ANYRNN_ACTIVATION_LEAKY_RELU, 1, 0.01F, 0},
    {"ThresholdedRelu", ANYRNN_ACTIVATION_THRESHOLDED_RELU, 1, 1, 0},
    {"ScaledTanh", ANYRNN_ACTIVATION_SCALED_TANH, 2, 0, 0},
    {"HardSigmoid", ANYRNN_ACTIVATION_HARD_SIGMOID, 2, 0.2F, 0.5F},
    {"Elu", ANYRNN_ACTIVATION_ELU, 1, 1, 0},
    {"Softsign", ANYRNN_ACTIVATION_SOFTSIGN, 0, 0, 0},
    {"Softplus", ANYRNN_ACTIVATION_SOFTPLUS, 0, 0, 0},
};

#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))

enum {
    HIDDEN_SIZE,
    LAYOUT,
    LINEAR_BEFORE_RESET,
    INPUT_FORGET,
    CLIP,
    DIRECTION,
    NAMES,
    ALPHAS,
    BETAS,
    KNOWN
};

/* The old `output_sequence` only says that Y may be left out. */
static const struct {
    const char *name;
    OrtOpAttrType type;
} known[KNOWN] = {
    [HIDDEN_SIZE] = {"hidden_size", ORT_OP_ATTR_INT},
    [LAYOUT] = {"layout", ORT_OP_ATTR_INT},
    [LINEAR_BEFORE_RESET] = {"linear_before_reset", ORT_OP_ATTR_INT},
    [INPUT_FORGET] = {"input_forget", ORT_OP_ATTR_INT},
    [CLIP] = {"clip", ORT_OP_ATTR_FLOAT},
    [DIRECTION] = {"direction", ORT_OP_ATTR_STRING},
    [NAMES] = {"activations", ORT_OP_ATTR_STRINGS},
    [ALPHAS] = {"activation_alpha", ORT_OP_ATTR_FLOATS},
    [BETAS] = {"activation_beta", ORT_OP_ATTR_FLOATS},
};

/* An attribute's bytes and then a zero, or NULL. In a list of strings, each ends with a zero. */
typedef struct value {
    void *data;
    size_t bytes;
} value;

/* Sets `index` to the node's place in `operators`, or to -1. */
static OrtStatus *find_operator(const OrtNode *node, int *index)
{
    const char *name, *domain;
    int opset;
    TRY(ort.Node_GetOperatorType(node, &name));
    TRY(ort.Node_GetDomain(node, &domain));
    TRY(ort.Node_GetSinceVersion(node, &opset));
    *index = -1;
    for (int i = 0; i < COUNT(operators); i++)
        if (!*domain && opset <= LATEST_OPSET && strcmp(name, operators[i].name) == 0)
            *index = i;
    return NULL;
}

OrtStatus *is_recurrent(const OrtNode *node, bool *answer)
{
    int index;
    TRY(find_operator(node, &index));
    *answer = index >= 0;
    return NULL;
}

static OrtStatus *fetch_value(const OrtOpAttr *attribute, value *values)
{
    const char *name;
    TRY(ort.OpAttr_GetName(attribute, &name));
    for (int i = 0; i < KNOWN; i++) {
        if (strcmp(name, known[i].name) != 0)
            continue;
        /* Having no room fails, but tells the size. */
        size_t bytes = 0;
        ort.ReleaseStatus(ort.ReadOpAttr(attribute, known[i].type, NULL, 0, &bytes));
        values[i].data = calloc(bytes + 1, 1);
        if (!values[i].data)
            return NO_MEMORY(name);
        return ort.ReadOpAttr(attribute, known[i].type, values[i].data, bytes, &values[i].bytes);
    }
    return NULL;
}

static OrtStatus *fetch_values(const OrtNode *node, value *values)
{
    size_t count;
    TRY(ort.Node_GetNumAttributes(node, &count));
    const OrtOpAttr **all = calloc(count + 1, sizeof *all);
    if (!all)
        return NO_MEMORY("the attributes");
    OrtStatus *status = ort.Node_GetAttributes(node, all, count);
    for (size_t i = 0; i < count && !status; i++)
        status = fetch_value(all[i], values);
    free(all);
    return status;
}

static int64_t integer(value given)
{
    return given.data ? *(const int64_t *)given.data : 0;
}

static OrtStatus *read_direction(const char *given, attributes *read)
{
    static const char *const names[] = {"forward", "reverse", "bidirectional"};
    if (!given || strcmp(given, "foward") == 0) /* sic: the default in opset 1's GRU */
        given = "forward";
    for (int i = 0; i < COUNT(names); i++)
        if (strcmp(given, names[i]) == 0) {
            read->direction = (anyrnn_direction)i;
            read->directions = i == ANYRNN_BIDIRECTIONAL ? 2 : 1;
            return NULL;
        }
    return INVALID("direction is '%s', expected forward, reverse or bidirectional", given);
}

/* The stock runtime lets only an RNN clip to 0, or turn clipping off with a negative number. */
static OrtStatus *read_clip(const float *given, attributes *read)
{
    if (!given || (read->cell == ANYRNN_RNN_TANH && *given < 0))
        return NULL;
    if (read->cell == ANYRNN_RNN_TANH && *given == 0)
        read->clip = DBL_TRUE_MIN; /* anyrnn's 0 means none */
    else if (*given > 0)
        read->clip = *given;
    else
        return INVALID("clip is %g, expected more than 0", *given);
    return NULL;
}

/* Each activation that has a use for a number takes the next one. */
static float take_number(value *list, float otherwise)
{
    if (list->bytes < sizeof(float))
        return otherwise;
    const float *next = list->data;
    *list = (value){(float *)list->data + 1, list->bytes - sizeof(float)};
    return *next;
}

static OrtStatus *read_activation(const char *name, value *alphas, value *betas,
                                  anyrnn_activation *read)
{
    for (int i = 0; i < COUNT(activations); i++)
        if (strcasecmp(name, activations[i].name) == 0) {
            read->kind = activations[i].kind;
            read->alpha =
                activations[i].numbers > 0 ? take_number(alphas, activations[i].alpha) : 0;
            read->beta = activations[i].numbers > 1 ? take_number(betas, activations[i].beta) : 0;
            return NULL;
        }
    return INVALID("activations has '%s', expected Sigmoid, Tanh, Relu, Affine, LeakyRelu, "
                   "ThresholdedRelu, ScaledTanh, HardSigmoid, Elu, Softsign or Softplus",
                   name);
}

static OrtStatus *read_activations(const value *values, int64_t each, attributes *read)
{
    const char *name = values[NAMES].data;
    int64_t count = 0;
    for (size_t i = 0; i < values[NAMES].bytes; i++)
        count += name[i] == '\0';
    if (count == 0)
        return NULL;
    read->activation_count = each * read->directions;
    /* The specification's own default for an RNN has two, whatever the direction. */
    if (count != read->activation_count && !(read->cell == ANYRNN_RNN_TANH && count == 2))
        return INVALID("activations has %" PRId64 " names, expected %" PRId64 " (%" PRId64
                       " for each direction)",
                       count, read->activation_count, each);
    value alphas = values[ALPHAS], betas = values[BETAS];
    for (int i = 0; i < read->activation_count; i++, name += strlen(name) + 1)
        TRY(read_activation(name, &alphas, &betas, &read->activations[i]));
    return NULL;
}

static OrtStatus *interpret(const value *values, int index, attributes *read)
{
    read->hidden_size = integer(values[HIDDEN_SIZE]);
    if (values[HIDDEN_SIZE].data && read->hidden_size < 1)
        return INVALID("hidden_size is %" PRId64 ", expected 1 or more", read->hidden_size);
    int64_t layout = integer(values[LAYOUT]);
    if (layout != 0 && layout != 1)
        return INVALID("layout is %" PRId64 ", expected 0 or 1", layout);
    read->layout = layout ? ANYRNN_BATCH_MAJOR : ANYRNN_TIME_MAJOR;
    read->reset_before = read->cell == ANYRNN_GRU && !integer(values[LINEAR_BEFORE_RESET]);
    read->coupled_gates = integer(values[INPUT_FORGET]);
    TRY(read_direction(values[DIRECTION].data, read));
    TRY(read_clip(values[CLIP].data, read));
    return read_activations(values, operators[index].activations, read);
}

OrtStatus *read_attributes(const OrtNode *node, attributes *read)
{
    int index;
    TRY(find_operator(node, &index));
    if (index < 0)
        return INVALID("the node is not an RNN, GRU or LSTM");
    *read = (attributes){.cell_name = operators[index].cell_name,
                         .cell = operators[index].cell,
                         .gates = operators[index].gates,
                         .states = operators[index].cell == ANYRNN_LSTM ? 2 : 1};
    value values[KNOWN] = {0};
    OrtStatus *status = fetch_values(node, values);
    if (!status)
        status = interpret(values, index, read);
    for (int i = 0; i < KNOWN; i++)
        free(values[i].data);
    return status;
}
