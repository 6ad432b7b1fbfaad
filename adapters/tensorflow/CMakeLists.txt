# The TensorFlow plug-in. It needs no TensorFlow to build, and finds libanyrnn beside itself.
file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(anyrnn_tensorflow MODULE ${sources})
find_package(Threads REQUIRED)
target_link_libraries(anyrnn_tensorflow PRIVATE anyrnn Threads::Threads ${CMAKE_DL_LIBS})
set_target_properties(anyrnn_tensorflow PROPERTIES INSTALL_RPATH $ORIGIN)
if(SKBUILD)
  install(TARGETS anyrnn_tensorflow LIBRARY DESTINATION anyrnn)
endif()
