/* gradient.c: reverse-mode differentiation, from nodes to more nodes of the same kinds.
 *
 * A state shifts the list (initial, next[0], next[1], ...) by one place, to give (state[0],
 * state[1], ..., final). The transpose of that shift is the same shift the other way, so the
 * gradient of a state is a state that runs in the opposite direction. */
#include "graph/build.h"
#include "graph/contraction.h"

typedef struct differentiation {
    anyrnn_graph *graph;
    bool *active;    /* lies on a path from a `wrt` to a value */
    node **adjoints; /* the sum so far; a carry's is that of its final state */
    node **mirrors;  /* for each state, the state that carries its gradient */
} differentiation;

/* Shorthands that let the rules read like calculus. */
#define NUMBER(number) ar_number(graph, number)
#define UNARY(function, x) ar_map(graph, function, x, NULL, NULL)
#define BINARY(function, a, b) ar_map(graph, function, a, b, NULL)
#define TIMES(a, b) BINARY(ANYRNN_MULTIPLY, a, b)
#define OVER(a, b) BINARY(ANYRNN_DIVIDE, a, b)
#define PLUS(a, b) BINARY(ANYRNN_ADD, a, b)
#define MINUS(a, b) BINARY(ANYRNN_SUBTRACT, a, b)
#define SELECT(condition, a, b) ar_map(graph, FN_SELECT, condition, a, b)

static node *filled_like(anyrnn_graph *graph, double number, anyrnn_scan *scan, const shape *like)
{
    return ar_expand(graph, NUMBER(number), scan, like);
}

static bool passes_gradient(const node *user, int operand)
{
    if (user->op == OP_GATHER || user->op == OP_SCATTER)
        return operand == 0;
    if (user->op == OP_CONTRACT)
        return ar_term_passes_gradient(user, operand);
    if (user->op != OP_MAP)
        return user->op != OP_RANDOM;
    switch (user->is.function) {
    case ANYRNN_FLOOR:
    case ANYRNN_DETACH:
    case ANYRNN_LESS:
    case ANYRNN_LESS_EQUAL:
    case ANYRNN_EQUAL:
        return false;
    case FN_SELECT:
        return operand != 0;
    case FN_RELU_GRADIENT:
        return operand == 0;
    case ANYRNN_MULTIPLY:
        return operand == 0 || user->operands[0] != user->operands[1];
    default:
        return true;
    }
}

/* The gradient of x, where y = f(x) has the gradient g. */
static node *unary_rule(anyrnn_graph *graph, node *y, node *g)
{
    node *x = y->operands[0];
    switch (y->is.function) {
    case ANYRNN_NEGATE:
        return UNARY(ANYRNN_NEGATE, g);
    case ANYRNN_ABS: {
        node *zero = NUMBER(0);
        node *positive = BINARY(ANYRNN_LESS, zero, x);
        return TIMES(g, MINUS(positive, BINARY(ANYRNN_LESS, x, zero)));
    }
    case ANYRNN_SQRT:
        return OVER(g, PLUS(y, y));
    case ANYRNN_EXP:
        return TIMES(g, y);
    case ANYRNN_EXPM1:
        return TIMES(g, UNARY(ANYRNN_EXP, x));
    case ANYRNN_LOG:
        return OVER(g, x);
    case ANYRNN_LOG1P:
        return OVER(g, PLUS(x, NUMBER(1)));
    case ANYRNN_TANH:
        return BINARY(FN_TANH_GRADIENT, g, y);
    case ANYRNN_SIGMOID:
        return BINARY(FN_SIGMOID_GRADIENT, g, y);
    case ANYRNN_RELU:
        return BINARY(FN_RELU_GRADIENT, g, y);
    case ANYRNN_SIN:
        return TIMES(g, UNARY(ANYRNN_COS, x));
    case ANYRNN_COS:
        return UNARY(ANYRNN_NEGATE, TIMES(g, UNARY(ANYRNN_SIN, x)));
    case ANYRNN_ATAN:
        return OVER(g, PLUS(TIMES(x, x), NUMBER(1)));
    case ANYRNN_ERF: {
        const double two_over_root_pi = 1.1283791670955126;
        node *bell = UNARY(ANYRNN_EXP, UNARY(ANYRNN_NEGATE, TIMES(x, x)));
        return TIMES(g, TIMES(bell, NUMBER(two_over_root_pi)));
    }
    default:
        return g;
    }
}

