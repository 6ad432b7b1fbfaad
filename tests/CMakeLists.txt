# The case list, which `anyrnn check` runs too, and with ANYRNN_TESTS the cmocka programs.

add_library(anyrnn_cases STATIC
    cases/buffer.c
    cases/cases.c
    cases/catalog.c
    cases/describe.c
    cases/normed.c
    cases/problem.c
    cases/sequences.c
    cases/trial.c
    cases/variants.c
    cases/verdict.c
    reference/activation.c
    reference/cell.c
    reference/heap.c
    reference/layer.c
    reference/layernorm_lstm.c
    reference/linear.c
    reference/parameters.c
    reference/uniform.c)
target_include_directories(anyrnn_cases PUBLIC cases PRIVATE .)
target_link_libraries(anyrnn_cases PUBLIC anyrnn_static anyrnn_layernorm_lstm m)
