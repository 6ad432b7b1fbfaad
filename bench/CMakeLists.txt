# CMakeLists.txt: the benchmark's native programs. A project of its own, since they need oneDNN or
# cuDNN, and one is built for this processor alone.
cmake_minimum_required(VERSION 3.18)
project(anyrnn_bench C)

set(CMAKE_BUILD_TYPE Release)
set(CMAKE_C_STANDARD 11)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
add_compile_options(-Wall -Wextra -Wshadow -Wconversion -Wno-sign-conversion)

add_library(timing STATIC ../cli/timing.c)
target_include_directories(timing PUBLIC ../cli)

add_executable(machine machine.c)
target_compile_options(machine PRIVATE -march=native -ffp-contract=fast)
target_link_libraries(machine PRIVATE timing)

set(ONEDNN "" CACHE PATH "Where oneDNN 3 is installed")
add_executable(onednn onednn.c)
target_include_directories(onednn SYSTEM PRIVATE ${ONEDNN}/include)
target_link_directories(onednn PRIVATE ${ONEDNN}/lib)
target_link_libraries(onednn PRIVATE timing dnnl m)

get_filename_component(root ${PROJECT_SOURCE_DIR} DIRECTORY)
add_subdirectory(${root} ${PROJECT_BINARY_DIR}/anyrnn EXCLUDE_FROM_ALL)
add_executable(contractions contractions.c)
target_link_libraries(contractions PRIVATE timing anyrnn_static)

foreach(program opencl threads)
  add_executable(${program} ${program}.c ../cli/arguments.c ../cli/devices.c ../cli/failure.c
    ../cli/shape.c ../cli/workload.c)
  target_include_directories(${program} PRIVATE ../src ${PROJECT_BINARY_DIR}/anyrnn/cli)
  target_link_libraries(${program} PRIVATE timing anyrnn_cases)
endforeach()

add_subdirectory(gpu EXCLUDE_FROM_ALL)
