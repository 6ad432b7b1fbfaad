/* test_passes.c: inference and training through MIOpen's API, against the float64 reference. */
#include "caller.h"

#include <math.h>
#include <pthread.h>
#include <string.h>

static void train_and_close(caller *the)
{
    ASSERT_SUCCESS(forward(the));
    backward(the);
    assert_all_correct(the);
    close_caller(the);
}

TEST(every_combination_of_options_infers_and_trains)
{
    for (int bits = 0; bits < 4 << 6; bits++) {
        if (!is_in_this_part(bits))
            continue;
        rnn_case is = usual_case(bits >> 6);
        is.seed = bits;
        is.rank = (int[]){0, 3, 5}[bits % 3];
        is.layers = bits & 1 ? 3 : 1;
        is.directions = bits & 2 ? 2 : 1;
        is.no_bias = bits & 4;
        is.skips_input = bits & 8;
        is.input = is.skips_input ? is.hidden : is.input;
        is.is_padded = bits & 16;
        if (bits & 32)
            memcpy(is.rows, (int[MOST_STEPS]){2, 2, 2}, sizeof is.rows);
        caller *the = open_caller(is);
        ASSERT_SUCCESS(infer(the));
        assert_outputs_correct(the);
        memset(the->y, 0xff, the->y_count * sizeof(float));
        train_and_close(the);
    }
}

TEST(null_states_are_zeros_or_are_not_wanted)
{
    caller *the = open_caller(usual_case(miopenLSTM));
    the->hx = the->cx = the->dhy = the->dcy = NULL;
    ASSERT_SUCCESS(infer(the));
    assert_outputs_correct(the);
    the->hy = the->cy = the->dhx = the->dcx = NULL;
    train_and_close(the);
}

TEST(only_an_lstm_touches_the_cell_arrays)
{
    caller *the = open_caller(usual_case(miopenGRU));
    the->cx = the->dcy = the->cy; /* NaN */
    ASSERT_SUCCESS(forward(the));
    backward(the);
    assert_all_correct(the);
    for (size_t i = 0; i < the->state_count; i++)
        assert_true(isnan(the->cy[i]) && isnan(the->dcx[i]));
    close_caller(the);
}

/* XLA has one descriptor for all steps, and a fresh, cleared workspace for the backward calls. */
TEST(tensorflow_trains)
{
    rnn_case is = usual_case(miopenLSTM);
    memcpy(is.rows, (int[MOST_STEPS]){3, 3, 3, 3}, sizeof is.rows);
    caller *the = open_caller(is);
    caller xla = *the;
    for (int step = 0; step < xla.steps; step++) {
        xla.x_desc[step] = xla.x_desc[0];
        xla.y_desc[step] = xla.y_desc[0];
    }
    ASSERT_SUCCESS(forward(&xla));
    memset(xla.workspace, 0xff, xla.workspace_bytes);
    xla.workspace = heap_allocate(&the->heap, xla.workspace_bytes, 1);
    backward(&xla);
    assert_all_correct(the);
    close_caller(the);
}

/* PyTorch describes w as [elements, 1, 1], goes backward on another thread's handle, and then says
 * that there are biases even if there are none. */
TEST(pytorch_trains_without_biases)
{
    rnn_case is = usual_case(miopenGRU);
    is.no_bias = true;
    is.rank = 5;
    caller *the = open_caller(is);
    describe_tensor(the, the->w_desc, (int[]){(int)the->w_count, 0});
    ASSERT_SUCCESS(forward(the));

    caller later = *the;
    ASSERT_SUCCESS(miopenCreate(&later.handle));
    ASSERT_SUCCESS(describe_rnn(&later, miopenRNNwithBias));
    ASSERT_SUCCESS(miopenGetRNNWorkspaceSize(later.handle, later.rnn, later.steps, later.x_desc,
                                             &later.workspace_bytes));
    later.workspace = heap_allocate(&the->heap, later.workspace_bytes, 1);
    ASSERT_SUCCESS(backward_data(&later));
    ASSERT_SUCCESS(describe_rnn(&later, miopenRNNNoBias));
    ASSERT_SUCCESS(backward_weights(&later));
    ASSERT_SUCCESS(miopenDestroy(later.handle));
    assert_all_correct(the);
    close_caller(the);
}

TEST(backward_calls_can_repeat_with_other_gradients)
{
    caller *the = open_caller(usual_case(miopenLSTM));
    ASSERT_SUCCESS(forward(the));
    backward(the);
    the->dy = the->y;
    backward(the);
    ASSERT_SUCCESS(backward_weights(the));
    assert_all_correct(the);
    close_caller(the);
}

TEST(a_reserve_can_move_and_the_inputs_can_go)
{
    caller *the = open_caller(usual_case(miopenLSTM)), *twin = open_caller(the->is);
    ASSERT_SUCCESS(forward(twin));
    memcpy(the->reserve, twin->reserve, the->reserve_bytes);
    memset(twin->reserve, 0xff, twin->reserve_bytes);
    memset(twin->workspace, 0xff, twin->workspace_bytes);
    close_caller(twin);
    ASSERT_SUCCESS(infer(the));
    backward(the);
    assert_all_correct(the);
    close_caller(the);
}

