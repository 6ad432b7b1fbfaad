# embed_files(output files...): writes a C file that holds the files' texts, and their bare names.
function(embed_files output)
  set(code "/* Made by embed.cmake. */\n")
  set(count 0)
  foreach(path ${ARGN})
    file(READ ${path} hex HEX)
    string(REGEX REPLACE "(..)" "0x\\1," bytes ${hex})
    get_filename_component(name ${path} NAME)
    string(APPEND code "static const char file${count}[] = {${bytes}0};\n")
    string(APPEND names "\"${name}\", ")
    string(APPEND texts "file${count}, ")
    math(EXPR count "${count} + 1")
  endforeach()
  string(APPEND code "const int ar_kernel_file_count = ${count};\n"
    "const char *const ar_kernel_file_names[] = {${names}};\n"
    "const char *const ar_kernel_files[] = {${texts}};\n")
  file(GENERATE OUTPUT ${output} CONTENT "${code}")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${ARGN})
endfunction()
