/* elements.h: one element of an array. With a constant type, only its case is compiled. */

/* As anyrnn_type */
enum {
    TYPE_float32,
    TYPE_float64,
    TYPE_float16,
    TYPE_bfloat16,
    TYPE_int32,
    TYPE_int64,
    TYPE_boolean
};

DEVICE real read_number(int type, GLOBAL const char *array, i64 index)
{
    switch (type) {
    case TYPE_float32:
        return AT(const float, array)[index];
#ifndef LACKS_FLOAT64
    case TYPE_float64:
        return AT(const double, array)[index];
#endif
    case TYPE_float16:
        return from_float16(AT(const u16, array)[index]);
    case TYPE_bfloat16:
        return float_from((u32)AT(const u16, array)[index] << 16);
    case TYPE_int32:
        return AT(const int, array)[index];
    case TYPE_int64:
        return AT(const i64, array)[index];
    default:
        return array[index] != 0;
    }
}

DEVICE void write_number(int type, GLOBAL char *array, i64 index, real x)
{
    if (type == TYPE_float32)
        AT(float, array)[index] = x;
#ifndef LACKS_FLOAT64
    else if (type == TYPE_float64)
        AT(double, array)[index] = x;
#endif
    else
        AT(u16, array)[index] = type == TYPE_float16 ? to_float16(x) : to_bfloat16(x);
}

typedef struct four_floats {
    float items[4];
} __attribute__((aligned(16))) four_floats;

/* In one instruction. `to` is a multiple of 16 bytes. */
DEVICE void write_four_floats(GLOBAL float *to, const real *x)
{
    four_floats all = {{(float)x[0], (float)x[1], (float)x[2], (float)x[3]}};
    *AT(four_floats, to) = all;
}

DEVICE real read_element(typed_array array, i64 index)
{
    return array.data ? read_number(array.type, AT(char, array.data), index) : (real)array.number;
}

DEVICE void write_element(typed_array array, i64 index, real x)
{
    write_number(array.type, AT(char, array.data), index,
                 array.adds ? read_element(array, index) + x : x);
}
