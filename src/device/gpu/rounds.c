/* rounds.c: rewrites a recurrence so that fewer of its sums wait for one another.
 *
 * Each round of sums along a row costs a team an exchange. Two kinds of sum need not wait for the
 * single column s that they depend on, and between them they halve a layer norm's rounds:
 *
 *   sum(a + s b)    = sum(a) + s sum(b)
 *   sum((x - s)^2)  = spread(x) + width (mean(x) - s)^2
 *
 * The spread is the sum of squares about the mean. Each warp finds that about its own mean, and
 * those merge without cancelling; see exchange.cuh. */
#include "device/gpu/loop.h"

enum { MOST_ADDENDS = 16 };

/* `factor` times `other`, or `factor` alone if that is NONE. */
typedef struct addend {
    int factor, other;
} addend;

typedef struct addend_list {
    int count;
    addend items[MOST_ADDENDS];
} addend_list;

/* What is known of a value that the step computes. Zeros for any other. */
typedef struct derivation {
    plan_instruction instruction;
    int round; /* the sums that it waits for, one after another */
    bool follows_maximum;
} derivation;

typedef struct rewriter {
    ar_scope *scope;
    plan_loop *loop;
    plan_step *step;
    AR_LIST(derivation) known;
    output_set wanted; /* by the sum at hand */
} rewriter;

static int64_t width_of(const rewriter *pass, int value)
{
    return pass->loop->values.items[value].width;
}

static int round_of(const rewriter *pass, int value)
{
    return pass->known.items[value].round;
}

static bool is_made_by(const rewriter *pass, int value, int function)
{
    const plan_instruction *instruction = &pass->known.items[value].instruction;
    return instruction->operand_count > 0 && instruction->function == function;
}

static const int *operands_of(const rewriter *pass, int value)
{
    return pass->known.items[value].instruction.operands;
}

static int add_value(rewriter *pass, plan_value value)
{
    value.wanted = pass->wanted;
    AR_APPEND(pass->scope, pass->loop->values, value);
    AR_APPEND(pass->scope, pass->known, (derivation){0});
    return pass->loop->values.count - 1;
}

static int number(rewriter *pass, double value)
{
    return add_value(pass, (plan_value){PLACE_UNIFORM, 1, {NONE, .number = value}});
}

static void append(rewriter *pass, plan_instruction instruction)
{
    derivation made = {instruction, 0, instruction.function == FN_MAX};
    for (int i = 0; i < instruction.operand_count; i++) {
        const derivation *operand = &pass->known.items[instruction.operands[i]];
        made.round = (int)ar_max(made.round, operand->round);
        made.follows_maximum |= operand->follows_maximum;
    }
    made.round += ar_is_reduction(instruction.function);
    pass->known.items[instruction.result] = made;
    AR_APPEND(pass->scope, pass->step->instructions, instruction);
}

/* Operands that the function lacks are NONE. */
static int apply(rewriter *pass, int function, int a, int b, int c)
{
    plan_instruction made = {function, NONE, 1 + (b != NONE) + (c != NONE), {a, b, c}};
    int64_t width = 1;
    for (int i = 0; i < made.operand_count && !ar_is_reduction(function); i++)
        width = ar_max(width, width_of(pass, made.operands[i]));
    made.result = add_value(pass, (plan_value){PLACE_REGISTER, width});
    AR_APPEND(pass->scope, pass->step->writes, made.result);
    append(pass, made);
    return made.result;
}

/* `sum` is NONE for nothing yet. */
static int add_to(rewriter *pass, int sum, addend more)
{
    if (more.other == NONE)
        return sum == NONE ? more.factor : apply(pass, ANYRNN_ADD, sum, more.factor, NONE);
    return apply(pass, sum == NONE ? ANYRNN_MULTIPLY : FN_MULTIPLY_ADD, more.factor, more.other,
                 sum);
}

static bool push(addend_list *list, addend item)
{
    if (list->count == MOST_ADDENDS)
        return false;
    list->items[list->count++] = item;
    return true;
}

