/* print.c: formats the results. */
#include "print.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

static const char *const algorithm_names[ALGORITHMS] = {
    [STANDARD] = "standard", [STATIC] = "static", [SMALL_H] = "small_h", [DYNAMIC] = "dynamic"};

static const char *variant_name(size_t index, const settings *chosen)
{
    if (index < OUR_FIRST_TRIAL)
        return algorithm_names[index];
    const char *schedules = chosen->schedule_lists[index - OUR_FIRST_TRIAL];
    return schedules ? schedules : "default";
}

void print_machine(const settings *chosen)
{
    struct cudaDeviceProp card;
    REQUIRE_CUDA(cudaGetDeviceProperties(&card, 0));
    printf(chosen->json ? "{\"card\": \"%s\", \"anyrnn\": \"%s\", \"cuDNN\": \"%s\"}\n"
                        : "%s, anyrnn %s, cuDNN %s; microseconds\n",
           card.name, anyrnn_version(), chosen->algorithm_count ? cudnn_version() : "unused");
    fflush(stdout);
}

static void print_json_text(const char *key, const char *text)
{
    printf(", \"%s\": \"", key);
    for (; *text; text++)
        printf(*text < ' ' || *text == '"' || *text == '\\' ? "\\u%04x" : "%c", *text & 0xff);
    putchar('"');
}

static void print_json_trial(const contest *held, size_t index, const settings *chosen)
{
    static const char *const outcomes[] = {
        [TIMED] = "timed", [BEHIND] = "behind", [FAILED] = "failed"};
    const trial *result = &held->trials[index];
    printf("{\"row\": \"%s\"", held->shape->name);
    print_json_text("precision", held->precision->name);
    print_json_text("contender", index < OUR_FIRST_TRIAL ? "cuDNN" : "anyrnn");
    print_json_text("variant", variant_name(index, chosen));
    print_json_text("outcome", outcomes[result->outcome]);
    print_json_text("note", result->note);
    printf(", \"seconds\": %.6g, \"eager_seconds\": %.6g, \"first_seconds\": %.3g"
           ", \"warming_seconds\": %.3g, \"working_bytes\": %" PRId64
           ", \"checked\": %s, \"errors\": [",
           result->seconds, result->eager_seconds, result->first_seconds, result->warming_seconds,
           result->working_bytes, result->checked ? "true" : "false");
    for (int kind = 0; kind < ERROR_KINDS; kind++) {
        fputs(kind ? ", " : "", stdout);
        if (isnan(result->errors[kind]))
            fputs("NaN", stdout); /* as Python spells it */
        else
            printf("%.3g", result->errors[kind]);
    }
    puts("]}");
}

static void print_errors(const contest *held, const trial *ours)
{
    static const char *const names[ERROR_KINDS] = {"y", "dx", "dw"};
    for (int kind = 0; kind < (held->shape->training ? ERROR_KINDS : 1); kind++) {
        if (isnan(ours->errors[kind]))
            printf(" %s NOT FINITE", names[kind]);
        else if (ours->checked)
            printf(" %s %.0e", names[kind], ours->errors[kind]);
    }
}

static void print_line(const contest *held, size_t index, const settings *chosen)
{
    const trial *ours = &held->trials[index];
    const trial *peer = contest_best_peer(held);
    printf("%-11s %-8s", held->shape->name, held->precision->name);
    if (chosen->schedule_list_count > 1)
        printf(" %-16s", variant_name(index, chosen));
    if (ours->outcome == TIMED)
        printf(" %8.1f  eager %6.0f  first %4.2f s %6.1f MB", ours->seconds * 1e6,
               ours->eager_seconds * 1e6, fmax(ours->first_seconds, ours->warming_seconds),
               (double)ours->working_bytes / 1e6);
    else
        printf(" FAILED: %s", ours->note);
    if (peer)
        printf(" | %-8s %8.1f %6.1f MB", algorithm_names[peer - held->trials], peer->seconds * 1e6,
               (double)peer->working_bytes / 1e6);
    else if (held->trials[STANDARD].outcome == FAILED)
        printf(" | cuDNN FAILED: %s", held->trials[STANDARD].note);
    if (peer && ours->outcome == TIMED)
        printf(" | %5.2fx", peer->seconds / ours->seconds);
    if (ours->outcome == TIMED)
        print_errors(held, ours);
    putchar('\n');
}

void print_contest(const contest *held, const settings *chosen)
{
    for (size_t index = 0; index < TRIALS; index++) {
        if (held->trials[index].outcome == ABSENT)
            continue;
        if (chosen->json)
            print_json_trial(held, index, chosen);
        else if (index >= OUR_FIRST_TRIAL)
            print_line(held, index, chosen);
    }
    fflush(stdout);
}

static void print_mean(const contest *contests, size_t count, const precision *in, size_t index)
{
    double log_seconds = 0;
    double log_ratios = 0;
    int timed = 0;
    int compared = 0;
    for (const contest *held = contests; held < contests + count; held++) {
        const trial *ours = &held->trials[index];
        const trial *peer = contest_best_peer(held);
        if (held->precision != in || ours->outcome != TIMED)
            continue;
        timed++;
        log_seconds += log(ours->seconds);
        compared += peer != NULL;
        log_ratios += peer ? log(peer->seconds / ours->seconds) : 0;
    }
    if (timed)
        printf(" %.1f over %d rows", exp(log_seconds / timed) * 1e6, timed);
    if (compared)
        printf(", %.2fx cuDNN over %d", exp(log_ratios / compared), compared);
    puts(timed ? "" : " none");
}

void print_means(const contest *contests, size_t count, const settings *chosen)
{
    for (size_t list = 0; list < chosen->schedule_list_count; list++) {
        for (size_t i = 0; i < chosen->precision_count; i++) {
            printf("geometric mean, %s, %s:", chosen->precisions[i]->name,
                   variant_name(OUR_FIRST_TRIAL + list, chosen));
            print_mean(contests, count, chosen->precisions[i], OUR_FIRST_TRIAL + list);
        }
    }
}
