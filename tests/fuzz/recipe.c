/* recipe.c: draws a random cell. */
#include "recipe.h"

#include <stdio.h>

/* Past these, growth stops, which leaves room for the terms that end a pass. */
enum { ENOUGH_TERMS = 90, ENOUGH_LEAVES = 14 };

typedef struct drawing {
    cell_recipe *recipe;
    term *terms;
    test_draws *draws;
    size_t width;
    bool is_smooth;
    int leaves;
} drawing;

static int add(drawing *job, term made)
{
    for (int i = 0; i < made.operand_count; i++)
        job->terms[made.operands[i]].is_used = true;
    job->leaves += made.kind <= TERM_MATRIX;
    job->terms[job->recipe->term_count] = made;
    return job->recipe->term_count++;
}

static size_t width_of(const drawing *job, int a)
{
    return job->terms[a].width;
}

static int number(drawing *job, double value)
{
    return add(job, (term){TERM_NUMBER, 1, .number = value});
}

static int unary(drawing *job, anyrnn_elementwise function, int a)
{
    return add(job, (term){TERM_MAP, width_of(job, a), 1, {a}, function});
}

static int binary(drawing *job, anyrnn_elementwise function, int a, int b)
{
    size_t width = width_of(job, width_of(job, a) == 1 ? b : a);
    return add(job, (term){TERM_MAP, width, 2, {a, b}, function});
}

static int reduce(drawing *job, anyrnn_reduction reduction, int a)
{
    return add(job, (term){TERM_REDUCE, 1, 1, {a}, reduction});
}

static int slice(drawing *job, int a, size_t width)
{
    size_t spare = width_of(job, a) - width;
    size_t start = draw_below(job->draws, spare + 1);
    if (draw_chance(job->draws, 0.6)) /* as gates are cut */
        start = draw_below(job->draws, spare / width + 1) * width;
    return add(job, (term){TERM_SLICE, width, 1, {a}, .start = start});
}

static int concat(drawing *job, int a, int b)
{
    return add(job, (term){TERM_CONCAT, width_of(job, a) + width_of(job, b), 2, {a, b}});
}

/* Often shares a matrix that fits, either way round. */
static int product(drawing *job, int a, size_t width)
{
    bool is_linear = draw_chance(job->draws, 0.6);
    term wanted = {TERM_MATRIX, is_linear ? width : width_of(job, a),
                   .depth = is_linear ? width_of(job, a) : width};
    int matrix = -1;
    for (int i = 0; i < job->recipe->term_count; i++)
        if (job->terms[i].width == wanted.width && job->terms[i].depth == wanted.depth &&
            draw_chance(job->draws, 0.3))
            matrix = i;
    if (matrix < 0)
        matrix = add(job, wanted);
    return add(job, (term){is_linear ? TERM_LINEAR : TERM_MATMUL, width, 2, {a, matrix}});
}

/* A term of that width, or of any if it is 0; -1 if there is none. Unused and late terms are
 * favoured, so that little is dead and chains grow long. */
static int pick(drawing *job, size_t width)
{
    int picked = -1;
    double total = 0;
    for (int i = 0; i < job->recipe->term_count; i++) {
        const term *each = &job->terms[i];
        if (each->kind == TERM_MATRIX || each->kind == TERM_NUMBER ||
            (width && each->width != width))
            continue;
        double weight = (each->is_used ? 1 : 12) * (1 + i / 8.0);
        total += weight;
        if (draw_chance(job->draws, weight / total))
            picked = i;
    }
    return picked;
}

static size_t draw_width(drawing *job)
{
    size_t W = job->width;
    const size_t widths[] = {W, W, W, W, W, 2 * W, 2 * W, 3 * W, W + 1, (W + 1) / 2, 1};
    return DRAW_FROM(job->draws, widths);
}

static int resize(drawing *job, int a, size_t width)
{
    size_t has = width_of(job, a);
    if (has == width)
        return a;
    if (has > width && draw_chance(job->draws, 0.6))
        return slice(job, a, width);
    int rest = has < width ? pick(job, width - has) : -1;
    return rest >= 0 && draw_chance(job->draws, 0.6) ? concat(job, a, rest)
                                                     : product(job, a, width);
}

