# The CUDA device's tests. They use the driver that the loader finds: under ctest, the emulator's.
# Those labelled `once` mostly test kernels, so the builds with other compilers leave them out.
set(ANYRNN_CUDA_TOOLKIT /usr/local/cuda CACHE PATH "For the tests: CUDA 13's headers and NVRTC")
set(vendor ${PROJECT_SOURCE_DIR}/src/device/cuda)
set(emulator ${PROJECT_BINARY_DIR}/emulator)

add_library(anyrnn_cuda_support STATIC gpu.c mirror.c)
target_include_directories(anyrnn_cuda_support PUBLIC ${vendor})
target_link_libraries(anyrnn_cuda_support PUBLIC anyrnn_test_support ${CMAKE_DL_LIBS})

foreach(topic chunks compiling emulator launches padding schedules setup tensors)
  add_executable(test_cuda_${topic} test_${topic}.c)
  target_link_libraries(test_cuda_${topic} PRIVATE anyrnn_cuda_support)
endforeach()
target_include_directories(test_cuda_launches PRIVATE ${PROJECT_BINARY_DIR}/snippets)
target_link_options(test_cuda_setup PRIVATE LINKER:--wrap=dlopen,--wrap=dlsym)
set(probes ${CMAKE_CURRENT_SOURCE_DIR}/probes.cu)
set(primitives ${vendor}/kernels/primitives.cuh)
set_source_files_properties(test_emulator.c PROPERTIES OBJECT_DEPENDS "${probes};${primitives}"
  COMPILE_DEFINITIONS "PROBES=\"${probes}\";PRIMITIVES=\"${primitives}\"")

# ---- On the emulator

set(compiler ${emulator}/compiler)
function(add_emulated_test name)
  cmake_parse_arguments(the "" "" "COMMAND;ENVIRONMENT;LABELS" ${ARGN})
  add_test(NAME cuda_${name} COMMAND ${the_COMMAND})
  set_property(TEST cuda_${name} PROPERTY LABELS cuda ${the_LABELS})
  set_property(TEST cuda_${name} PROPERTY ENVIRONMENT LD_LIBRARY_PATH=${emulator}:${compiler}
    ANYRNN_DEVICE=cuda ANYRNN_CACHE=${ANYRNN_KERNEL_CACHE} ${the_ENVIRONMENT})
endfunction()

# add_check(NAME PART OPTIONS ... ENVIRONMENT ... LABELS ...): some case must pass, and none fail.
function(add_check name part)
  cmake_parse_arguments(the "" "" "OPTIONS;ENVIRONMENT;LABELS" ${ARGN})
  add_emulated_test(check_${name} COMMAND anyrnn_cli check --part ${part} ${the_OPTIONS}
    ENVIRONMENT ${the_ENVIRONMENT} LABELS ${the_LABELS})
  set_property(TEST cuda_check_${name} PROPERTY FAIL_REGULAR_EXPRESSION "\n0 passed")
endfunction()

add_emulated_test(emulator COMMAND test_cuda_emulator LABELS once)
foreach(topic chunks padding) # their batches grow with the device
  add_emulated_test(${topic} COMMAND test_cuda_${topic} ENVIRONMENT EMULATOR_PROCESSORS=4 LABELS slow)
endforeach()
foreach(topic launches schedules setup tensors)
  add_emulated_test(${topic} COMMAND test_cuda_${topic})
endforeach()

# The CPU's tests, with the GPU as the default device.
foreach(topic corners functions numerics programs)
  add_emulated_test(${topic} COMMAND test_${topic})
endforeach()
add_emulated_test(corners_cluster COMMAND test_corners ENVIRONMENT ANYRNN_SCHEDULES=cluster,steps
  LABELS slow)
add_emulated_test(corners_steps COMMAND test_corners ENVIRONMENT ANYRNN_SCHEDULES=steps LABELS slow)
foreach(topic apply huge invoker_errors invokers layer_functions operations sizes)
  add_emulated_test(${topic} COMMAND test_${topic} LABELS slow)
endforeach()
add_emulated_test(reuse COMMAND test_reuse ENVIRONMENT TEST_PART=0/6 LABELS slow)
add_emulated_test(threads COMMAND test_threads ENVIRONMENT EMULATOR_PROCESSORS=4 LABELS slow)

