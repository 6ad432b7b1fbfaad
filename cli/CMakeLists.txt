# CMakeLists.txt: the anyrnn program, with the benchmark's shapes built in.
set(suite ${PROJECT_SOURCE_DIR}/bench/shapes.tsv)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${suite})
file(READ ${suite} suite_hex HEX)
string(REGEX REPLACE "(..)" "'\\\\x\\1'," suite_bytes ${suite_hex})
file(CONFIGURE OUTPUT shapes.tsv.inc CONTENT "@suite_bytes@\n" @ONLY)

add_executable(anyrnn_cli
    arguments.c bench.c check.c devices.c explain.c failure.c main.c shape.c timing.c workload.c)
target_sources(anyrnn_cli PRIVATE inspect.c npy.c run.c)
target_compile_options(anyrnn_cli PRIVATE -Wno-missing-field-initializers)
set_target_properties(anyrnn_cli PROPERTIES OUTPUT_NAME anyrnn)
target_compile_definitions(anyrnn_cli PRIVATE _POSIX_C_SOURCE=200809L)
target_include_directories(anyrnn_cli PRIVATE ${CMAKE_CURRENT_BINARY_DIR} ../src)
target_link_libraries(anyrnn_cli PRIVATE anyrnn_cases anyrnn_static m)
if(MINGW)
  # Its import library would overwrite that of libanyrnn.dll.
  set_target_properties(anyrnn_cli PROPERTIES ARCHIVE_OUTPUT_NAME anyrnn_cli)
  enable_language(RC)
  target_sources(anyrnn_cli PRIVATE windows.rc)
endif()