TEST(a_copy_of_a_reserve_outlives_its_tape_and_its_handle)
{
    rnn_case is = usual_case(miopenLSTM);
    is.dropout = 0.4f;
    caller *the = open_caller(is);
    ASSERT_SUCCESS(forward(the));
    caller other = *the;
    the->reserve = heap_allocate(&the->heap, the->reserve_bytes, 1);
    memcpy(the->reserve, other.reserve, the->reserve_bytes);

    other.x = the->dy;
    other.y = heap_allocate(&the->heap, the->y_count, sizeof(float));
    other.hy = other.cy = NULL;
    the->dropout_state++;
    ASSERT_SUCCESS(forward(&other));
    backward(the);
    assert_all_correct(the);

    memset(the->dw, 0xff, the->w_count * sizeof(float));
    ASSERT_SUCCESS(miopenDestroy(the->handle));
    ASSERT_SUCCESS(miopenCreate(&the->handle));
    backward(the);
    assert_all_correct(the);
    close_caller(the);
}

/* More of one kind than may wait for a backward call, and then more kinds than the pool holds. */
TEST(any_number_of_forward_calls_can_wait)
{
    needs_cpu("it would compile a hundred layers");
    enum { CALLS = 120, ALIKE = 40 };
    caller *waiting[CALLS];
    for (int i = 0; i < CALLS; i++) {
        rnn_case is = usual_case(miopenGRU);
        is.seed = i;
        is.input += i < ALIKE ? 0 : i;
        waiting[i] = open_caller(is);
        ASSERT_SUCCESS(forward(waiting[i]));
    }
    for (int i = 0; i < CALLS; i++) {
        caller *the = waiting[i * 7 % CALLS];
        backward(the);
        assert_all_correct(the);
        close_caller(the);
    }
}

static void *train_often(void *the)
{
    for (int i = 0; i < 50; i++)
        if (forward(the) || backward_data(the) || backward_weights(the))
            return the;
    return NULL;
}

TEST(threads_train_at_the_same_time)
{
    needs_cpu("the emulators are too slow");
    enum { THREADS = 4 };
    caller *callers[THREADS];
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++) {
        rnn_case is = usual_case(miopenLSTM);
        is.seed = i;
        callers[i] = open_caller(is);
        assert_int_equal(pthread_create(&threads[i], NULL, train_often, callers[i]), 0);
    }
    for (int i = 0; i < THREADS; i++) {
        void *failed;
        assert_int_equal(pthread_join(threads[i], &failed), 0);
        assert_null(failed);
        assert_all_correct(callers[i]);
        close_caller(callers[i]);
    }
}

static bool repeats_its_output(caller *the)
{
    size_t bytes = the->y_count * sizeof(float);
    void *first = heap_allocate(&the->heap, bytes, 1);
    ASSERT_SUCCESS(forward(the));
    memcpy(first, the->y, bytes);
    ASSERT_SUCCESS(forward(the));
    return memcmp(first, (void *)the->y, bytes) == 0;
}

TEST(dropout_is_for_training_and_moves_on_only_if_asked)
{
    rnn_case is = usual_case(miopenLSTM);
    is.dropout = 0.4f;
    is.seed = 7;
    caller *the = open_caller(is);
    size_t state_bytes;
    ASSERT_SUCCESS(miopenDropoutGetStatesSize(the->handle, &state_bytes));
    assert_int_equal(state_bytes, sizeof the->dropout_state);
    ASSERT_SUCCESS(infer(the));
    assert_outputs_correct(the);
    assert_true(repeats_its_output(the));

    ASSERT_SUCCESS(miopenRestoreDropoutDescriptor(the->dropout, the->handle, is.dropout,
                                                  &the->dropout_state, state_bytes, /* seed */ 0,
                                                  false, true, MIOPEN_RNG_PSEUDO_XORWOW));
    ASSERT_SUCCESS(forward(the));
    backward(the);
    assert_all_correct(the);
    assert_false(repeats_its_output(the));
    close_caller(the);
}

/* An argument picks tests by name. */
int main(int argc, char **argv)
{
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_combination_of_options_infers_and_trains),
        cmocka_unit_test(null_states_are_zeros_or_are_not_wanted),
        cmocka_unit_test(only_an_lstm_touches_the_cell_arrays),
        cmocka_unit_test(tensorflow_trains),
        cmocka_unit_test(pytorch_trains_without_biases),
        cmocka_unit_test(backward_calls_can_repeat_with_other_gradients),
        cmocka_unit_test(a_reserve_can_move_and_the_inputs_can_go),
        cmocka_unit_test(a_copy_of_a_reserve_outlives_its_tape_and_its_handle),
        cmocka_unit_test(any_number_of_forward_calls_can_wait),
        cmocka_unit_test(threads_train_at_the_same_time),
        cmocka_unit_test(dropout_is_for_training_and_moves_on_only_if_asked),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
