# libanyrnn_miopen, called as its users call it. tests/python/test_miopen.py trains beside PyTorch.
add_library(anyrnn_miopen_caller STATIC caller.c expected.c)
target_link_libraries(anyrnn_miopen_caller PUBLIC anyrnn_test_support anyrnn_miopen)
foreach(topic errors passes weights)
  add_executable(test_miopen_${topic} test_${topic}.c)
  target_link_libraries(test_miopen_${topic} PRIVATE anyrnn_miopen_caller)
  add_test(NAME miopen_${topic} COMMAND test_miopen_${topic})
endforeach()

if(COMMAND add_emulated_test)
  set(emulator ${PROJECT_BINARY_DIR}/emulator)
  set(compiler ${emulator}/compiler)
  add_emulated_test(miopen COMMAND test_miopen_passes a_copy_of_a_reserve* ENVIRONMENT ANYRNN_LOG=1
    LABELS slow)
  set_property(TEST cuda_miopen PROPERTY FAIL_REGULAR_EXPRESSION "anyrnn: cpu" " 0 test")
endif()
