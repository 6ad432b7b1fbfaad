# The OpenCL device's tests: on PoCL, and under Oclgrind, which also finds races and stray accesses.
# They mostly test kernels, so the builds with other compilers leave them out (`once`).
find_file(POCL_ICD pocl.icd PATHS /etc/OpenCL/vendors)
find_file(OCLGRIND_ICD liboclgrind-rt-icd.so PATHS /usr/lib /usr/local/lib PATH_SUFFIXES oclgrind)
find_path(OPENCL_HEADERS CL/cl.h)
if(NOT POCL_ICD OR NOT OCLGRIND_ICD OR NOT OPENCL_HEADERS)
  message(WARNING "The OpenCL device is not tested: that needs PoCL, Oclgrind and OpenCL's headers")
  return()
endif()
set(cache ${ANYRNN_KERNEL_CACHE})

function(add_opencl_test name)
  cmake_parse_arguments(the "" "" "COMMAND;ENVIRONMENT;LABELS" ${ARGN})
  add_test(NAME ${name} COMMAND ${the_COMMAND})
  set_property(TEST ${name} PROPERTY LABELS opencl once ${the_LABELS})
  set_property(TEST ${name} PROPERTY ENVIRONMENT ANYRNN_DEVICE=opencl ANYRNN_CACHE=${cache}
    POCL_CACHE_DIR=${cache}/pocl OCL_ICD_VENDORS=${POCL_ICD} ${the_ENVIRONMENT})
  # Oclgrind only prints what it finds.
  set_property(TEST ${name} PROPERTY FAIL_REGULAR_EXPRESSION
    "\n0 passed" "\tKernel: " "Oclgrind - " "OCLGRIND FATAL")
endfunction()

set(grind OCL_ICD_VENDORS=${OCLGRIND_ICD} OCLGRIND_DATA_RACES=1 OCLGRIND_CHECK_API=1
  OCLGRIND_MAX_ERRORS=5 OCLGRIND_COMPUTE_UNITS=8)
set(smallest OCLGRIND_MAX_WGSIZE=64 OCLGRIND_LOCAL_MEM_SIZE=16384)

add_test(NAME opencl_vendor COMMAND g++ -std=c++17 -fsyntax-only -I${PROJECT_SOURCE_DIR}/tests
  -I${PROJECT_SOURCE_DIR}/src -I${OPENCL_HEADERS} ${CMAKE_CURRENT_SOURCE_DIR}/vendor.cc)
set_property(TEST opencl_vendor PROPERTY LABELS opencl once)

add_executable(test_opencl_driver test_driver.c)
target_include_directories(test_opencl_driver PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(test_opencl_driver PRIVATE anyrnn_test_support)
target_link_options(test_opencl_driver PRIVATE LINKER:--wrap=dlsym)
add_opencl_test(opencl_driver COMMAND test_opencl_driver)

# PoCL takes about 7 s to compile a case, so each schedule gets a sample of the list. The strides
# are prime, because the types go round the list in fours.
add_opencl_test(opencl_check_block COMMAND anyrnn_cli check --schedules block --part 17/199)
add_opencl_test(opencl_check_steps COMMAND anyrnn_cli check --schedules steps --part 142/211)
add_opencl_test(opencl_check_more COMMAND anyrnn_cli check --part 26/157 LABELS slow)
add_opencl_test(opencl_check_steps_more COMMAND anyrnn_cli check --schedules steps --part 40/131
  LABELS slow)
# Cell 0 corrupts the heap without the barrier of BEFORE_PRODUCT.
add_opencl_test(opencl_random_cells COMMAND test_random_cells 5 LABELS slow)
add_opencl_test(opencl_functions COMMAND test_functions LABELS slow)
add_opencl_test(opencl_contractions COMMAND test_contractions ENVIRONMENT TEST_PART=0/41
  LABELS slow)

# Oclgrind interprets, so it gets single small cases.
foreach(schedule block steps)
  set(check anyrnn_cli check --schedules ${schedule} --part)
  add_opencl_test(oclgrind_${schedule} COMMAND ${check} 0/9999 ENVIRONMENT ${grind})
  add_opencl_test(oclgrind_${schedule}_smallest COMMAND ${check} 562/9999
    ENVIRONMENT ${grind} ${smallest})
  foreach(case 215 224) # stacks, with the options of a call
    add_opencl_test(oclgrind_${schedule}_${case} COMMAND ${check} ${case}/9999
      ENVIRONMENT ${grind} LABELS slow)
  endforeach()
endforeach()

add_executable(test_opencl_arguments test_arguments.c)
target_link_libraries(test_opencl_arguments PRIVATE anyrnn_test_support anyrnn_flags)
add_opencl_test(oclgrind_arguments COMMAND test_opencl_arguments ENVIRONMENT ${grind})
