/* body.inc: the kernels, for the instruction set whose file includes this. That file provides:
 *
 *   KERNELS               the table's name
 *   TILE_ROWS, TILE_SUMS  the most rows, and vectors of sums, that a product keeps in registers
 *   multiply_add(a, b, c), square_root(x)
 *   at_least(floor, x), at_most(ceiling, x), which pass on a NaN in x */
#include "functions.inc"
#include "instructions.inc"

#ifdef FOR_STREAMS /* built apart, so that a program that only streams links none of the rest */
#include "stream.inc"
#else
#include "arithmetic.inc"
#include "tile.inc"
#include "transfer.inc"

#include "pack.inc"
#include "product.inc"
#include "row_product.inc"
#include "sums.inc"
#include "unpacked.inc"

const cpu_kernels KERNELS = {routine_for,       fuse,      multiply,   multiply_row,
                             multiply_unpacked, pack,      outer,      total,
                             add_array,         load_rows, store_rows, draw_rows};
#endif
