/* stream.c: runs a model file's layer as a filter, a frame of raw float32 at a time.
 *
 *   stream model.safetensors [float32|float16|int8] [LAYER] < input.f32 > output.f32 */
#include <anyrnn/anyrnn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static anyrnn_status load_network(const char *path, const char *name, anyrnn_type weights,
                                  anyrnn_network **network, anyrnn_error *error)
{
    anyrnn_model *model;
    anyrnn_layer_choice choice = {.size = sizeof choice, .name = name};
    anyrnn_layer_options layer = {.size = sizeof layer};
    anyrnn_network_options options = {.size = sizeof options, .weights = weights};
    const void *parameters;
    bool failed = anyrnn_model_load(path, &model, error) ||
                  anyrnn_model_layer(model, &choice, &layer, &parameters, error) ||
                  anyrnn_network_create(&layer, parameters, &options, network, error);
    anyrnn_model_destroy(model);
    return failed ? error->status : ANYRNN_OK;
}

/* Returns what went wrong, or NULL. */
static const char *filter(anyrnn_stream *stream, size_t inputs, size_t outputs)
{
    float *input = malloc((inputs + outputs) * sizeof(float));
    if (!input)
        return "out of memory";
    float *output = input + inputs;
    size_t bytes;
    while ((bytes = fread(input, 1, inputs * sizeof(float), stdin)) == inputs * sizeof(float)) {
        anyrnn_stream_run(stream, 1, input, output, NULL); /* all that an audio callback needs */
        if (fwrite(output, sizeof(float), outputs, stdout) < outputs || fflush(stdout))
            break;
    }
    free(input);
    if (ferror(stdin) || ferror(stdout))
        return ferror(stdin) ? "can't read the input" : "can't write the output";
    return bytes > 0 ? "the input ends within a frame" : NULL;
}

int main(int count, char **words)
{
    const char *type = count > 2 ? words[2] : "float32";
    anyrnn_type weights = !strcmp(type, "int8")      ? ANYRNN_INT8
                          : !strcmp(type, "float16") ? ANYRNN_FLOAT16
                                                     : ANYRNN_FLOAT32;
    if (count < 2 || count > 4 || (weights == ANYRNN_FLOAT32 && strcmp(type, "float32") != 0)) {
        fputs("Usage: stream MODEL [float32|float16|int8] [LAYER] < INPUT > OUTPUT\n", stderr);
        return 2;
    }
    anyrnn_network *network = NULL;
    anyrnn_stream *stream = NULL;
    anyrnn_network_info info = {.size = sizeof info};
    anyrnn_error error;
    bool failed = load_network(words[1], count > 3 ? words[3] : NULL, weights, &network, &error) ||
                  anyrnn_network_describe(network, &info, &error) ||
                  anyrnn_stream_create(network, &stream, &error);
    const char *problem =
        failed ? error.message : filter(stream, info.input_width, info.output_width);
    if (problem)
        fprintf(stderr, "stream: %s\n", problem);
    anyrnn_stream_destroy(stream);
    anyrnn_network_destroy(network);
    return problem != NULL;
}
