# The RNN part of MIOpen's C API.
add_adapter(miopen SHARED)
target_include_directories(anyrnn_miopen PUBLIC
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)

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
  install(DIRECTORY include DESTINATION anyrnn)
endif()
