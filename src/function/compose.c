/* compose.c: one function from calls of others, wired by name. */
#include "function/function.h"

#include <string.h>

/* Every input and result in a composition is a numbered *value*. */
typedef struct wired_call {
    int_list arguments;
    int first_result; /* the others follow it */
} wired_call;

typedef struct wiring {
    int value_count;
    wired_call *calls; /* one for each callee */
    int_list inputs, outputs, updates;
} wiring;

static void forbid_tuples(tile_tensor *values, const int_list *listed)
{
    for (int i = 0; i < listed->count; i++)
        values[listed->items[i]].may_be_tuple = false;
}

/* Between parts that are text, as PlaidML's programs pass on the result of prng_step. */
static void allow_tuples(const anyrnn_function *function, tile_tensor *values)
{
    const wiring *wired = function->details;
    for (int c = 0; c < function->callees.count; c++) {
        const anyrnn_function *callee = function->callees.items[c];
        for (int i = 0; callee->tile && i < callee->outputs.count; i++)
            values[wired->calls[c].first_result + i].may_be_tuple = true;
        if (!callee->tile)
            forbid_tuples(values, &wired->calls[c].arguments);
    }
    forbid_tuples(values, &wired->outputs);
    forbid_tuples(values, &wired->updates);
}

static void apply_composition(anyrnn_graph *graph, const anyrnn_function *function,
                              const tile_tensor *inputs, tile_tensor *results)
{
    const wiring *wired = function->details;
    tile_tensor *values = AR_NEW(graph->scope, tile_tensor, wired->value_count);
    for (int i = 0; i < wired->inputs.count; i++)
        values[wired->inputs.items[i]] = inputs[i];
    allow_tuples(function, values);
    for (int c = 0; c < function->callees.count; c++) {
        const wired_call *call = &wired->calls[c];
        const anyrnn_function *callee = function->callees.items[c];
        tile_tensor *arguments = AR_NEW(graph->scope, tile_tensor, call->arguments.count);
        for (int i = 0; i < call->arguments.count; i++)
            arguments[i] = values[call->arguments.items[i]];
        ar_call_within(ar_format(graph->scope, "parts[%d]", c), graph, callee, arguments,
                       values + call->first_result);
    }
    for (int i = 0; i < wired->outputs.count; i++)
        *results++ = values[wired->outputs.items[i]];
    for (int i = 0; i < wired->updates.count; i++)
        *results++ = values[wired->updates.items[i]];
}

typedef struct composer {
    anyrnn_function *made;
    wiring *wired;
    int part;
    name_list computed; /* the outputs of the parts so far... */
    int_list values;    /* ...and their values */
    name_list latest;   /* those of the last part */
    name_list updated;
} composer;

/* A list of OWN=OUTER. */
typedef struct pairs {
    name_list own;
    const char **outer;
} pairs;

/* Each OWN is an output of the function, or with `inputs_too` an input. */
static pairs read_pairs(const composer *build, const char *what, const char *list,
                        const anyrnn_function *callee, bool inputs_too)
{
    anyrnn_function *made = build->made;
    name_list members = ar_split_list(&made->scope, list);
    pairs read = {.outer = AR_NEW(&made->scope, const char *, members.count)};
    for (int i = 0; i < members.count; i++) {
        char *own = (char *)members.items[i];
        char *sign = strchr(own, '=');
        if (!sign || sign == own || !sign[1] || strchr(sign + 1, '='))
            AR_REFUSE(made, "parts[%d].%s has \"%s\", expected OWN=OUTER without spaces",
                      build->part, what, own);
        *sign = '\0';
        if (inputs_too && ar_place_in_list(&read.own, own) >= 0)
            AR_REFUSE(made, "parts[%d].%s names %s twice, expected once", build->part, what, own);
        if (ar_place_in_list(&callee->outputs, own) < 0 &&
            !(inputs_too && ar_place_in_list(&callee->inputs, own) >= 0))
            AR_REFUSE(made, "parts[%d].%s names %s, expected one of: %s%s%s", build->part, what,
                      own, inputs_too ? ar_names_text(&callee->inputs).text : "",
                      inputs_too ? ", " : "", ar_names_text(&callee->outputs).text);
        ar_add_name(&made->scope, &read.own, own);
        read.outer[i] = sign + 1;
    }
    return read;
}

static const char *outer_name(const pairs *wires, const char *own)
{
    int index = ar_place_in_list(&wires->own, own);
    return index < 0 ? own : wires->outer[index];
}

/* The number of the composition's input, which is new if the name is. */
static int input_named(composer *build, const char *name)
{
    anyrnn_function *made = build->made;
    int index = ar_place_in_list(&made->inputs, name);
    if (index >= 0)
        return index;
    ar_add_name(&made->scope, &made->inputs, name);
    AR_APPEND(&made->scope, build->wired->inputs, build->wired->value_count++);
    return made->inputs.count - 1;
}

static int value_named(composer *build, const char *name)
{
    int index = ar_place_in_list(&build->computed, name);
    if (index >= 0)
        return build->values.items[index];
    index = input_named(build, name);
    return build->wired->inputs.items[index];
}