/* Takes apart the additions that wait as long as the row. False if there are too many. */
static bool list_addends(const rewriter *pass, int row, addend_list *list)
{
    list->count = 0;
    push(list, (addend){row, NONE});
    for (int i = 0; i < list->count;) {
        int whole = list->items[i].factor;
        const int *parts = operands_of(pass, whole);
        bool is_open = list->items[i].other == NONE && round_of(pass, whole) == round_of(pass, row);
        bool fits = true;
        if (is_open && is_made_by(pass, whole, ANYRNN_ADD)) {
            list->items[i].factor = parts[0];
            fits = push(list, (addend){parts[1], NONE});
        } else if (is_open && is_made_by(pass, whole, FN_MULTIPLY_ADD)) {
            list->items[i].factor = parts[2];
            fits = push(list, (addend){parts[0], parts[1]});
        } else if (is_open && is_made_by(pass, whole, ANYRNN_MULTIPLY)) {
            list->items[i] = (addend){parts[0], parts[1]};
        } else {
            i++;
        }
        if (!fits)
            return false;
    }
    return true;
}

/* Whether the value is as wide as the row that is summed, and ready a round before it. */
static bool is_early_row(const rewriter *pass, int value, int row)
{
    return width_of(pass, value) == width_of(pass, row) &&
           round_of(pass, value) < round_of(pass, row);
}

/* sum(a + s b), or NONE if the row is no such thing. */
static int sum_linear(rewriter *pass, int row, addend_list addends)
{
    int scale = NONE;
    for (addend *each = addends.items; each < addends.items + addends.count; each++) {
        if (each->other != NONE && width_of(pass, each->factor) == 1)
            *each = (addend){each->other, each->factor};
        bool is_scaled = each->other != NONE && !is_early_row(pass, each->other, row);
        if (!is_early_row(pass, each->factor, row) ||
            (is_scaled &&
             (width_of(pass, each->other) > 1 || (scale != NONE && scale != each->other))))
            return NONE;
        scale = is_scaled ? each->other : scale;
    }
    if (pass->known.items[scale].follows_maximum)
        return NONE; /* it may be all that keeps the sum from overflowing */
    int plain = NONE;
    int scaled = NONE;
    for (const addend *each = addends.items; each < addends.items + addends.count; each++) {
        if (each->other == scale)
            scaled = add_to(pass, scaled, (addend){each->factor, NONE});
        else
            plain = add_to(pass, plain, *each);
    }
    int rest = plain == NONE ? NONE : apply(pass, FN_SUM, plain, NONE, NONE);
    return add_to(pass, rest, (addend){apply(pass, FN_SUM, scaled, NONE, NONE), scale});
}

/* Whether `whole` is the sum of just these values. */
static bool adds_up(const rewriter *pass, int whole, addend_list pieces)
{
    addend_list open = {1, {{whole}}};
    for (int turns = 0; open.count > 0 && turns < 2 * MOST_ADDENDS; turns++) {
        int value = open.items[--open.count].factor;
        int found = 0;
        while (found < pieces.count && pieces.items[found].factor != value)
            found++;
        if (found < pieces.count)
            pieces.items[found] = pieces.items[--pieces.count];
        else if (!is_made_by(pass, value, ANYRNN_ADD) ||
                 !push(&open, (addend){operands_of(pass, value)[0]}) ||
                 !push(&open, (addend){operands_of(pass, value)[1]}))
            return false;
    }
    return open.count == 0 && pieces.count == 0;
}

/* If each addend is (x - s)^2 for one s, leaves each x in their place and returns s. Else NONE. */
static int find_centre(const rewriter *pass, int row, addend_list *addends)
{
    int centre = NONE;
    for (addend *each = addends->items; each < addends->items + addends->count; each++) {
        if (each->factor != each->other || !is_made_by(pass, each->factor, ANYRNN_SUBTRACT))
            return NONE;
        const int *parts = operands_of(pass, each->factor);
        if (!is_early_row(pass, parts[0], row) || width_of(pass, parts[1]) > 1 ||
            (centre != NONE && centre != parts[1]))
            return NONE;
        *each = (addend){parts[0], NONE};
        centre = parts[1];
    }
    return centre;
}

/* The sum along a row that the value is a multiple of, or NONE. */
static int sum_within(const rewriter *pass, int value)
{
    bool scales =
        is_made_by(pass, value, ANYRNN_MULTIPLY) || is_made_by(pass, value, ANYRNN_DIVIDE);
    for (int i = 0; scales && i < 2; i++)
        if (is_made_by(pass, operands_of(pass, value)[i], FN_SUM))
            return operands_of(pass, value)[i];
    return NONE;
}

