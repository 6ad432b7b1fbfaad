# The case list, which `anyrnn check` runs too, and with ANYRNN_TESTS the cmocka programs.

add_library(anyrnn_cases STATIC
  cases/buffer.c
  cases/cases.c
  cases/catalog.c
  cases/describe.c
  cases/normed.c
  cases/problem.c
  cases/sequences.c
  cases/streamed.c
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
target_include_directories(anyrnn_cases PUBLIC cases .)
target_link_libraries(anyrnn_cases PUBLIC anyrnn_static anyrnn_layernorm_lstm m)

if(NOT ANYRNN_TESTS)
  return()
endif()

find_path(CMOCKA_INCLUDE_DIR cmocka.h REQUIRED)
find_library(CMOCKA_LIBRARY cmocka REQUIRED)

add_library(anyrnn_test_support STATIC
  support/brute_force.c
  support/child.c
  support/difference.c
  support/expression.c
  support/functions.c
  support/harness.c
  support/invoking.c
  support/plain_scan.c
  support/workbench.c)
target_compile_definitions(anyrnn_test_support PUBLIC _GNU_SOURCE
  PRIVATE SANITIZERS="${ANYRNN_SANITIZE}")
target_include_directories(anyrnn_test_support PUBLIC .)
target_include_directories(anyrnn_test_support SYSTEM PUBLIC ${CMOCKA_INCLUDE_DIR})
target_link_libraries(anyrnn_test_support PUBLIC anyrnn_cases ${CMOCKA_LIBRARY} Threads::Threads)

# A test labelled `slow` is left to `make test-slow`. That also runs the other tests under sanitizers
# and for other systems, except those labelled `once`.
function(add_test_programs)
  foreach(topic ${ARGN})
    add_executable(test_${topic} test_${topic}.c)
    target_link_libraries(test_${topic} PRIVATE anyrnn_test_support)
    add_test(NAME ${topic} COMMAND test_${topic})
  endforeach()
endfunction()
function(add_script name script program)
  add_test(NAME ${name} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/${script} $<TARGET_FILE:${program}> ${ARGN})
endfunction()

add_test_programs(apply cases cells contractions corners differences environment functions
  graph_errors integers invoker_errors invokers layer_errors layer_functions numerics operations
  programs reuse sizes streams threads tile tile_cells trials weights)
include(snippets.cmake)
if(CJSON_LIBRARY AND ANYRNN_CJSON)
  add_test_programs(manual models)
  target_include_directories(test_manual PRIVATE ${PROJECT_BINARY_DIR}/snippets)
  target_compile_options(test_manual PRIVATE -Wno-shadow)
  target_compile_definitions(test_models PRIVATE TEST_FILES="${CMAKE_CURRENT_SOURCE_DIR}/files")
  set(inner_tests test_models)
else()
  message(WARNING "Model files are not tested in C: loading them needs cJSON")
endif()
# These use the library's inner calls.
foreach(program test_contractions test_integers test_trials ${inner_tests})
  target_link_libraries(${program} PRIVATE anyrnn_flags)
  target_compile_options(${program} PRIVATE -Wno-missing-field-initializers)
endforeach()
target_link_options(test_invokers PRIVATE LINKER:--wrap=malloc,--wrap=calloc)

# These get every thread that they ask for, whatever the machine and its load.
add_library(anyrnn_roomy_machine OBJECT support/roomy_machine.c)
target_compile_definitions(anyrnn_roomy_machine PRIVATE _GNU_SOURCE)
target_link_options(anyrnn_roomy_machine INTERFACE
  LINKER:--wrap=sched_getaffinity,--wrap=clock_gettime)
foreach(topic apply cases cells contractions operations)
  target_link_libraries(test_${topic} PRIVATE anyrnn_roomy_machine)
endforeach()

if(NOT CMAKE_SYSTEM_NAME STREQUAL Linux OR CMAKE_CROSSCOMPILING)
  return() # the rest needs Linux itself
endif()

add_test_programs(huge real_time sharing teams)
target_link_libraries(test_sharing PRIVATE anyrnn_roomy_machine anyrnn_flags)
target_link_options(test_sharing PRIVATE
  LINKER:--wrap=ar_do_pieces,--wrap=sched_getcpu,--wrap=sched_setaffinity)
target_link_libraries(test_teams PRIVATE anyrnn_roomy_machine)
set_tests_properties(huge PROPERTIES LABELS slow)
foreach(call malloc calloc realloc aligned_alloc free pthread_mutex_lock pthread_mutex_trylock)
  target_link_options(test_real_time PRIVATE LINKER:--wrap=${call})
endforeach()

add_script(sentiment sentiment.sh sentiment)
set_tests_properties(sentiment PROPERTIES LABELS once)
add_script(tile_program tile_program.sh anyrnn_cli)
if(CJSON_LIBRARY AND ANYRNN_CJSON)
  add_script(stream_example stream.sh stream)
endif()
if(CMAKE_BUILD_TYPE STREQUAL Release AND NOT ANYRNN_SANITIZE)
  add_script(stream_size stream.sh stream size)
  set_tests_properties(stream_size PROPERTIES LABELS once)
endif()

find_program(QEMU_X86_64 qemu-x86_64)
if(ANYRNN_X86_64 AND QEMU_X86_64)
  add_script(older_processors older_processors.sh anyrnn_cli)
  set_tests_properties(older_processors PROPERTIES LABELS slow)
endif()

set(ANYRNN_KERNEL_CACHE ${PROJECT_BINARY_DIR}/kernels CACHE PATH "For the tests' compiled kernels")
if(ANYRNN_X86_64)
  add_subdirectory(emulator)
  add_subdirectory(cuda)
else()
  message(WARNING "The CUDA device is not tested: its emulator needs Linux on x86-64")
endif()
add_subdirectory(opencl)
add_subdirectory(miopen)
add_subdirectory(faults)
add_subdirectory(fuzz)

# For ThreadSanitizer: build this target, and run the tests with this label.
add_custom_target(thread_tests DEPENDS test_crowds test_invokers test_sharing)
set_tests_properties(invokers sharing PROPERTIES LABELS threads)