static void add_update(composer *build, const char *name, int value)
{
    anyrnn_function *made = build->made;
    if (ar_place_in_list(&build->computed, name) >= 0)
        AR_REFUSE(made, "parts[%d] updates %s, which is a part's output, expected an input",
                  build->part, name);
    if (ar_place_in_list(&build->updated, name) >= 0)
        AR_REFUSE(made, "parts[%d] updates %s a second time, expected one update", build->part,
                  name);
    ar_add_name(&made->scope, &build->updated, name);
    AR_APPEND(&made->scope, made->updated, input_named(build, name));
    AR_APPEND(&made->scope, build->wired->updates, value);
}

static void name_output(composer *build, const char *name, int value)
{
    anyrnn_function *made = build->made;
    bool is_input = ar_place_in_list(&made->inputs, name) >= 0;
    if (is_input || ar_place_in_list(&build->computed, name) >= 0)
        AR_REFUSE(made,
                  "parts[%d] has an output %s, which is %s already, expected a wire to a new name",
                  build->part, name, is_input ? "an input" : "an output");
    ar_add_name(&made->scope, &build->computed, name);
    AR_APPEND(&made->scope, build->values, value);
    ar_add_name(&made->scope, &build->latest, name);
}

static void add_part(composer *build, const anyrnn_part *part)
{
    const anyrnn_function *callee = part->function;
    if (!callee)
        AR_REFUSE(build->made, "parts[%d].function is NULL, expected a pointer", build->part);
    ar_add_callee(build->made, callee, 1);
    pairs wires = read_pairs(build, "wires", part->wires, callee, true);
    pairs updates = read_pairs(build, "updates", part->updates, callee, false);

    wired_call *call = &build->wired->calls[build->part];
    for (int i = 0; i < callee->inputs.count; i++)
        AR_APPEND(&build->made->scope, call->arguments,
                  value_named(build, outer_name(&wires, callee->inputs.items[i])));
    call->first_result = build->wired->value_count;
    build->wired->value_count += ar_result_count(callee);

    for (int i = 0; i < callee->updated.count; i++)
        add_update(build, outer_name(&wires, callee->inputs.items[callee->updated.items[i]]),
                   call->first_result + callee->outputs.count + i);
    for (int i = 0; i < updates.own.count; i++)
        add_update(build, updates.outer[i],
                   call->first_result + ar_place_in_list(&callee->outputs, updates.own.items[i]));
    build->latest = (name_list){0};
    for (int i = 0; i < callee->outputs.count; i++) {
        const char *own = callee->outputs.items[i];
        if (ar_place_in_list(&updates.own, own) < 0 || ar_place_in_list(&wires.own, own) >= 0)
            name_output(build, outer_name(&wires, own), call->first_result + i);
    }
}

static void choose_outputs(composer *build, const char *list)
{
    anyrnn_function *made = build->made;
    made->outputs = list ? ar_split_list(&made->scope, list) : build->latest;
    for (int i = 0; i < made->outputs.count; i++) {
        const char *name = made->outputs.items[i];
        int index = ar_place_in_list(&build->computed, name);
        if (index < 0)
            AR_REFUSE(made, "outputs names %s, expected a part's output: %s", name,
                      ar_names_text(&build->computed).text);
        if (ar_place_in_list(&made->outputs, name) < i)
            AR_REFUSE(made, "outputs names %s twice, expected once", name);
        AR_APPEND(&made->scope, build->wired->outputs, build->values.items[index]);
    }
    if (ar_result_count(made) == 0)
        AR_REFUSE(made, "the composition has no outputs or updates, expected at least one");
}

static void define_composition(anyrnn_function *made, const void *given)
{
    enum { MOST_PARTS = 4096 };
    anyrnn_composition options;
    ar_read_options(made, "composition", given, &options, sizeof options);
    if (!options.parts || options.part_count < 1 || options.part_count > MOST_PARTS)
        AR_REFUSE(made, "parts is %s with a count of %" PRId64 ", expected 1 to %d",
                  options.parts ? "given" : "NULL", options.part_count, MOST_PARTS);
    composer build = {made, AR_NEW(&made->scope, wiring, 1)};
    build.values.items = ar_grow(&made->scope, NULL, &build.values.capacity, sizeof(int));
    build.wired->calls = AR_NEW(&made->scope, wired_call, options.part_count);
    made->body = apply_composition;
    made->details = build.wired;
    size_t stride = options.parts->size;
    for (; build.part < options.part_count; build.part++) {
        anyrnn_part part;
        const char *name = ar_format(&made->scope, "parts[%d]", build.part);
        ar_read_options(made, name, (const char *)options.parts + build.part * stride, &part,
                        sizeof part);
        if (part.size != stride)
            AR_REFUSE(made, "%s.size is %zu, expected %zu, as in parts[0]", name, part.size,
                      stride);
        add_part(&build, &part);
    }
    choose_outputs(&build, options.outputs);
}

anyrnn_status anyrnn_function_compose(const anyrnn_composition *composition,
                                      anyrnn_function **function, anyrnn_error *error)
{
    return ar_make_function(define_composition, composition, function, error);
}
