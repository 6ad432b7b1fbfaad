/* npy.c: a .npy file is a magic word, a version, a header that is a Python dict, and the data. */
#include "npy.h"

#include "base/files.h"
#include "base/sizes.h"
#include "base/types.h"
#include "program.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>

#define MAGIC "\x93NUMPY"
enum { MAGIC_BYTES = 6, LARGEST_NPY_HEADER = 1 << 16, DATA_ALIGNMENT = 64 };

typedef struct npy_file {
    const char *path;
    FILE *stream;
    char kind; /* NumPy's: f, i, u or b */
    int element_bytes;
    bool is_big_endian, is_fortran;
} npy_file;

static int64_t count_elements(const npy_array *array)
{
    int64_t count = 1;
    for (int axis = 0; axis < array->rank; axis++)
        count = ar_times(count, array->sizes[axis]);
    return count;
}

void allocate_npy(npy_array *array)
{
    array->data = allocate((size_t)count_elements(array) + 1, (size_t)ar_type_bytes(array->type));
}

shape_text npy_shape_text(const npy_array *array)
{
    shape_text tuple = {"("};
    size_t used = 1;
    for (int axis = 0; axis < array->rank; axis++)
        used += snprintf(tuple.text + used, sizeof tuple.text - used, "%s%" PRId64,
                         axis ? ", " : "", array->sizes[axis]);
    snprintf(tuple.text + used, sizeof tuple.text - used, array->rank == 1 ? ",)" : ")");
    return tuple;
}

/* Memory grows with what arrives, so it is no matter what a file or a pipe claims. A zero follows.
 */
static char *read_bytes(const npy_file *file, int64_t wanted, const char *part)
{
    char *bytes = NULL;
    int64_t have = 0;
    int64_t room;
    do {
        room = ar_min(wanted, 2 * have + (1 << 20));
        char *larger = realloc(bytes, (size_t)room + 1);
        if (!larger)
            die(EXIT_FAILURE, "out of memory for '%s'", file->path);
        bytes = larger;
        have += (int64_t)fread(bytes + have, 1, (size_t)(room - have), file->stream);
    } while (have == room && have < wanted);
    if (ferror(file->stream))
        die(EXIT_FAILURE, "can't read '%s': %s", file->path, strerror(errno));
    if (have < wanted)
        die(EXIT_FAILURE,
            "'%s' is truncated: its %s needs %" PRId64 " bytes, and %" PRId64 " are there",
            file->path, part, wanted, have);
    bytes[have] = '\0';
    return bytes;
}

static char *read_header(const npy_file *file)
{
    char start[MAGIC_BYTES + 2] = {0};
    if (fread(start, 1, sizeof start, file->stream) < sizeof start && ferror(file->stream))
        die(EXIT_FAILURE, "can't read '%s': %s", file->path, strerror(errno));
    if (memcmp(start, MAGIC, MAGIC_BYTES) != 0)
        die(EXIT_FAILURE, "'%s' is %s, expected one array from numpy.save", file->path,
            memcmp(start, "PK\3\4", 4) == 0 ? "a zip archive, such as .npz" : "not a .npy file");
    int version = (unsigned char)start[MAGIC_BYTES];
    if (version < 1 || version > 3)
        die(EXIT_FAILURE, "'%s' has .npy version %d, expected 1 to 3", file->path, version);
    uint32_t length = 0;
    int length_bytes = version == 1 ? 2 : 4;
    char *field = read_bytes(file, length_bytes, "header");
    memcpy(&length, field, length_bytes);
    free(field);
    if (length > LARGEST_NPY_HEADER)
        die(EXIT_FAILURE, "'%s' claims a header of %" PRIu32 " bytes, expected at most %d",
            file->path, length, LARGEST_NPY_HEADER);
    return read_bytes(file, length, "header");
}

static const char *value_of(const npy_file *file, const char *header, const char *key)
{
    const char *at = strstr(header, key);
    at = at ? strchr(at, ':') : NULL;
    if (!at)
        die(EXIT_FAILURE, "'%s' has a damaged header: it lacks '%s'", file->path, key);
    return at + 1 + strspn(at + 1, " ");
}

static void read_dtype(npy_file *file, const char *value)
{
    char *end = NULL;
    bool is_plain = strlen(value) > 4 && strchr("'\"", value[0]) && strchr("<>|=", value[1]);
    long bytes = is_plain ? strtol(value + 3, &end, 10) : 0;
    char kind = (char)(is_plain && *end == value[0] ? value[2] : '?');
    bool is_usual = bytes == 2 || bytes == 4 || bytes == 8;
    if (!(kind == 'f' ? is_usual || bytes == (long)sizeof(long double)
                      : strchr("iub", kind) && (is_usual || bytes == 1)))
        die(EXIT_FAILURE, "'%s' has the dtype %.*s, expected real numbers", file->path,
            (int)ar_min((int64_t)strcspn(value, ",\n"), 20), value);
    file->kind = kind;
    file->element_bytes = (int)bytes;
    file->is_big_endian = value[1] == '>';
}