/* The selects keep 0 times infinity out of the results at a^0 and 0^b. */
static node *power_rule(anyrnn_graph *graph, node *y, node *g, bool first)
{
    node *a = y->operands[0];
    node *b = y->operands[1];
    node *one = NUMBER(1);
    if (!first)
        return TIMES(g, TIMES(y, UNARY(ANYRNN_LOG, SELECT(a, a, one))));
    return TIMES(g, TIMES(b, BINARY(ANYRNN_POWER, a, SELECT(b, MINUS(b, one), one))));
}

static node *choice_rule(anyrnn_graph *graph, node *first_chosen, node *g, bool first)
{
    return first ? SELECT(first_chosen, g, NUMBER(0)) : SELECT(first_chosen, NUMBER(0), g);
}

/* The gradient of the first or second operand, where y = f(a, b) has the gradient g. */
static node *binary_rule(anyrnn_graph *graph, node *y, node *g, bool first)
{
    node *a = y->operands[0];
    node *b = y->operands[1];
    switch (y->is.function) {
    case ANYRNN_ADD:
    case ANYRNN_SUBTRACT: /* see map_rule for the sign */
        return g;
    case ANYRNN_MULTIPLY: /* a square's first operand takes the gradient of both */
        return a == b ? TIMES(PLUS(g, g), a) : TIMES(g, first ? b : a);
    case ANYRNN_DIVIDE:
        return first ? OVER(g, b) : UNARY(ANYRNN_NEGATE, TIMES(OVER(g, b), y));
    case ANYRNN_POWER:
        return power_rule(graph, y, g, first);
    case ANYRNN_MINIMUM:
        return choice_rule(graph, BINARY(ANYRNN_LESS_EQUAL, a, b), g, first);
    case ANYRNN_MAXIMUM:
        return choice_rule(graph, BINARY(ANYRNN_LESS_EQUAL, b, a), g, first);
    default:
        break;
    }
    /* The activations' gradients: a times a slope that is a function of b. */
    if (first)
        return BINARY(y->is.function, g, b);
    node *curvature = TIMES(b, NUMBER(-2));
    if (y->is.function == FN_SIGMOID_GRADIENT)
        curvature = PLUS(curvature, NUMBER(1));
    return TIMES(TIMES(g, a), curvature);
}

static node *reshape_to(anyrnn_graph *graph, node *g, const node *x)
{
    return ar_same_shape(&g->shape, &x->shape) ? g : ar_reshape(graph, g, &x->shape);
}

static node *map_rule(anyrnn_graph *graph, node *y, node *g, int operand)
{
    const node *x = y->operands[operand];
    if (y->operand_count == 3)
        g = choice_rule(graph, y->operands[0], g, operand == 1);
    else
        g = y->operand_count == 1 ? unary_rule(graph, y, g) : binary_rule(graph, y, g, !operand);
    if (ar_width(x) != ar_width(g))
        g = ar_reduce(graph, FN_SUM, g, (int)g->shape.rank - 1);
    if (ar_is_single_row(x) && !ar_is_single_row(g))
        g = ar_total(graph, g);
    if (y->is.function == ANYRNN_SUBTRACT && operand == 1)
        g = UNARY(ANYRNN_NEGATE, g); /* after the sums, there is less to negate */
    return reshape_to(graph, g, x);
}

static node *broadcast_rule(anyrnn_graph *graph, const node *x, node *g)
{
    int added = (int)(g->shape.rank - x->shape.rank);
    for (int axis = 0; axis < g->shape.rank; axis++)
        if (g->shape.sizes[axis] != (axis < added ? 1 : x->shape.sizes[axis - added]))
            g = ar_reduce(graph, FN_SUM, g, axis);
    return reshape_to(graph, g, x);
}

