# The CUDA device's tests. They use the driver that the loader finds: under ctest, the emulator's.
set(emulator ${PROJECT_BINARY_DIR}/emulator)

add_library(anyrnn_cuda_support STATIC gpu.c)
target_include_directories(anyrnn_cuda_support PUBLIC ${PROJECT_SOURCE_DIR}/src/device/cuda)
target_link_libraries(anyrnn_cuda_support PUBLIC anyrnn_test_support ${CMAKE_DL_LIBS})

function(add_emulated_test name)
  cmake_parse_arguments(the "" "" "COMMAND;ENVIRONMENT;LABELS" ${ARGN})
  add_test(NAME ${name} COMMAND ${the_COMMAND})
  set_property(TEST ${name} PROPERTY LABELS cuda ${the_LABELS})
  set_property(TEST ${name} PROPERTY ENVIRONMENT
    LD_LIBRARY_PATH=${emulator}:${emulator}/compiler ${the_ENVIRONMENT})
endfunction()

foreach(topic emulator)
  add_executable(test_cuda_${topic} test_${topic}.c)
  target_link_libraries(test_cuda_${topic} PRIVATE anyrnn_cuda_support)
  add_emulated_test(cuda_${topic} COMMAND test_cuda_${topic})
endforeach()

set(probes ${CMAKE_CURRENT_SOURCE_DIR}/probes.cu)
set(primitives ${PROJECT_SOURCE_DIR}/src/device/cuda/kernels/primitives.cuh)
set_source_files_properties(test_emulator.c PROPERTIES OBJECT_DEPENDS "${probes};${primitives}"
  COMPILE_DEFINITIONS "PROBES=\"${probes}\";PRIMITIVES=\"${primitives}\"")
