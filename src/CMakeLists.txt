# The library: one set of objects, linked into a shared and a static form.

add_library(anyrnn_flags INTERFACE)
target_include_directories(anyrnn_flags INTERFACE . ../include)
target_compile_definitions(anyrnn_flags INTERFACE _GNU_SOURCE AR_VERSION="${PROJECT_VERSION}")
# Multiply-adds are fused where the code says so and nowhere else, so that bits don't depend on
# which tile or kernel computes them.
target_compile_options(anyrnn_flags INTERFACE -ffp-contract=off -fno-math-errno
                       -ffunction-sections -fdata-sections)

# The fixed text of the GPU kernels, which are compiled at run time.
include(device/embed.cmake)
file(GLOB cuda_files CONFIGURE_DEPENDS device/cuda/kernels/*.cu* device/cuda/kernels/*.h
  device/gpu/kernels/*.h base/integers.h base/random.h)
embed_files(ar_cuda_files ${cuda_files})
file(GLOB opencl_files CONFIGURE_DEPENDS device/opencl/kernels/*.cl device/opencl/kernels/*.h
  device/gpu/kernels/*.h base/integers.h base/random.h)
embed_files(ar_opencl_files ${opencl_files})

# The built-in functions and the cells that are written in Tile.
embed_files(ar_tile_library tile/library.tile)
file(GLOB shipped_cells CONFIGURE_DEPENDS ../cells/*.tile)
embed_files(ar_shipped_cells ${shipped_cells})

file(GLOB sources CONFIGURE_DEPENDS base/*.c graph/*.c plan/*.c tile/*.c layer/*.c function/*.c
  io/*.c
  device/*.c device/cpu/*.c device/gpu/*.c device/cuda/*.c device/opencl/*.c)
add_library(anyrnn_core OBJECT ${sources} ${CMAKE_CURRENT_BINARY_DIR}/ar_cuda_files.c
  ${CMAKE_CURRENT_BINARY_DIR}/ar_opencl_files.c)
# The GPU code leaves the later fields of its small records at zero.
target_compile_options(anyrnn_core PRIVATE -Wno-missing-field-initializers)
target_sources(anyrnn_core PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/ar_tile_library.c
  ${CMAKE_CURRENT_BINARY_DIR}/ar_shipped_cells.c)
target_link_libraries(anyrnn_core PRIVATE anyrnn_flags)
target_compile_definitions(anyrnn_core PRIVATE ANYRNN_BUILDING_SHARED)
set(objects $<TARGET_OBJECTS:anyrnn_core>)

# What runs only while a graph is compiled is built for size, so that a program that streams is small.
file(GLOB compiling graph/*.c plan/*.c tile/*.c layer/*.c device/cpu/*compile.c
  device/cpu/merge.c)
list(FILTER compiling EXCLUDE REGEX "/(graph/shape|layer/call|layer/parameters|layer/stream)\\.c$")
set_property(SOURCE ${compiling} APPEND PROPERTY COMPILE_OPTIONS $<$<CONFIG:Release>:-Os>)
if(CMAKE_SYSTEM_NAME STREQUAL Linux) # Windows's longjmp needs the tables
  set_property(SOURCE ${compiling} APPEND PROPERTY COMPILE_OPTIONS
    $<$<CONFIG:Release>:-fno-asynchronous-unwind-tables>)
endif()
# -O3 would only unroll these.
file(GLOB rolled io/*.c device/measured.c device/cpu/stream_weights.c)
set_property(SOURCE ${rolled} APPEND PROPERTY COMPILE_OPTIONS $<$<CONFIG:Release>:-O2>)

# The kernels, once for each instruction set and arithmetic type, and once for streams.
macro(add_form isa form)
  add_library(anyrnn_${isa}_${form} OBJECT device/cpu/kernels/${isa}.c)
  target_link_libraries(anyrnn_${isa}_${form} PRIVATE anyrnn_flags)
  target_compile_options(anyrnn_${isa}_${form} PRIVATE ${ARGN})
  # All have the same text, and UBSan takes ten times as long to compile it.
  if(ANYRNN_SANITIZE AND NOT "${isa}_${form}" MATCHES "portable_(32|stream)")
    target_compile_options(anyrnn_${isa}_${form} PRIVATE -fno-sanitize=undefined)
  endif()
  list(APPEND objects $<TARGET_OBJECTS:anyrnn_${isa}_${form}>)
endmacro()
macro(add_kernels isa)
  add_form(${isa} 32 -DREAL_BITS=32 ${ARGN})
  add_form(${isa} 64 -DREAL_BITS=64 ${ARGN})
  add_form(${isa} stream -DREAL_BITS=32 -DFOR_STREAMS ${ARGN})
endmacro()

include(CheckSymbolExists)
check_symbol_exists(__x86_64__ "" ANYRNN_X86_64)
check_symbol_exists(__aarch64__ "" ANYRNN_AARCH64)
add_kernels(portable)
target_compile_options(anyrnn_portable_stream PRIVATE $<$<CONFIG:Release>:-O2>) # for size
add_form(portable compact -DREAL_BITS=32 -DCOMPACT -Os)
if(ANYRNN_X86_64)
  add_kernels(avx2 -mavx2 -mfma -mf16c)
  add_kernels(avx512 -mavx2 -mfma -mavx512f -mavx512dq -mavx512vl -mavx512bw)
elseif(ANYRNN_AARCH64)
  add_kernels(neon)
endif()

add_library(anyrnn SHARED ${objects})
add_library(anyrnn_static STATIC ${objects})
# The soname stays 0 whatever the version, so that programs linked to any release find this one.
set_target_properties(anyrnn PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)
set_target_properties(anyrnn_static PROPERTIES OUTPUT_NAME anyrnn EXPORT_NAME static)
foreach(library anyrnn anyrnn_static)
  target_include_directories(${library} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  target_link_libraries(${library} PRIVATE Threads::Threads m ${CMAKE_DL_LIBS})
endforeach()

# A wheel depends on no library: there, Python's json reads the header of a model file.
if(ANYRNN_CJSON AND NOT SKBUILD)
  find_path(CJSON_INCLUDE_DIR cJSON.h PATH_SUFFIXES cjson)
  find_library(CJSON_LIBRARY cjson)
  if(CJSON_INCLUDE_DIR AND CJSON_LIBRARY)
    set_property(SOURCE io/header.c APPEND PROPERTY COMPILE_DEFINITIONS AR_HAS_CJSON)
    set_property(SOURCE io/header.c APPEND PROPERTY COMPILE_OPTIONS -isystem${CJSON_INCLUDE_DIR})
    target_link_libraries(anyrnn PRIVATE ${CJSON_LIBRARY})
    target_link_libraries(anyrnn_static PRIVATE ${CJSON_LIBRARY})
  elseif(NOT CMAKE_CROSSCOMPILING)
    message(NOTICE "This build can't load model files: install cJSON (libcjson-dev) and build again")
  endif()
endif()
