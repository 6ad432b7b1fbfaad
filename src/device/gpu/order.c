/* order.c: lets scratch arrays share memory, and deals jobs to lanes that run side by side. A job
 * waits for just those earlier ones whose memory it touches. */
#include "device/gpu/work.h"

static void add_access(const gpu_work *work, access_list *list, gpu_view view, access_kind kind)
{
    if (view.array != NONE && kind < ACCESS_FLAG)
        AR_APPEND(work->scope, *list, ((gpu_access){view, kind}));
}

static void list_accesses(const gpu_work *work, const gpu_job *job, access_list *list)
{
    add_access(work, list, job->a, ACCESS_READ);
    add_access(work, list, job->b, ACCESS_READ);
    if (job->product.shift)
        add_access(work, list, job->initial, ACCESS_READ);
    add_access(work, list, job->c, job->product.adds ? ACCESS_AMEND : ACCESS_WRITE);
    for (int i = 0; job->kernel && i < job->kernel->arguments.count; i++)
        add_access(work, list, job->kernel->arguments.items[i].view,
                   job->kernel->arguments.items[i].kind);
    for (int i = 0; i < job->task->operands.count; i++)
        add_access(work, list, (gpu_view){job->task->operands.items[i]}, ACCESS_READ);
    if (job->task->loop && job->kind != JOB_TABLES && job->kind != JOB_CLEAR &&
        (job->kind != JOB_PRODUCT || job->product.is_outer) &&
        (!job->kernel || !job->kernel->is_packer))
        add_access(work, list, (gpu_view){work->tables[job->task->loop->scan->id]}, ACCESS_READ);
    for (int i = 0; i < job->body.count; i++)
        list_accesses(work, &job->body.items[i], list);
}

/* ---- Sharing memory */

typedef struct lifetime {
    int first, last; /* jobs */
} lifetime;

static int *number_waves(const gpu_work *work)
{
    const wave_list *waves = &work->program->plan->parts[work->variant.part];
    int *wave_of = AR_NEW(work->scope, int, work->program->plan->task_count);
    for (int w = 0; w < waves->count; w++)
        for (int t = 0; t < waves->items[w].count; t++)
            wave_of[waves->items[w].items[t].id] = w;
    return wave_of;
}

static int64_t row_bytes(const gpu_array *array)
{
    return ar_times(array->pitch, ar_type_bytes(array->type));
}

/* Only arrays of much the same size: then little is wasted, and few jobs wait that need not. */
static bool are_alike(const gpu_array *a, const gpu_array *b)
{
    if (a->extent != b->extent || a->scan != b->scan || a->rows != b->rows)
        return false;
    if (a->extent == EXTENT_SHAPE)
        return ar_same_shape(a->shape, b->shape) && a->type == b->type;
    return row_bytes(a) < 2 * row_bytes(b) && row_bytes(b) < 2 * row_bytes(a);
}

static bool has_recurrence_between(const gpu_work *work, int earlier, int later)
{
    const gpu_job *jobs = work->jobs.items;
    for (int j = later - 1; j > earlier; j--)
        if (ar_is_recurrence(&jobs[j]) && jobs[j].task == jobs[later].task)
            return true;
    return false;
}

/* Its matrix is so large that it needs the whole GPU, however few rows it has. */
static bool is_large_product(const gpu_job *job)
{
    enum { LARGE_MATRIX = 1 << 20 };
    return job->kind == JOB_PRODUCT &&
           ar_times(job->product.depth, job->product.width) >= LARGE_MATRIX;
}

/* The tasks of one wave keep apart, so that they can run at once. So do neighbouring chunks, and
 * small outer products. */
static bool has_ended(const gpu_work *work, const int *wave_of, lifetime earlier, int job)
{
    const plan_task *ended = work->jobs.items[earlier.last].task;
    const plan_task *begun = work->jobs.items[job].task;
    if (ended != begun)
        return wave_of[ended->id] < wave_of[begun->id];
    const gpu_job *later = &work->jobs.items[job];
    if (later->chunks > 0 || (later->product.is_outer && !is_large_product(later)))
        return has_recurrence_between(work, earlier.last, job);
    return earlier.last < job;
}

