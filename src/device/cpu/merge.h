/* merge.h: joins an activation with the multiplication that it feeds. A small cell spends its time
 * waiting for each instruction's result, so two in one are quicker. No bits change. */
#ifndef AR_CPU_MERGE_H
#define AR_CPU_MERGE_H

#include "plan/plan.h"

/* An activation of the first operand, times the second, perhaps plus the third. They are numbered
 * below the graph's functions, whose highest are those that mix columns. */
enum { FN_SIGMOID_TIMES = -8, FN_TANH_TIMES, FN_SIGMOID_TIMES_PLUS, FN_TANH_TIMES_PLUS };

typedef AR_LIST(plan_instruction) merged_list;

/* A fused step's instructions. `uses` has a counter for each of the loop's values, which is zero
 * before the loop's first step. */
merged_list ar_merge_instructions(ar_scope *scope, const plan_loop *loop, const plan_step *step,
                                  int *uses);

#endif