static int partner(drawing *job, size_t width)
{
    static const double numbers[] = {0, 1, 1, -1, 0.5, 2, -0.75};
    size_t choice = draw_below(job->draws, 20);
    if (choice < 2)
        return number(job, DRAW_FROM(job->draws, numbers));
    if (choice < 5)
        return add(job, (term){choice < 4 ? TERM_VECTOR : TERM_HELD, width});
    int found = pick(job, choice < 7 ? 1 : width);
    return found >= 0 && choice < 16 ? found : resize(job, pick(job, 0), width);
}

static int positive(drawing *job, int a)
{
    int half = number(job, 0.5);
    return binary(job, ANYRNN_ADD, unary(job, ANYRNN_SIGMOID, a), half);
}

static int add_unary(drawing *job, int a)
{
    static const anyrnn_elementwise functions[] = {
        ANYRNN_TANH, ANYRNN_TANH,   ANYRNN_SIGMOID, ANYRNN_SIGMOID, ANYRNN_NEGATE, ANYRNN_SQRT,
        ANYRNN_EXP,  ANYRNN_EXPM1,  ANYRNN_LOG,     ANYRNN_LOG1P,   ANYRNN_SIN,    ANYRNN_COS,
        ANYRNN_ERF,  ANYRNN_DETACH, ANYRNN_ATAN,    ANYRNN_RELU,    ANYRNN_ABS,    ANYRNN_FLOOR};
    anyrnn_elementwise function =
        functions[draw_below(job->draws, COUNT_OF(functions) - (job->is_smooth ? 3 : 0))];
    bool needs_sign = function == ANYRNN_SQRT || function == ANYRNN_LOG || function == ANYRNN_LOG1P;
    return unary(job, function, needs_sign ? positive(job, a) : a);
}

static int add_binary(drawing *job, int a)
{
    static const anyrnn_elementwise functions[] = {
        ANYRNN_ADD,      ANYRNN_ADD,      ANYRNN_ADD,       ANYRNN_ADD,      ANYRNN_SUBTRACT,
        ANYRNN_SUBTRACT, ANYRNN_MULTIPLY, ANYRNN_MULTIPLY,  ANYRNN_MULTIPLY, ANYRNN_MULTIPLY,
        ANYRNN_DIVIDE,   ANYRNN_POWER,    ANYRNN_MINIMUM,   ANYRNN_MAXIMUM,  ANYRNN_MAXIMUM,
        ANYRNN_LESS,     ANYRNN_EQUAL,    ANYRNN_LESS_EQUAL};
    anyrnn_elementwise function =
        functions[draw_below(job->draws, COUNT_OF(functions) - (job->is_smooth ? 6 : 0))];
    int pair[] = {a, partner(job, width_of(job, a))};
    bool swap = draw_chance(job->draws, 0.5);
    int left = function == ANYRNN_POWER ? positive(job, pair[swap]) : pair[swap];
    int right = function == ANYRNN_DIVIDE ? positive(job, pair[!swap]) : pair[!swap];
    return binary(job, function, left, right);
}

static int add_select(drawing *job, int a)
{
    size_t width = width_of(job, a);
    int tested = partner(job, width);
    int condition = binary(job, ANYRNN_LESS, tested, number(job, 0.25));
    int pair[] = {a, partner(job, width)};
    bool swap = draw_chance(job->draws, 0.5);
    return add(job, (term){TERM_SELECT, width, 3, {condition, pair[swap], pair[!swap]}});
}

/* A row's mean or maximum, which is mostly put back into the row, as by a normalization. */
static int add_reduction(drawing *job, int a)
{
    bool is_sum = job->is_smooth || draw_chance(job->draws, 0.7);
    int reduced = reduce(job, is_sum ? ANYRNN_SUM : ANYRNN_MAX, a);
    if (is_sum)
        reduced = binary(job, ANYRNN_DIVIDE, reduced, number(job, (double)width_of(job, a)));
    return draw_chance(job->draws, 0.7) ? binary(job, ANYRNN_SUBTRACT, a, reduced) : reduced;
}