static void share_memory(gpu_work *work, const access_list *accesses)
{
    gpu_array *arrays = work->arrays.items;
    lifetime *lives = AR_NEW(work->scope, lifetime, work->arrays.count);
    int_list by_birth = {0};
    for (int a = 0; a < work->arrays.count; a++)
        arrays[a].memory_of = NONE;
    for (int j = 0; j < work->jobs.count; j++) {
        for (int i = 0; i < accesses[j].count; i++) {
            int a = accesses[j].items[i].view.array;
            if (arrays[a].memory_of == NONE && arrays[a].home == HOME_SCRATCH)
                AR_APPEND(work->scope, by_birth, a);
            lives[a] = (lifetime){arrays[a].memory_of == NONE ? j : lives[a].first, j};
            arrays[a].memory_of = a;
        }
    }

    const int *wave_of = number_waves(work);
    int_list tenants = {0}; /* the latest array in each piece of memory */
    for (int i = 0; i < by_birth.count; i++) {
        int a = by_birth.items[i];
        int place = 0;
        while (place < tenants.count &&
               !(are_alike(&arrays[a], &arrays[tenants.items[place]]) &&
                 has_ended(work, wave_of, lives[tenants.items[place]], lives[a].first)))
            place++;
        if (place == tenants.count)
            AR_APPEND(work->scope, tenants, a);
        arrays[a].memory_of = arrays[tenants.items[place]].memory_of;
        tenants.items[place] = a;
    }
}

/* ---- Lanes */

enum { RECURRENCE_LANES = 2 };

/* A set of jobs that is closed under waiting: those of each lane before this number. */
typedef struct job_set {
    int before[LANE_COUNT];
} job_set;

typedef struct memory_history {
    int tenant;
    job_set writers, readers; /* of the tenant */
    job_set before_it;        /* all that touched earlier ones */
} memory_history;

typedef struct dealing {
    gpu_work *work;
    memory_history *histories; /* by the array that has the memory */
    job_set lanes[LANE_COUNT]; /* what is done once each lane's latest job is */
    job_set *done;             /* by job: what is done once it is */
    int64_t *ends;             /* by job: a rough time */
} dealing;

static void include(job_set *set, job_set more)
{
    for (int lane = 0; lane < LANE_COUNT; lane++)
        set->before[lane] = (int)ar_max(set->before[lane], more.before[lane]);
}

static memory_history *history_of(const dealing *deal, int array)
{
    memory_history *history = &deal->histories[deal->work->arrays.items[array].memory_of];
    if (history->tenant != array) {
        include(&history->before_it, history->writers);
        include(&history->before_it, history->readers);
        *history = (memory_history){array, .before_it = history->before_it};
    }
    return history;
}

static int64_t end_of(const dealing *deal, int before)
{
    return before ? deal->ends[before - 1] : 0;
}

/* Only the order of magnitude matters: short jobs must not queue behind a recurrence. */
static int64_t duration_of(const gpu_job *job)
{
    if (ar_is_recurrence(job))
        return 100;
    return job->kind == JOB_PRODUCT ? 10 : 1;
}

/* The first two lanes are kept clear for the next chunk's recurrences. Outer products stay off them
 * too, so that only the others need their workspace. */
static span lanes_for(const gpu_work *work, const gpu_job *job)
{
    if (ar_is_opencl(work->program))
        return (span){0, 1};
    if (ar_is_recurrence(job))
        return (span){0, RECURRENCE_LANES};
    int first = job->chunks > 0 || job->product.is_outer ? RECURRENCE_LANES : 0;
    return (span){first, LANE_COUNT - first};
}

/* The lane where the job starts first; of those, one where it follows a job that it needs. */
static int choose_lane(const dealing *deal, span allowed, job_set needed, int64_t *start)
{
    int64_t ready = 0;
    for (int lane = 0; lane < LANE_COUNT; lane++)
        ready = ar_max(ready, end_of(deal, needed.before[lane]));
    int best = 0;
    int64_t best_rank = INT64_MAX;
    for (int lane = (int)allowed.first; lane < allowed.first + allowed.count; lane++) {
        int latest = deal->lanes[lane].before[lane];
        int64_t free_at = end_of(deal, latest);
        int64_t rank = latest > needed.before[lane] ? ar_max(free_at, ready) + 1
                       : free_at < ready            ? ready
                                                    : -1;
        if (rank < best_rank) {
            best = lane;
            best_rank = rank;
            *start = ar_max(free_at, ready);
        }
    }
    return best;
}

