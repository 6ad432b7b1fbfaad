# embed_files(name files...): writes name.c, which has the files' bare names and texts, in this order,
# as the embedded_files `name`.
function(embed_files name)
  set(code "/* Made by embed.cmake. */\n#include \"base/embedded.h\"\n")
  set(count 0)
  foreach(path ${ARGN})
    get_filename_component(path ${path} ABSOLUTE)
    file(READ ${path} hex HEX)
    string(REGEX REPLACE "(..)" "'\\\\x\\1'," bytes ${hex})
    get_filename_component(bare ${path} NAME)
    string(APPEND code "static const char file${count}[] = {${bytes}0};\n")
    string(APPEND names "\"${bare}\", ")
    string(APPEND texts "file${count}, ")
    math(EXPR count "${count} + 1")
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${path})
  endforeach()
  string(APPEND code "static const char *const names[] = {${names}};\n"
    "static const char *const texts[] = {${texts}};\n"
    "const embedded_files ${name} = {${count}, names, texts};\n")
  file(GENERATE OUTPUT ${CMAKE_CURRENT_BINARY_DIR}/${name}.c CONTENT "${code}")
endfunction()