/* Exact arithmetic has the slopes of the same function of real numbers. */
static node *exact_rule(anyrnn_graph *graph, const node *y, node *g, int operand)
{
    node *operands[3] = {0};
    for (int i = 0; i < y->operand_count;
         i++) /* as new nodes, so that a square is no special case */
        operands[i] = ar_expand(graph, y->operands[i], NULL, &y->shape);
    node *real = ar_map(graph, y->form->function, operands[0], operands[1], operands[2]);
    return broadcast_rule(graph, y->operands[operand], map_rule(graph, real, g, operand));
}

static node *reduce_rule(anyrnn_graph *graph, node *y, node *g)
{
    node *x = y->operands[0];
    if (y->is.function == FN_SUM)
        return ar_expand(graph, g, x->scan, &x->shape);
    node *winners = BINARY(ANYRNN_EQUAL, x, y);
    return TIMES(winners, OVER(g, ar_reduce(graph, FN_SUM, winners, y->is.axis)));
}

static node *slice_rule(anyrnn_graph *graph, const node *y, node *g)
{
    int axis = y->is.axis;
    shape before = y->shape;
    shape after = y->shape;
    before.sizes[axis] = y->is.start;
    after.sizes[axis] = y->operands[0]->shape.sizes[axis] - y->is.start - y->shape.sizes[axis];
    node *parts[3];
    int count = 0;
    if (before.sizes[axis] > 0)
        parts[count++] = filled_like(graph, 0, y->scan, &before);
    parts[count++] = g;
    if (after.sizes[axis] > 0)
        parts[count++] = filled_like(graph, 0, y->scan, &after);
    return ar_concat(graph, parts, count, axis);
}

static node *concat_rule(anyrnn_graph *graph, const node *y, node *g, int operand)
{
    int axis = y->is.axis;
    int64_t start = 0;
    for (int i = 0; i < operand; i++)
        start += y->operands[i]->shape.sizes[axis];
    return ar_slice(graph, g, axis, start, y->operands[operand]->shape.sizes[axis]);
}

static node *product_rule(anyrnn_graph *graph, const node *y, node *g, int operand)
{
    node *x = y->operands[1];
    if (operand == 1)
        return ar_product(graph, g, y->operands[0], !y->is.transposed);
    return y->is.transposed ? ar_outer(graph, g, x) : ar_outer(graph, x, g);
}

static node *read_rule(anyrnn_graph *graph, const node *y, node *g)
{
    if (y->is.layout != LAYOUT_HELD)
        return ar_write(graph, g, y->is.layout);
    node *steps = ar_write(graph, g, ANYRNN_TIME_MAJOR);
    return reshape_to(graph, ar_reduce(graph, FN_SUM, steps, 0), y->operands[0]);
}

/* What the gradient g of y contributes to the gradient of one of its operands. */
static node *rule(anyrnn_graph *graph, node *y, node *g, int operand)
{
    node *x = y->operands[operand];
    switch (y->op) {
    case OP_MAP:
        return map_rule(graph, y, g, operand);
    case OP_RESHAPE:
        return reshape_to(graph, g, x);
    case OP_TRANSPOSE:
        return ar_transpose(graph, g, y->is.axis, y->is.other_axis);
    case OP_BROADCAST:
        return broadcast_rule(graph, x, g);
    case OP_REDUCE:
        return reduce_rule(graph, y, g);
    case OP_SLICE:
        return slice_rule(graph, y, g);
    case OP_CONCAT:
        return concat_rule(graph, y, g, operand);
    case OP_GATHER:
        return ar_scatter(graph, g, y->operands[1], &x->shape);
    case OP_SCATTER:
        return ar_gather(graph, g, y->operands[1]);
    case OP_CONTRACT:
        return y->is.is_elementwise ? exact_rule(graph, y, g, operand)
                                    : ar_contraction_rule(graph, y, g, operand);
    case OP_PRODUCT:
        return product_rule(graph, y, g, operand);
    case OP_OUTER:
        return ar_product(graph, y->operands[!operand], g, operand == 0);
    case OP_TOTAL:
        return ar_expand(graph, g, x->scan, &x->shape);
    case OP_READ:
        return read_rule(graph, y, g);
    case OP_WRITE:
        return ar_read(graph, x->scan, g, y->is.layout);
    default: /* OP_FINAL */
        return g;
    }
}

