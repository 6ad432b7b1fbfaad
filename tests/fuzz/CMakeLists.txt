# Random cells, which each device's folder also runs, and libFuzzer targets for the readers.

add_executable(test_random_cells evaluation.c recipe.c test_random_cells.c)
target_compile_options(test_random_cells PRIVATE -Wno-missing-field-initializers)
target_link_libraries(test_random_cells PRIVATE anyrnn_test_support anyrnn_roomy_machine)
add_test(NAME random_cells COMMAND test_random_cells 200)
add_test(NAME random_cells_more COMMAND test_random_cells 1000 200)
set_tests_properties(random_cells_more PROPERTIES LABELS slow)

# The fuzzers need Clang and ASan. Other builds only describe their sources, for clang-tidy.
if(NOT CMAKE_SYSTEM_NAME STREQUAL Linux)
  return()
endif()
set(readers tile npy)
if(CJSON_LIBRARY AND ANYRNN_CJSON)
  list(APPEND readers safetensors)
endif()
foreach(reader ${readers})
  add_executable(fuzz_${reader} EXCLUDE_FROM_ALL fuzz_${reader}.c)
  target_link_libraries(fuzz_${reader} PRIVATE anyrnn_static anyrnn_flags m)
  target_compile_options(fuzz_${reader} PRIVATE -Wno-missing-field-initializers)
  target_link_options(fuzz_${reader} PRIVATE -fsanitize=fuzzer -static-libsan)
endforeach()
target_sources(fuzz_tile PRIVATE mutate_tile.c)
set(npy ${PROJECT_SOURCE_DIR}/cli/npy.c)
target_include_directories(fuzz_npy PRIVATE ${PROJECT_SOURCE_DIR}/cli)
if(NOT CMAKE_C_COMPILER_ID STREQUAL Clang OR NOT ANYRNN_SANITIZE MATCHES address)
  return()
endif()

target_sources(fuzz_npy PRIVATE ${npy})
foreach(call fopen fclose realloc free)
  set_property(SOURCE ${npy} APPEND PROPERTY COMPILE_DEFINITIONS ${call}=fuzz_${call})
endforeach()
# Only what reads and compiles counts its branches, so the other tests keep their speed.
set(src ${PROJECT_SOURCE_DIR}/src)
file(GLOB covered ${src}/tile/*.c ${src}/io/*.c ${src}/graph/*.c ${src}/plan/*.c)
set_property(SOURCE ${covered} ${npy} DIRECTORY ${src} . APPEND PROPERTY COMPILE_OPTIONS
  -fsanitize=fuzzer-no-link)

set(runs_tile 5000)
set(runs_npy 50000)
set(runs_safetensors 10000)
foreach(reader ${readers})
  set_property(TARGET fuzz_${reader} PROPERTY EXCLUDE_FROM_ALL FALSE)
  add_test(NAME fuzz_${reader} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/run.py $<TARGET_FILE:fuzz_${reader}>
    -seed=1 -runs=${runs_${reader}})
endforeach()
