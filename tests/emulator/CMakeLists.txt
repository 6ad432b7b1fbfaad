# Stand-ins for NVIDIA's driver, cuBLAS and NVRTC, which run the CUDA device on a CPU: see
# emulator.h. To build them alone: cmake -S tests/emulator -B FOLDER && cmake --build FOLDER
cmake_minimum_required(VERSION 3.18)
if(NOT PROJECT_NAME)
  project(emulator LANGUAGES C)
  set(CMAKE_C_VISIBILITY_PRESET hidden)
endif()
find_package(Threads REQUIRED)

# Sanitizers can't follow fibers.
foreach(property COMPILE_OPTIONS LINK_OPTIONS)
  get_directory_property(options ${property})
  list(FILTER options EXCLUDE REGEX "sanitize")
  set_directory_properties(PROPERTIES ${property} "${options}")
endforeach()

function(add_stand_in name version folder)
  add_library(emulated_${name} SHARED ${ARGN})
  set_target_properties(emulated_${name} PROPERTIES OUTPUT_NAME ${name} SOVERSION ${version}
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${folder})
  target_include_directories(emulated_${name} PRIVATE ../../src/device/cuda)
  target_compile_definitions(emulated_${name} PRIVATE _GNU_SOURCE)
  target_compile_options(emulated_${name} PRIVATE -O3 -g -fcf-protection=none)
  target_link_options(emulated_${name} PRIVATE LINKER:-z,nodelete)
  target_link_libraries(emulated_${name} PRIVATE Threads::Threads ${CMAKE_DL_LIBS} m)
endfunction()

add_stand_in(cuda 1 emulator
  bells.c capture.c context.c faults.c fibers.c grid.c launch.c memory.c modules.c numbers.c
  services.c streams.c warps.c)
add_stand_in(cublas 13 emulator blas.c numbers.c)
target_link_libraries(emulated_cublas PRIVATE emulated_cuda)
# In a folder of its own, so that the real compiler can go with the other two.
add_stand_in(nvrtc 13 emulator/compiler compiler.c)
target_compile_definitions(emulated_nvrtc PRIVATE KERNEL_HEADERS="${CMAKE_CURRENT_SOURCE_DIR}/kernel")

add_custom_target(emulator DEPENDS emulated_cuda emulated_cublas emulated_nvrtc)
