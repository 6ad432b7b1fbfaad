# The RNN part of MIOpen's C API. It needs no ROCm to build, and finds libanyrnn beside itself.
file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(anyrnn_miopen SHARED ${sources})
target_include_directories(anyrnn_miopen PUBLIC
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_link_libraries(anyrnn_miopen PRIVATE anyrnn Threads::Threads)
set_target_properties(anyrnn_miopen PROPERTIES EXPORT_NAME miopen
  INSTALL_RPATH $<IF:$<PLATFORM_ID:Darwin>,@loader_path,$ORIGIN>)

if(WIN32) # a DLL has no visibility to go by, so its exports are listed from the header
  set(header include/miopen/miopen.h)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${header})
  file(READ ${header} text)
  string(REGEX MATCHALL "miopen[A-Za-z0-9_]+\\(" names "${text}")
  string(REPLACE "(" "\n" names ${names})
  file(GENERATE OUTPUT exports.def CONTENT "EXPORTS\n${names}")
  target_sources(anyrnn_miopen PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/exports.def)
endif()

if(SKBUILD)
  install(TARGETS anyrnn_miopen LIBRARY DESTINATION anyrnn RUNTIME DESTINATION anyrnn)
  install(DIRECTORY include DESTINATION anyrnn)
endif()
