/* run.h: one call on the CPU: its schedule and its memory.
 *
 * Work is split three ways, the cheapest first. The tasks of a wave, and the *lanes* of a loop
 * (sets of batch rows), are *jobs* that need no barrier. A job that is left with several threads
 * has them work as a *team* on its columns. A thread that is ahead helps with the others' products.
 * Only the lanes affect any bits, so a call gives the same result however many of its threads turn
 * up. */
#ifndef AR_CPU_RUN_H
#define AR_CPU_RUN_H

#include "base/threads.h"
#include "base/types.h"
#include "device/cpu/executable.h"
#include "device/cpu/tokens.h"

typedef struct task_schedule {
    int64_t jobs;        /* 0 if the call doesn't want it */
    int64_t slices;      /* the jobs of one lane, which share out its chunks */
    bool is_minor;       /* small beside the others of its wave */
    bool has_few_tokens; /* perhaps too few to pay for packing */
    bool fetches_ahead;  /* see fetches.c */
    double ns, step_ns;
    int64_t tokens;
    int64_t group_rows, chunk_rows;
    int64_t chunks_per_subtotal; /* 0 if a lane is short enough to do without: see sums.c */
    int64_t prepared_offset, partial_offset; /* in the wave's scratch */
} task_schedule;

typedef struct wave_schedule {
    int teams, team_size; /* no teams if there is nothing to do */
    bool prepares, gathers_partials;
    bool shares; /* threads that would wait take pieces of the others' products */
    int64_t team_offset, team_bytes, thread_offset, thread_bytes;
} wave_schedule;

/* Kept from call to call. */
typedef struct workspace {
    host_memory tables, data;
} workspace;

typedef struct cpu_run {
    const executable *compiled;
    const device_call *call;
    const wave_list *waves;
    int threads;
    int doubtful_team; /* the largest whose steps are so short that fewer may be faster */
    double ns;         /* estimated, on one thread */
    int64_t scratch_bytes, tape_bytes, constant_bytes;
    uint64_t lengths_digest;

    /* In the workspace's tables */
    scan_tokens *scans;
    task_schedule *tasks; /* by id */
    wave_schedule *wave_schedules;
    int64_t *offsets; /* by buffer, within its home; NONE if it has the caller's memory or none */
    char **buffers;
    thread_barrier *barriers; /* one for each team, then one for all threads */
    work_offer *offers;       /* by thread */

    char *wave_scratch;
    int64_t wave_offset;
    atomic_llong slept_ns; /* at teams' barriers, or for helpers */
    atomic_int sleeps;
} cpu_run;

/* schedule.c: chooses lanes, teams and chunks, and lays out the memory, which is not yet there. */
anyrnn_status ar_schedule(cpu_run *run, workspace *memory, anyrnn_error *error);

/* turnout.c: runs the waves, perhaps on fewer threads than planned. */
void ar_run_threads(cpu_run *run);

/* waves.c: the work of one thread. */
void ar_run_waves(void *run, int index, int count);

/* One thread's part in one lane of a loop. */
typedef struct loop_job {
    cpu_run *run;
    const cpu_loop *loop;
    const task_schedule *schedule;
    int64_t lane;           /* counts on through the slices */
    int64_t chunks_to_skip; /* they are other slices' */
    team_seat seat;
    thread_barrier *barrier;
    work_offer *offer; /* NULL unless the wave shares */
    offer_list team_offers;
    char *team_memory, *thread_memory;
    bool memory_is_busy; /* the team may still be reading what the last chunk wrote */

    cpu_frame frame;
    bool has_summed;
    int64_t chunks_in_subtotal;
    row_group group;
    token_chunk chunk;
    fetch_list chunk_fetches, step_fetches;
    uintptr_t *fetch_memory;
} loop_job;

/* fetches.c: what the products of a chunk's wide stages fetch, and those of one recurrent step. */
enum { MOST_FETCHES = 2048 }; /* in each list, with its dummy */
fetch_list *ar_list_for_chunk(loop_job *job);
fetch_list *ar_list_for_step(loop_job *job, int stage, span tokens);

/* loop.c */
int64_t ar_team_bytes(const cpu_loop *loop, const task_schedule *schedule);
int64_t ar_thread_bytes(const cpu_loop *loop, const task_schedule *schedule);
void ar_run_lane(loop_job *job);
void ar_wait_for_team(loop_job *job);

