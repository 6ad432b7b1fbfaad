/* types.c: the names of element types. */
#include "base/types.h"

const char *ar_type_name(anyrnn_type type)
{
    static const char *const names[] = {"float32", "float64", "float16", "bfloat16", "int32",
                                        "int64",   "bool",    "int8",    "int16",    "uint8",
                                        "uint16",  "uint32",  "uint64"};
    return (size_t)type < sizeof names / sizeof *names ? names[type] : "no type";
}

anyrnn_status ar_check_float_type(const char *name, anyrnn_type type, anyrnn_error *error)
{
    if ((unsigned)type <= ANYRNN_BFLOAT16)
        return ANYRNN_OK;
    return AR_INVALID(error, "%s is %d (%s), expected float32, float64, float16 or bfloat16", name,
                      (int)type, ar_type_name(type));
}
