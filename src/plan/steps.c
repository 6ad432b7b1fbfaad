/* steps.c: turns the timed members of a loop into values, steps and stages. */
#include "plan/planner.h"

#include <stdlib.h>

typedef struct builder {
    planner *pass;
    const loop_draft *draft;
    plan_loop *loop;
    moment now;
    int first_step_now; /* of the steps at this moment */
} builder;

static member *member_of(const builder *build, const node *of)
{
    return &ar_facts(build->pass, of)->in_loop;
}

static plan_array array_at(const builder *build, const node *array, int64_t row, int64_t column)
{
    if (array->op == OP_NUMBER)
        return (plan_array){.buffer = NONE, .number = array->is.number};
    int buffer = ar_use_buffer(build->pass, array, build->draft->part, build->draft->wave);
    return (plan_array){buffer, ar_width(array), row, column, 0};
}

static int add_value(builder *build, value_place place, const node *of)
{
    plan_value value = {place, ar_width(of), {.buffer = NONE}, .state = NONE};
    if (place == PLACE_TOKENS || of->op == OP_NUMBER)
        value.array = array_at(build, of, 0, 0);
    else if (place == PLACE_UNIFORM)
        value.array = array_at(build, of->operands[0], 0, of->is.start);
    value.ignores_first_reset = of->is.ignores_first_reset;
    AR_APPEND(build->pass->scope, build->loop->values, value);
    return build->loop->values.count - 1;
}

static void find_how_far_values_travel(const builder *build)
{
    const node_list *members = &build->draft->members;
    for (int m = 0; m < members->count; m++) {
        moment used = member_of(build, members->items[m])->at;
        node_list operands = ar_data_operands(build->pass, members->items[m]);
        for (int i = 0; i < operands.count; i++) {
            member *operand = member_of(build, operands.items[i]);
            operand->leaves_stage |= operand->at.stage != used.stage;
            operand->leaves_step |= operand->at.phase != used.phase;
        }
    }
}

static bool is_saved_here(const builder *build, const node *of)
{
    const node_facts *facts = ar_facts(build->pass, of);
    return facts->saved && facts->owner == build->draft;
}

static value_place place_of(const builder *build, const node *of)
{
    const member *self = member_of(build, of);
    if (self->role == ROLE_UNIFORM)
        return PLACE_UNIFORM;
    if (self->role == ROLE_IMPORTED || is_saved_here(build, of))
        return PLACE_TOKENS;
    if (self->leaves_stage)
        return PLACE_CHUNK;
    if (of->op == OP_MAP && !self->product && !self->leaves_step)
        return PLACE_REGISTER;
    return self->at.stage % 2 ? PLACE_STEP : PLACE_CHUNK;
}

static bool stays_in_recurrence(const builder *build, const node *of)
{
    value_place place = place_of(build, of);
    return place == PLACE_REGISTER || place == PLACE_STEP;
}

/* The carry's value is the state's next one. Whatever computes that writes it in place if it can.
 */
static void add_state(builder *build, const node *carry)
{
    const node *state = carry->operands[0];
    const node *next = carry->operands[1];
    int current = add_value(build, PLACE_STATE, state);
    int following = add_value(build, PLACE_NEXT, state);
    build->loop->values.items[following].state = current;
    member_of(build, carry)->value = following;
    if (stays_in_recurrence(build, state))
        member_of(build, state)->value = current;
    if (next->op != OP_STATE && member_of(build, next)->value == NONE &&
        stays_in_recurrence(build, next))
        member_of(build, next)->value = following;
}

static int value_of(builder *build, const node *of)
{
    member *self = member_of(build, of);
    if (self->value == NONE)
        self->value = add_value(build, place_of(build, of), of);
    return self->value;
}

static int state_value(builder *build, const node *carry)
{
    int following = value_of(build, carry);
    return build->loop->values.items[following].state;
}

static plan_step *add_step(builder *build, step_kind kind)
{
    AR_APPEND(build->pass->scope, build->loop->steps, ((plan_step){kind, .array.buffer = NONE}));
    return &build->loop->steps.items[build->loop->steps.count - 1];
}

static int note(builder *build, int_list *list, int value)
{
    AR_APPEND(build->pass->scope, *list, value);
    return value;
}

static void add_instruction(builder *build, plan_instruction instruction)
{
    plan_loop *loop = build->loop;
    bool is_open = loop->steps.count > build->first_step_now;
    plan_step *kernel =
        is_open ? &loop->steps.items[loop->steps.count - 1] : add_step(build, STEP_FUSED);
    for (int i = 0; i < instruction.operand_count; i++)
        note(build, &kernel->reads, instruction.operands[i]);
    note(build, &kernel->writes, instruction.result);
    AR_APPEND(build->pass->scope, kernel->instructions, instruction);
}

static void add_copy(builder *build, int to, int from)
{
    if (to != from)
        add_instruction(build, (plan_instruction){FN_COPY, to, 1, {from}, 0});
}

static void add_map(builder *build, const node *map)
{
    plan_instruction instruction = {map->is.function, value_of(build, map), map->operand_count,
                                    .start = map->is.start};
    for (int i = 0; i < map->operand_count; i++)
        instruction.operands[i] = value_of(build, map->operands[i]);
    add_instruction(build, instruction);
}

