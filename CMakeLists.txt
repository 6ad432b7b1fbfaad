cmake_minimum_required(VERSION 3.18)
project(anyrnn VERSION 0.1.0 LANGUAGES C)

option(ANYRNN_TESTS "Build the tests, which need cmocka" OFF)
option(ANYRNN_CJSON "Load model files, if cJSON is installed" ON)
option(ANYRNN_WERROR "Treat warnings as errors" OFF)
set(ANYRNN_SANITIZE "" CACHE STRING "Sanitizers, such as address,undefined or thread")

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

add_compile_options(-Wall -Wextra -Wshadow -Wconversion -Wno-sign-conversion
  $<$<C_COMPILER_ID:Clang,AppleClang>:-Wno-enum-float-conversion>) # our constants are enums
if(MINGW)
  # C99's printf, 64-bit file sizes, and no DLL beside Windows's own. GCC doesn't align the stack
  # there for wide vectors, and its headers' isnan and formats draw false warnings.
  add_compile_definitions(__USE_MINGW_ANSI_STDIO _FILE_OFFSET_BITS=64)
  add_compile_options($<$<C_COMPILER_ID:GNU>:-Wa,-muse-unaligned-vector-move>
    -Wno-float-conversion -Wno-format)
  add_link_options(-static)
endif()
if(ANYRNN_WERROR)
  add_compile_options(-Werror)
endif()
if(ANYRNN_SANITIZE)
  add_compile_options(-fsanitize=${ANYRNN_SANITIZE} -fno-sanitize-recover=all -g -O1)
  add_link_options(-fsanitize=${ANYRNN_SANITIZE})
  if(CMAKE_C_COMPILER_ID STREQUAL Clang) # or the tests' --wrap also catches the runtime's own calls
    execute_process(COMMAND ${CMAKE_C_COMPILER} -print-runtime-dir OUTPUT_VARIABLE runtime
      OUTPUT_STRIP_TRAILING_WHITESPACE)
    add_link_options(-shared-libsan LINKER:-rpath,${runtime})
  endif()
endif()

include(GNUInstallDirs)
find_package(Threads REQUIRED)
add_subdirectory(src)
add_subdirectory(adapters)

if(SKBUILD) # a wheel holds the shared libraries alone, beside the Python package
  set_property(TARGET anyrnn PROPERTY VERSION)
  set_property(TARGET anyrnn PROPERTY SOVERSION)
  install(TARGETS anyrnn LIBRARY DESTINATION anyrnn RUNTIME DESTINATION anyrnn)
  return()
endif()

add_library(anyrnn_layernorm_lstm STATIC examples/layernorm_lstm.c)
target_include_directories(anyrnn_layernorm_lstm PUBLIC examples)
target_link_libraries(anyrnn_layernorm_lstm PUBLIC anyrnn_static)
foreach(example char_lm first_lstm sentiment)
  add_executable(${example} examples/${example}.c)
  target_link_libraries(${example} PRIVATE anyrnn m Threads::Threads)
endforeach()
# Linked as a plug-in or a device would be: with only those parts of the library that it reaches.
add_executable(stream examples/stream.c)
target_link_libraries(stream PRIVATE anyrnn_static)
target_link_options(stream PRIVATE LINKER:$<IF:$<PLATFORM_ID:Darwin>,-dead_strip,--gc-sections>)
# The sentiment example includes its Tile text as a list of bytes.
file(READ examples/sentiment.tile hex HEX)
string(REGEX REPLACE "(..)" "0x\\1," bytes ${hex})
file(GENERATE OUTPUT generated/sentiment.tile.inc CONTENT "${bytes}0\n")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS examples/sentiment.tile)
target_include_directories(sentiment PRIVATE ${PROJECT_BINARY_DIR}/generated)

enable_testing()
add_subdirectory(tests)
add_subdirectory(cli)
include(cmake/install.cmake)