static int times(rewriter *pass, int value, double factor)
{
    return factor == 1 ? value : apply(pass, ANYRNN_MULTIPLY, value, number(pass, factor), NONE);
}

static addend squared_distance(rewriter *pass, int from, int to)
{
    int difference = apply(pass, ANYRNN_SUBTRACT, from, to, NONE);
    return (addend){difference, difference};
}

/* sum((x - s)^2), where s comes from sum(x), or NONE if the row is no such thing. The plan may have
 * cut x into pieces, such as gates: then they spread about their middle, and that about its mean.
 */
static int sum_squares(rewriter *pass, int row, addend_list pieces)
{
    int centre = find_centre(pass, row, &pieces);
    int total = centre == NONE ? NONE : sum_within(pass, centre);
    if (total == NONE || !adds_up(pass, operands_of(pass, total)[0], pieces))
        return NONE;
    double count = pieces.count;
    double width = (double)width_of(pass, row);
    int whole = operands_of(pass, total)[0];
    int middle = times(pass, whole, 1 / count);
    int within = count == 1 ? number(pass, 0) : NONE;
    for (int i = 0; count > 1 && i < pieces.count; i++)
        within = add_to(pass, within, squared_distance(pass, pieces.items[i].factor, middle));
    int spread = apply(pass, FN_SPREAD, whole, times(pass, within, count), NONE);
    int mean = times(pass, total, 1 / (count * width));
    int offset = add_to(pass, NONE, squared_distance(pass, mean, centre));
    return add_to(pass, times(pass, spread, 1 / count),
                  (addend){offset, number(pass, count * width)});
}

/* The same sum a round earlier, or NONE. */
static int sum_earlier(rewriter *pass, int row)
{
    addend_list addends;
    if (round_of(pass, row) == 0 || width_of(pass, row) == 1 || !list_addends(pass, row, &addends))
        return NONE;
    int sum = sum_squares(pass, row, addends);
    return sum != NONE ? sum : sum_linear(pass, row, addends);
}

static void rewrite_step(rewriter *pass, plan_step *step)
{
    const plan_step original = *step;
    pass->step = step;
    step->writes = (int_list){0};
    step->instructions.items = NULL;
    step->instructions.count = step->instructions.capacity = 0;
    for (int i = 0; i < original.writes.count; i++)
        AR_APPEND(pass->scope, step->writes, original.writes.items[i]);
    for (int i = 0; i < original.instructions.count; i++) {
        plan_instruction each = original.instructions.items[i];
        pass->wanted = pass->loop->values.items[each.result].wanted;
        int sum = each.function == FN_SUM ? sum_earlier(pass, each.operands[0]) : NONE;
        append(pass, sum == NONE ? each : (plan_instruction){FN_COPY, each.result, 1, {sum}});
    }
    for (int i = 0; i < step->writes.count; i++)
        pass->known.items[step->writes.items[i]] = (derivation){0};
}

const plan_loop *ar_with_fewer_rounds(ar_scope *scope, const plan_loop *loop)
{
    int values = loop->values.count;
    int steps = loop->steps.count;
    for (int v = 0; v < values; v++)
        if (loop->values.items[v].width > LONGEST_REGISTER_ROW)
            return loop;
    rewriter pass = {scope, AR_NEW(scope, plan_loop, 1),
                     .known = {AR_NEW(scope, derivation, values), values, values}};
    *pass.loop = (plan_loop){loop->scan, loop->reverse, .stages = loop->stages,
                             .values = {AR_COPY(scope, loop->values.items, values), values, values},
                             .steps = {AR_COPY(scope, loop->steps.items, steps), steps, steps}};
    for (int i = 0; i < loop->stages.count; i++) {
        plan_stage stage = loop->stages.items[i];
        for (int s = stage.first_step; stage.recurrent && s < stage.end_step; s++)
            if (loop->steps.items[s].kind == STEP_FUSED)
                rewrite_step(&pass, &pass.loop->steps.items[s]);
    }
    return pass.loop;
}