/* moves.c: the steps between arrays and a loop's values. */
void ar_run_move(loop_job *job, const plan_step *step);
void ar_zero_padding(loop_job *job, const plan_step *write);
void ar_apply_resets(loop_job *job, const plan_stage *stage, int64_t step_in_chunk);

/* sums.c: TOTAL and OUTER. */
void ar_run_sum(loop_job *job, const cpu_step *step);
void ar_end_chunk_sums(loop_job *job);
void ar_end_lane_sums(loop_job *job);
void ar_gather_partials(const cpu_run *run, const plan_task *task, team_seat seat);

/* prepare.c: packs a loop's constant matrices and uniform rows, or else its other ones. */
void ar_prepare(const cpu_run *run, const plan_task *task, bool constants, team_seat seat);

/* unpacked.c: products that do without packing. */
bool ar_skips_packing(const cpu_run *run, const task_schedule *task, const cpu_step *step);
void ar_multiply_unpacked(const loop_job *job, const cpu_step *step, int64_t rows);

/* explain.c. The summary is of the longest task. */
void ar_summarize_schedule(const cpu_run *run, text_line *line);
void ar_print_schedule(const cpu_run *run, const anyrnn_report *report);

/* arrays.c */
void ar_run_operation(const cpu_run *run, const plan_task *task);
void ar_accumulate_output(const cpu_run *run, int buffer, team_seat seat);

/* contraction.c and strided_product.c. A job's lane is its share of the result. */
double ar_contraction_ns(const node *operation, const int64_t *dimensions);
void ar_run_contraction(const loop_job *job, const plan_task *task);
int64_t ar_strided_product_bytes(const cpu_run *run, const plan_task *task);
void ar_run_strided_product(const loop_job *job, const plan_task *task);

static inline void ar_note_sleep(cpu_run *run, int64_t ns)
{
    if (ns > 0) {
        atomic_fetch_add(&run->slept_ns, ns);
        atomic_fetch_add(&run->sleeps, 1);
    }
}

static inline bool ar_is_wanted(const cpu_run *run, output_set wanted)
{
    return (wanted & run->call->wanted) != 0;
}

static inline char *ar_prepared_at(const cpu_run *run, const task_schedule *task, prepared place)
{
    return place.is_constant ? run->compiled->constants.bytes + place.offset
                             : run->wave_scratch + task->prepared_offset + place.offset;
}

/* The frame's current row of a value. */
static inline char *ar_value_at(const loop_job *job, int value)
{
    value_place place = job->loop->plan->values.items[value].place;
    return job->frame.origins[value] + job->frame.rows[place] * job->loop->values[value].stride;
}

static inline anyrnn_type ar_array_type(const cpu_run *run, const plan_array *array)
{
    return array->buffer == NONE ? ANYRNN_FLOAT32
                                 : run->compiled->plan->buffers.items[array->buffer].type;
}

/* The element `rows` and `columns` on from the array's corner; NULL if the array has no memory. */
static inline char *ar_element_at(const cpu_run *run, const plan_array *array, int64_t rows,
                                  int64_t columns)
{
    char *start = array->buffer == NONE ? NULL : run->buffers[array->buffer];
    int64_t index = (array->row + rows) * array->pitch + array->column + columns;
    return start ? start + index * ar_type_bytes(ar_array_type(run, array)) : NULL;
}

/* The matrix's element at a depth, for a column of the result. */
static inline char *ar_matrix_corner(const cpu_run *run, const plan_result *result, int64_t depth,
                                     int64_t column)
{
    plan_array whole = result->matrix;
    column += whole.column;
    whole.column = 0;
    return result->transposed ? ar_element_at(run, &whole, column, depth)
                              : ar_element_at(run, &whole, depth, column);
}

/* The columns in a member's own lines of a value. */
static inline span ar_own_columns(const executable *compiled, int64_t width, team_seat seat)
{
    if (seat.members == 1)
        return (span){0, width};
    span lines = ar_own_lines(ar_lines_of(compiled, width), seat);
    int64_t line_reals = LINE / compiled->real_bytes;
    int64_t first = ar_min(lines.first * line_reals, width);
    return (span){first, ar_min(lines.count * line_reals, width - first)};
}

#endif