static int grow(drawing *job, int a)
{
    size_t choice = draw_below(job->draws, 20);
    if (choice < 4)
        return add_unary(job, a);
    if (choice < 8)
        return product(job, a, draw_width(job));
    if (choice < 10)
        return resize(job, a, draw_width(job));
    if (choice == 10 && width_of(job, a) <= 2 * job->width)
        return concat(job, a, resize(job, pick(job, 0), job->width));
    if (choice == 11)
        return add_reduction(job, a);
    if (choice == 12 && !job->is_smooth)
        return add_select(job, a);
    if (choice == 13) /* a term that is there already, for the passes to merge */
        return job->terms[a].kind > TERM_MATRIX ? add(job, job->terms[a]) : a;
    return add_binary(job, a);
}

static void add_pass(drawing *job)
{
    static const int state_counts[] = {0, 1, 1, 1, 1, 2, 2, 2, 3};
    cell_recipe *recipe = job->recipe;
    recipe_pass *pass = &recipe->passes[recipe->pass_count++];
    pass->first = recipe->term_count;
    pass->reverse = draw_chance(job->draws, 0.4);
    int states = DRAW_FROM(job->draws, state_counts);
    for (int i = 0; i < states; i++)
        add(job, (term){TERM_STATE, draw_width(job)});
    if (pass->first == 0 || draw_chance(job->draws, 0.2))
        add(job, (term){TERM_READ, draw_width(job)});
    for (size_t left = 1 + draw_below(job->draws, 14);
         left > 0 && recipe->term_count < ENOUGH_TERMS && job->leaves < ENOUGH_LEAVES; left--)
        grow(job, pick(job, 0));
    for (int state = pass->first; state < pass->first + states; state++) {
        int next = resize(job, pick(job, 0), width_of(job, state));
        if (draw_chance(job->draws, 0.5))
            next = unary(job, ANYRNN_TANH, next);
        job->terms[state].next = next;
        job->terms[next].is_used = true;
    }
    pass->end = recipe->term_count;
}

void draw_recipe(cell_recipe *recipe, size_t width, bool is_smooth, test_draws *draws)
{
    *recipe = (cell_recipe){0};
    drawing job = {recipe, recipe->terms, draws, width, is_smooth};
    do
        add_pass(&job);
    while (recipe->pass_count < MOST_PASSES && draw_chance(draws, 0.35));
    do {
        int written = recipe->written[recipe->written_count++] = pick(&job, 0);
        recipe->terms[written].is_used = true;
    } while (recipe->written_count < MOST_WRITTEN && draw_chance(draws, 0.5));
}

static void print_term(int index, const term *each)
{
    static const char *const kinds[] = {"read",   "held",  "state",  "vector", "matrix",
                                        "number", "map",   "select", "linear", "matmul",
                                        "reduce", "slice", "concat"};
    printf("  v%d [%zu] = %s", index, each->width, kinds[each->kind]);
    if (each->kind == TERM_MAP || each->kind == TERM_REDUCE)
        printf(" %d", each->function);
    for (int i = 0; i < each->operand_count; i++)
        printf(" v%d", each->operands[i]);
    if (each->kind == TERM_STATE)
        printf(", next v%d", each->next);
    else if (each->kind == TERM_NUMBER)
        printf(" %g", each->number);
    else if (each->kind == TERM_SLICE)
        printf(" from %zu", each->start);
    putchar('\n');
}

void print_recipe(const cell_recipe *recipe)
{
    for (const recipe_pass *pass = recipe->passes; pass < recipe->passes + recipe->pass_count;
         pass++) {
        puts(pass->reverse ? "in reverse:" : "forward:");
        for (int i = pass->first; i < pass->end; i++)
            print_term(i, &recipe->terms[i]);
    }
    for (int i = 0; i < recipe->written_count; i++)
        printf("writes v%d\n", recipe->written[i]);
}