static void contribute(differentiation *pass, const node *to, node *gradient)
{
    anyrnn_graph *graph = pass->graph;
    node **sum = &pass->adjoints[to->id];
    if (pass->active[to->id])
        *sum = *sum ? PLUS(*sum, gradient) : gradient;
}

static node *adjoint_or_zero(differentiation *pass, const node *of, anyrnn_scan *scan)
{
    node *adjoint = pass->adjoints[of->id];
    return adjoint ? adjoint : filled_like(pass->graph, 0, scan, &of->shape);
}

/* The walk meets a carry before its state, so the mirror opens here... */
static void open_mirror(differentiation *pass, const node *carry)
{
    const node *state = carry->operands[0];
    node *mirror = ar_state(pass->graph, state->scan, adjoint_or_zero(pass, carry, NULL),
                            !state->is.reverse, state->is.ignores_first_reset);
    pass->mirrors[state->id] = mirror;
    contribute(pass, carry->operands[1], mirror);
}

/* ...and closes here, when all the state's uses have been seen. */
static void close_mirror(differentiation *pass, const node *state)
{
    node *next = adjoint_or_zero(pass, state, state->scan);
    contribute(pass, state->operands[0], ar_carry(pass->graph, pass->mirrors[state->id], next));
}

static void propagate(differentiation *pass, node *y)
{
    node *g = pass->adjoints[y->id];
    if (y->op == OP_CARRY)
        open_mirror(pass, y);
    else if (y->op == OP_STATE)
        close_mirror(pass, y);
    else if (g)
        for (int i = 0; i < y->operand_count; i++)
            if (pass->active[y->operands[i]->id] && passes_gradient(y, i))
                contribute(pass, y->operands[i], rule(pass->graph, y, g, i));
}

/* Spreads `active` from the nodes that have it to the needed nodes that depend on them. */
static void spread_activity(const anyrnn_graph *graph, const bool *needed, bool *active)
{
    for (bool again = true; again;) {
        again = false;
        for (int id = 0; id < graph->nodes.count; id++) {
            const node *user = graph->nodes.items[id];
            for (int i = 0; needed[id] && i < user->operand_count; i++)
                active[id] |= active[user->operands[i]->id] && passes_gradient(user, i);
            if (user->op == OP_CARRY && active[id] && !active[user->operands[0]->id])
                again = active[user->operands[0]->id] = true;
        }
    }
}

static text_line member_name(const char *list, int index)
{
    text_line name = {0};
    ar_append_text(&name, "%s[%d]", list, index);
    return name;
}

void ar_differentiate(anyrnn_graph *graph, node *const *values, node *const *weights,
                      int value_count, node *const *wrt, node **gradients, int wrt_count)
{
    int count = graph->nodes.count;
    differentiation pass = {graph, AR_NEW(graph->scope, bool, count),
                            AR_NEW(graph->scope, node *, count),
                            AR_NEW(graph->scope, node *, count)};
    bool *needed = AR_NEW(graph->scope, bool, count);
    ar_mark_needed(graph->scope, values, value_count, needed);
    for (int i = 0; i < wrt_count; i++) {
        ar_require_outside(graph, member_name("wrt", i).text, wrt[i]);
        pass.active[wrt[i]->id] = true;
    }
    spread_activity(graph, needed, pass.active);

    for (int i = 0; i < value_count; i++) {
        ar_require_outside(graph, member_name("values", i).text, values[i]);
        node *weight = weights ? weights[i] : filled_like(graph, 1, NULL, &values[i]->shape);
        ar_require_outside(graph, member_name("weights", i).text, weight);
        ar_require_shape(graph, member_name("weights", i).text, weight, &values[i]->shape);
        contribute(&pass, values[i], weight);
    }
    for (int id = count - 1; id >= 0; id--)
        if (pass.active[id])
            propagate(&pass, graph->nodes.items[id]);
    for (int i = 0; i < wrt_count; i++)
        gradients[i] = adjoint_or_zero(&pass, wrt[i], NULL);
}