static bool can_join(builder *build, const plan_step *step, const node *product,
                     const plan_array *matrix)
{
    const plan *made = build->pass->plan;
    if (ar_is_constant(made, matrix) != ar_is_constant(made, &step->results.items[0].matrix) ||
        step->results.count == MOST_RESULTS || step->terms.count != product->operand_count - 1 ||
        build->loop->values.items[step->writes.items[0]].width != ar_width(product))
        return false;
    for (int i = 0; i < step->terms.count; i++)
        if (step->terms.items[i].value != value_of(build, product->operands[1 + i]) ||
            step->terms.items[i].depth != product->depths[i])
            return false;
    return true;
}

/* Products of the same terms at the same moment share a step. */
static plan_step *product_step(builder *build, const node *product, const plan_array *matrix)
{
    for (int s = build->first_step_now; s < build->loop->steps.count; s++)
        if (can_join(build, &build->loop->steps.items[s], product, matrix))
            return &build->loop->steps.items[s];
    plan_step *step = add_step(build, STEP_PRODUCT);
    for (int i = 1; i < product->operand_count; i++) {
        int value = note(build, &step->reads, value_of(build, product->operands[i]));
        AR_APPEND(build->pass->scope, step->terms, ((plan_term){value, product->depths[i - 1]}));
    }
    return step;
}

/* `of` is the product itself, or the sum that absorbed it. */
static void add_product(builder *build, const node *of, const node *product)
{
    plan_result result = {.addend = NONE, .transposed = product->is.transposed};
    result.matrix = array_at(build, product->operands[0], 0, product->is.start);
    plan_step *step = product_step(build, product, &result.matrix);
    result.value = note(build, &step->writes, value_of(build, of));
    if (of != product)
        result.addend =
            note(build, &step->reads, value_of(build, of->operands[of->operands[0] == product]));
    AR_APPEND(build->pass->scope, step->results, result);
}

static void add_load(builder *build, step_kind kind, const node *of, int value)
{
    plan_step *step = add_step(build, kind);
    step->is = of->is;
    step->array = array_at(build, of->operands[0], 0, of->is.start);
    note(build, &step->writes, value);
    if (kind == STEP_SHIFT)
        note(build, &step->reads, value_of(build, of->carry->operands[1]));
}

static void add_sink(builder *build, const node *sink)
{
    plan_step *step = add_step(build, (step_kind)(STEP_WRITE + (sink->op - OP_WRITE)));
    step->is = sink->is;
    step->array =
        array_at(build, ar_facts(build->pass, sink)->whole, sink->is.first_row, sink->is.start);
    for (int i = 0; i < sink->operand_count; i++)
        note(build, &step->reads,
             (sink->op == OP_FINAL ? state_value : value_of)(build, sink->operands[i]));
}

static void add_member(builder *build, const node *of)
{
    const member *self = member_of(build, of);
    if (self->role == ROLE_SHIFTED)
        add_load(build, STEP_SHIFT, of, value_of(build, of));
    else if (of->op == OP_READ || of->op == OP_RANDOM)
        add_load(build, of->op == OP_READ ? STEP_READ : STEP_RANDOM, of, value_of(build, of));
    else if (of->op == OP_STATE)
        add_copy(build, value_of(build, of), state_value(build, of->carry));
    else if (of->op == OP_CARRY)
        add_copy(build, value_of(build, of), value_of(build, of->operands[1]));
    else if (of->op == OP_PRODUCT || self->product)
        add_product(build, of, self->product ? self->product : of);
    else if (of->op == OP_MAP)
        add_map(build, of);
    else
        add_sink(build, of);
}

typedef struct appointment {
    moment at;
    int rank;
} appointment;

static int by_moment(const void *left, const void *right)
{
    const appointment *a = left;
    const appointment *b = right;
    if (a->at.stage != b->at.stage)
        return a->at.stage - b->at.stage;
    if (a->at.phase != b->at.phase)
        return a->at.phase < b->at.phase ? -1 : 1;
    return a->rank - b->rank;
}

static void add_stages(builder *build)
{
    plan_loop *loop = build->loop;
    const node_list *members = &build->draft->members;
    appointment *agenda = AR_NEW(build->pass->scope, appointment, members->count);
    int count = 0;
    for (int m = 0; m < members->count; m++) {
        const node_facts *facts = ar_facts(build->pass, members->items[m]);
        if (facts->in_loop.at.stage >= 0 && !facts->in_loop.absorbed &&
            members->items[m]->op != OP_FINAL)
            agenda[count++] = (appointment){facts->in_loop.at, facts->rank};
    }
    qsort(agenda, (size_t)count, sizeof *agenda, by_moment);

    for (int i = 0; i < count; i++) {
        moment at = agenda[i].at;
        if (at.stage != build->now.stage)
            AR_APPEND(build->pass->scope, loop->stages,
                      ((plan_stage){at.stage % 2, loop->steps.count, 0}));
        if (at.stage != build->now.stage || at.phase != build->now.phase)
            build->first_step_now = loop->steps.count;
        build->now = at;
        add_member(build, build->pass->cycles.order[agenda[i].rank]);
        loop->stages.items[loop->stages.count - 1].end_step = loop->steps.count;
    }
}

void ar_build_loop(planner *pass, const loop_draft *draft)
{
    builder build = {pass, draft, draft->loop, .now = {NONE, NONE}};
    const node_list *members = &draft->members;
    find_how_far_values_travel(&build);
    for (int m = 0; m < members->count; m++) {
        const node *carry = members->items[m];
        if (carry->op != OP_CARRY)
            continue;
        add_state(&build, carry);
        add_load(&build, STEP_INITIAL, carry->operands[0], state_value(&build, carry));
    }
    add_stages(&build);
    for (int m = 0; m < members->count; m++)
        if (members->items[m]->op == OP_FINAL)
            add_sink(&build, members->items[m]);
}