add_emulated_test(contractions COMMAND test_contractions ENVIRONMENT TEST_PART=0/41 LABELS slow)
add_emulated_test(random_cells COMMAND test_random_cells 12 LABELS slow)
add_emulated_test(tile_cells COMMAND test_tile_cells LABELS slow)
add_emulated_test(integers COMMAND test_integers ENVIRONMENT TEST_PART=0/7)

# Compiling takes 2 s for a case and 4 s for a cell's setting, so each schedule gets its own sample.
# The strides are prime, because the types go round the case list in fours.
add_emulated_test(cells COMMAND test_cells ENVIRONMENT TEST_PART=0/11)
set(part 0)
foreach(schedule block cluster grid steps)
  math(EXPR part "${part} + 2")
  math(EXPR offset "${part} * 9")
  add_check(${schedule} ${offset}/83 OPTIONS --schedules ${schedule})
  add_check(${schedule}_more ${part}/61 OPTIONS --schedules ${schedule} LABELS slow
    ENVIRONMENT EMULATOR_SEED=${part})
  add_emulated_test(cells_${schedule} COMMAND test_cells LABELS slow
    ENVIRONMENT ANYRNN_SCHEDULES=${schedule},steps TEST_PART=${part}/11)
endforeach()
add_check(tf32 4/68 OPTIONS --tf32 LABELS slow)
add_check(sm_75 7/67 ENVIRONMENT EMULATOR_ARCH=75 LABELS slow)
add_check(sm_89 8/67 ENVIRONMENT EMULATOR_ARCH=89 EMULATOR_PROCESSORS=76 LABELS slow)

# ---- With NVIDIA's compiler and headers

if(EXISTS ${ANYRNN_CUDA_TOOLKIT}/include/cublas_api.h)
  add_test(NAME cuda_vendor COMMAND g++ -std=c++17 -fsyntax-only -I${PROJECT_SOURCE_DIR}/tests
    -I${vendor} -isystem ${ANYRNN_CUDA_TOOLKIT}/include ${CMAKE_CURRENT_SOURCE_DIR}/vendor.cc)
  set_property(TEST cuda_vendor PROPERTY LABELS cuda once)
  set(compiler ${ANYRNN_CUDA_TOOLKIT}/lib64:${ANYRNN_CUDA_TOOLKIT}/lib)
  add_emulated_test(compiling COMMAND test_cuda_compiling ENVIRONMENT TEST_PART=0/5 LABELS once)
  foreach(part RANGE 1 4)
    add_emulated_test(compiling_${part} COMMAND test_cuda_compiling
      ENVIRONMENT TEST_PART=${part}/5 LABELS slow)
  endforeach()
else()
  message(WARNING "No CUDA 13 in ANYRNN_CUDA_TOOLKIT, so NVRTC and vendor.h are not tested")
endif()

# ---- For a real GPU: the target gpu_tests gathers the programs, cmocka and `run` in one folder.

set(folder ${PROJECT_BINARY_DIR}/gpu-tests)
set(programs apply cells contractions corners functions huge integers numerics operations programs reuse sizes threads
  cuda_chunks cuda_emulator cuda_launches cuda_padding cuda_schedules cuda_setup)
list(APPEND programs cuda_tensors invoker_errors invokers layer_functions random_cells tile tile_cells)
list(TRANSFORM programs REPLACE ".+" "$<TARGET_FILE:test_\\0>")
add_custom_target(gpu_tests
  COMMAND ${CMAKE_COMMAND} -E make_directory ${folder}
  COMMAND ${CMAKE_COMMAND} -E copy ${CMOCKA_LIBRARY} ${folder}/libcmocka.so.0
  COMMAND ${CMAKE_COMMAND} -E copy ${programs} $<TARGET_FILE:anyrnn_cli>
          $<TARGET_FILE:sentiment> $<TARGET_SONAME_FILE:anyrnn> ${PROJECT_SOURCE_DIR}/tests/sentiment.sh
          ${CMAKE_CURRENT_SOURCE_DIR}/run ${folder})
if(CJSON_LIBRARY)
  add_custom_command(TARGET gpu_tests POST_BUILD
    COMMAND ${CMAKE_COMMAND} -E copy ${CJSON_LIBRARY} ${folder}/libcjson.so.1)
endif()
