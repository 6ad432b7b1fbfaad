/* first_lstm.c: runs an LSTM with random weights over a batch of sequences. */
#include <anyrnn/anyrnn.h>
#include <stdio.h>

int main(void)
{
    float x[5][2][3] = {{{1, 2, 3}}}, y[5][2][8]; /* [steps][batch][features] */
    float w[4 * 8 * (3 + 8 + 2)];                 /* PyTorch's parameters, back to back */
    anyrnn_layer_options lstm = {
        .size = sizeof lstm, .cell = ANYRNN_LSTM, .input_size = 3, .hidden_size = 8};
    anyrnn_call call = {
        .size = sizeof call, .steps = 5, .batch = 2, .input = x, .output = y, .parameters = w};
    anyrnn_layer *layer = NULL;
    anyrnn_error error;
    bool failed = anyrnn_layer_create(NULL, &lstm, &layer, &error) ||
                  anyrnn_layer_initialize(layer, w, /* seed */ 1, &error) ||
                  anyrnn_layer_forward(layer, &call, &error);
    if (failed)
        fprintf(stderr, "%s\n", error.message);
    else
        printf("the last step's first output is %f\n", y[4][0][0]);
    anyrnn_layer_destroy(layer);
    return failed;
}
