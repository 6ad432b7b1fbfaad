# The ONNX Runtime plug-in. It needs no ONNX Runtime to build, and finds libanyrnn beside itself.
file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(anyrnn_onnxruntime MODULE ${sources})
find_package(Threads REQUIRED)
target_link_libraries(anyrnn_onnxruntime PRIVATE anyrnn Threads::Threads)
set_target_properties(anyrnn_onnxruntime PROPERTIES INSTALL_RPATH $ORIGIN)
if(SKBUILD)
  install(TARGETS anyrnn_onnxruntime LIBRARY DESTINATION anyrnn)
endif()
