/* merge.c: joins an activation with the multiplication that it feeds. */
#include "device/cpu/merge.h"

/* The last activation whose result only instruction `at` reads, as one of its two factors; or NULL.
 */
static plan_instruction *activation_before(const plan_value *values, const int *uses,
                                           plan_instruction *list, int at)
{
    enum { FARTHEST = 16 };
    const plan_instruction *user = &list[at];
    if (user->function != ANYRNN_MULTIPLY && user->function != FN_MULTIPLY_ADD)
        return NULL;
    for (int i = at - 1; i >= 0 && i >= at - FARTHEST; i--) {
        plan_instruction *each = &list[i];
        int made = each->result;
        if ((made == user->operands[0] || made == user->operands[1]) && uses[made] == 1 &&
            values[made].place == PLACE_REGISTER &&
            values[made].width == values[user->result].width &&
            (each->function == ANYRNN_SIGMOID || each->function == ANYRNN_TANH))
            return each;
    }
    return NULL;
}

static void merge_into(plan_instruction *user, plan_instruction *activation)
{
    bool adds = user->function == FN_MULTIPLY_ADD;
    user->function = activation->function == ANYRNN_TANH
                         ? (adds ? FN_TANH_TIMES_PLUS : FN_TANH_TIMES)
                         : (adds ? FN_SIGMOID_TIMES_PLUS : FN_SIGMOID_TIMES);
    user->operands[1] = user->operands[user->operands[0] == activation->result];
    user->operands[0] = activation->operands[0];
    activation->function = NONE;
}

merged_list ar_merge_instructions(ar_scope *scope, const plan_loop *loop, const plan_step *step,
                                  int *uses)
{
    int count = step->instructions.count;
    plan_instruction *list = AR_NEW(scope, plan_instruction, count);
    for (int i = 0; i < step->reads.count; i++) /* a register's are all in one step */
        uses[step->reads.items[i]]++;
    for (int i = 0; i < count; i++) {
        list[i] = step->instructions.items[i];
        plan_instruction *activation = activation_before(loop->values.items, uses, list, i);
        if (activation)
            merge_into(&list[i], activation);
    }
    merged_list kept = {list, 0, count};
    for (int i = 0; i < count; i++)
        if (list[i].function != NONE)
            list[kept.count++] = list[i];
    return kept;
}
