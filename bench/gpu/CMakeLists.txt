# CMakeLists.txt: the GPU benchmark, which needs the CUDA toolkit and cuDNN 9. Build the target gpu.
find_package(CUDAToolkit QUIET)
set(CUDNN "" CACHE PATH "Where cuDNN is, if neither in the CUDA toolkit nor the system's folders")
find_path(CUDNN_HEADERS cudnn_adv.h HINTS ${CUDNN}/include ${CUDAToolkit_INCLUDE_DIRS})
find_library(CUDNN_LIBRARY NAMES cudnn libcudnn.so.9 HINTS ${CUDNN}/lib ${CUDAToolkit_LIBRARY_DIR})
if(NOT CUDAToolkit_FOUND OR NOT CUDNN_HEADERS OR NOT CUDNN_LIBRARY)
  add_custom_target(gpu
    COMMAND ${CMAKE_COMMAND} -E echo
            "The GPU benchmark needs the CUDA toolkit and cuDNN 9. DEVICE=cpu needs neither."
    COMMAND ${CMAKE_COMMAND} -E false
    VERBATIM)
  return()
endif()

add_library(gpu_parts STATIC answer.c contest.c cudnn_peer.c failure.c options.c ours.c precision.c
            print.c problem.c runtime.c ${root}/cli/arguments.c ${root}/cli/shape.c)
target_compile_definitions(gpu_parts PUBLIC _DEFAULT_SOURCE)
target_include_directories(gpu_parts PUBLIC . PRIVATE ${PROJECT_BINARY_DIR}/anyrnn/cli)
target_include_directories(gpu_parts SYSTEM PRIVATE ${CUDNN_HEADERS})
target_link_libraries(gpu_parts PUBLIC timing anyrnn_layernorm_lstm CUDA::cudart ${CUDNN_LIBRARY} m
                      PRIVATE anyrnn_cases)

add_executable(gpu main.c)
target_link_libraries(gpu PRIVATE gpu_parts)
add_dependencies(gpu anyrnn_cli) # bench/gpu_compare.py reads the shapes from it