static void read_shape(const npy_file *file, const char *at, npy_array *array)
{
    bool is_tuple = *at == '(';
    for (at += is_tuple; is_tuple && *at != ')'; at += strspn(at, "L, ")) {
        char *end;
        int64_t size = strtoll(at, &end, 10);
        is_tuple = end > at && size >= 0 && array->rank < MOST_NPY_AXES;
        if (is_tuple)
            array->sizes[array->rank++] = size;
        at = end;
    }
    if (!is_tuple)
        die(EXIT_FAILURE, "'%s' has a bad shape, expected a tuple of up to %d sizes", file->path,
            MOST_NPY_AXES);
}

static double decode(const npy_file *file, const char *element)
{
    union {
        unsigned char bytes[sizeof(long double)];
        uint16_t half;
        float single;
        double usual;
        long double extended;
        uint64_t whole;
    } number = {{0}};
    int bytes = file->element_bytes;
    for (int i = 0; i < bytes; i++)
        number.bytes[i] = element[file->is_big_endian ? bytes - 1 - i : i];
    if (file->kind == 'f')
        return bytes == 2   ? ar_from_float16(number.half)
               : bytes == 4 ? number.single
               : bytes == 8 ? number.usual
                            : (double)number.extended;
    uint64_t sign = file->kind == 'i' ? number.whole & (uint64_t)1 << (8 * bytes - 1) : 0;
    return sign ? -(double)(2 * sign - number.whole) : (double)number.whole;
}

/* Where element number `index` of a row-major array lies in a column-major one. */
static int64_t fortran_place(const npy_array *array, int64_t index)
{
    int64_t place = 0;
    for (int axis = array->rank - 1; axis >= 0; axis--) {
        place = place * array->sizes[axis] + index % array->sizes[axis];
        index /= array->sizes[axis];
    }
    return place;
}

static void convert(const npy_file *file, const char *data, const npy_array *array)
{
    for (int64_t i = 0, count = count_elements(array); i < count; i++) {
        int64_t place = file->is_fortran ? fortran_place(array, i) : i;
        double number = decode(file, data + place * file->element_bytes);
        if (ar_is_float(array->type))
            ar_store(array->data, array->type, i, number);
        else if (array->type == ANYRNN_BOOL)
            ((uint8_t *)array->data)[i] = number != 0;
        else if (fabs(number) < 0x1p63 && number == floor(number))
            ((int64_t *)array->data)[i] = (int64_t)number;
        else
            die(EXIT_FAILURE, "'%s' has the value %g, expected whole numbers", file->path, number);
    }
}

npy_array read_npy(const char *path, anyrnn_type type)
{
    npy_file file = {.path = path, .stream = fopen(path, "rb")};
    if (!file.stream)
        die(EXIT_FAILURE, "can't read '%s': %s", path, strerror(errno));
    npy_array array = {.type = type};
    char *header = read_header(&file);
    read_dtype(&file, value_of(&file, header, "descr"));
    read_shape(&file, value_of(&file, header, "shape"), &array);
    const char *order = value_of(&file, header, "fortran_order");
    file.is_fortran = strncmp(order, "True", 4) == 0;
    if (!file.is_fortran && strncmp(order, "False", 5) != 0)
        die(EXIT_FAILURE, "'%s' has a bad fortran_order, expected True or False", path);
    free(header);

    int64_t bytes = ar_times(count_elements(&array), file.element_bytes);
    if (bytes == AR_TOO_LARGE)
        die(EXIT_FAILURE, "'%s' claims the shape %s, expected under 2^60 bytes", path,
            npy_shape_text(&array).text);
    char *data = read_bytes(&file, bytes, "data");
    if (fgetc(file.stream) != EOF)
        die(EXIT_FAILURE, "'%s' is too long: it goes on after an array of shape %s", path,
            npy_shape_text(&array).text);
    fclose(file.stream);
    allocate_npy(&array);
    convert(&file, data, &array);
    free(data);
    return array;
}

static void write_contents(FILE *file, const void *context)
{
    const npy_array *array = context;
    bool widens = array->type == ANYRNN_BFLOAT16;
    int bytes = (int)ar_type_bytes(widens ? ANYRNN_FLOAT32 : array->type);
    char header[sizeof(shape_text) + 64];
    int used =
        snprintf(header, sizeof header, "{'descr': '<f%d', 'fortran_order': False, 'shape': %s}",
                 bytes, npy_shape_text(array).text);
    int before = MAGIC_BYTES + 4;
    int length = (int)ar_round_up(before + used + 1, DATA_ALIGNMENT) - before;
    fprintf(file, MAGIC "%c%c%c%c%-*s\n", 1, 0, length & 0xff, length >> 8, length - 1, header);
    int64_t count = count_elements(array);
    if (!widens)
        fwrite(array->data, bytes, (size_t)count, file);
    for (int64_t i = 0; widens && i < count; i++)
        fwrite(&(float){(float)ar_load(array->data, array->type, i)}, bytes, 1, file);
}

void write_npy(const char *path, const npy_array *array)
{
    anyrnn_error error;
    require(ar_replace_file(path, write_contents, array, &error), &error);
}
