/* mutate_tile.c: edits that often leave Tile valid, since random bytes rarely get past the parser.
 */
#include <ctype.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t most);

/* What may stand for a word. $ is the word, # another of its kind, and % a number. */
static const char for_numbers[] = "%;%;%;($ + %);($ * %);-$;$, %;";
static const char for_indices[] = "#;%;$ + #;$ - #;% * $;$ / %;$ + %;% - $;$ + new;$, #;($);";
static const char for_tensors[] =
    "#;#;%;-$;~$;$, #;($ + #);($ - %);($ * %);($ * #);($ / #);($ / %);($ << %);($ >> #);($ & #);"
    "($ ^ %);($ < #);($ == %);(# ? $ : %);tanh($);abs($);round($);max($, #);pow($, %);mod($, #);"
    "as_int($, 64);as_int($, 8);as_uint($, 32);as_uint($, 64);as_float($, 16);as_float($, 64);"
    "as_bool($);shape($);size($, %);index($, %);reshape($, %);reshape($, %, %);slice($, %, %);"
    "element(split($, %), %);concat($, #);gather($, #);scatter($, #, #);matmul($, #);linear($, #);"
    "row_max($);softmax($);detach($);tuple($, #);prng_value(prng_step($, %));broadcast($, %);";
static const char numbers[] =
    "0;0;1;1;1;2;2;2;3;4;4;-1;-2;8;16;63;64;0.5;1e40;1025;65536;16777217;2147483647;4294967296;"
    "1152921504606846975;4611686018427387904;9223372036854775807;(-9223372036854775807 - 1);";

typedef struct word {
    const char *start;
    size_t length;
} word;

static word any_of(const char *list, unsigned *seed)
{
    word picked = {list, 0};
    for (int seen = 1; *list; list += strcspn(list, ";") + 1, seen++)
        if (rand_r(seed) % seen == 0)
            picked = (word){list, strcspn(list, ";")};
    return picked;
}

static const char *edits_for(word found)
{
    unsigned char first = (unsigned char)*found.start;
    return isdigit(first) ? for_numbers : isupper(first) ? for_tensors : for_indices;
}

/* One that takes these edits, or any if they are NULL. Comments and calls' names are passed over.
 */
static word any_word(word text, const char *edits, unsigned *seed)
{
    word picked = {text.start, 0};
    int seen = 0;
    bool is_comment = false;
    for (const char *at = text.start, *end = at + text.length; at + 1 < end; at++) {
        is_comment = is_comment ? *at != '\n' : at[0] == '/' && at[1] == '/';
        word found = {at, 0};
        for (; at < end && (isalnum((unsigned char)*at) || *at == '_') && !is_comment; at++)
            found.length++;
        if (found.length > 0 && at < end && *at != '(' && (!edits || edits_for(found) == edits) &&
            rand_r(seed) % ++seen == 0)
            picked = found;
    }
    return picked;
}

static size_t edit_word(char *data, size_t size, size_t most, unsigned *seed)
{
    word text = {data, size}, old = any_word(text, NULL, seed);
    if (old.length == 0)
        return size;
    char made[256];
    size_t length = 0;
    for (const char *at = any_of(edits_for(old), seed).start; *at != ';'; at++) {
        word part = *at == '$'   ? old
                    : *at == '#' ? any_word(text, edits_for(old), seed)
                    : *at == '%' ? any_of(numbers, seed)
                                 : (word){at, 1};
        if (length + part.length > sizeof made)
            return size;
        memcpy(made + length, part.start, part.length);
        length += part.length;
    }
    size_t before = (size_t)(old.start - data), after = size - before - old.length;
    if (before + length + after > most)
        return size;
    memmove(data + before + length, old.start + old.length, after);
    memcpy(data + before, made, length);
    return before + length + after;
}

/* Draws anew the comment that picks the inputs' types and sizes. */
static size_t edit_choices(char *data, size_t size, size_t most, unsigned *seed)
{
    const char *mark = memmem(data, size, "//@", 3);
    size = mark ? (size_t)(mark - data) : size;
    for (int i = 0, count = 4 + rand_r(seed) % 10; i < count && size < most; i++)
        data[size++] = (char)(i < 3 ? "//@"[i] : ' ' + rand_r(seed) % 95);
    return size;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed)
{
    int choice = rand_r(&seed) % 10;
    if (choice < 3)
        return LLVMFuzzerMutate(data, size, most);
    return (choice < 4 ? edit_choices : edit_word)((char *)data, size, most, &seed);
}