/* The latest first, since that may bring the others with it. */
static void add_waits(const dealing *deal, gpu_job *job, job_set needed, job_set *done)
{
    job->signal = NONE;
    for (int lane = 0; lane < LANE_COUNT; lane++)
        job->awaited[lane] = NONE;
    for (;;) {
        int latest = NONE;
        for (int lane = 0; lane < LANE_COUNT; lane++)
            if (needed.before[lane] > done->before[lane])
                latest = (int)ar_max(latest, needed.before[lane] - 1);
        if (latest == NONE)
            return;
        gpu_job *awaited = &deal->work->jobs.items[latest];
        job->awaited[awaited->lane] = latest;
        awaited->signal = 0;
        include(done, deal->done[latest]);
    }
}

/* A product of few rows has few blocks. If it starts just after others have taken most of the GPU,
 * those are crowded onto the remaining multiprocessors, and without tensor cores it takes up to ten
 * times as long. So a loop's outer products let such a one go first. */
static job_set going_first(const dealing *deal, int index)
{
    enum { FEW_ROWS = 16 };
    const gpu_job *jobs = deal->work->jobs.items;
    const plan_loop *loop = jobs[index].task->loop;
    job_set first = {0};
    if (!loop || !jobs[index].product.is_outer || jobs[index].chunks > 0 ||
        deal->work->variant.scans[loop->scan->id].batch > FEW_ROWS ||
        ar_uses_tensor_cores(deal->work->program))
        return first;
    for (int j = index - 1; j >= 0 && jobs[j].task == jobs[index].task; j--)
        if (is_large_product(&jobs[j]) && !jobs[j].product.is_outer)
            include(&first, deal->done[j]);
    return first;
}

static void deal_job(dealing *deal, int index, access_list accesses)
{
    job_set needed = going_first(deal, index);
    for (int i = 0; i < accesses.count; i++) {
        const memory_history *history = history_of(deal, accesses.items[i].view.array);
        include(&needed, history->before_it);
        /* Only a variable is written again after it has been read. */
        if (accesses.items[i].kind != ACCESS_READ &&
            deal->work->arrays.items[history->tenant].home == HOME_VARIABLE)
            include(&needed, history->readers);
        if (accesses.items[i].kind != ACCESS_WRITE)
            include(&needed, history->writers);
    }
    gpu_job *jobs = deal->work->jobs.items;
    int64_t start = 0;
    int own = jobs[index].lane =
        choose_lane(deal, lanes_for(deal->work, &jobs[index]), needed, &start);
    deal->ends[index] = start + duration_of(&jobs[index]);
    job_set *done = &deal->lanes[own];
    add_waits(deal, &jobs[index], needed, done);
    done->before[own] = index + 1;
    deal->done[index] = *done;
    for (int i = 0; i < accesses.count; i++) {
        memory_history *history = history_of(deal, accesses.items[i].view.array);
        include(accesses.items[i].kind == ACCESS_READ ? &history->readers : &history->writers,
                *done);
    }
}

void ar_order_jobs(gpu_work *work)
{
    int count = work->jobs.count;
    access_list *accesses = AR_NEW(work->scope, access_list, count);
    for (int j = 0; j < count; j++)
        list_accesses(work, &work->jobs.items[j], &accesses[j]);
    share_memory(work, accesses);

    dealing deal = {work, AR_NEW(work->scope, memory_history, work->arrays.count),
                    .done = AR_NEW(work->scope, job_set, count),
                    .ends = AR_NEW(work->scope, int64_t, count)};
    for (int j = 0; j < count; j++)
        deal_job(&deal, j, accesses[j]);
    int signals[LANE_COUNT] = {0};
    for (int j = 0; j < count; j++)
        if (work->jobs.items[j].signal != NONE)
            work->jobs.items[j].signal = signals[work->jobs.items[j].lane]++;
}
