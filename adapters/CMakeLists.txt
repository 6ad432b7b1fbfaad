# The adapters need none of their hosts to build, and find libanyrnn beside themselves.
function(add_adapter host kind)
  file(GLOB sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/adapters/${host}/*.c)
  add_library(anyrnn_${host} ${kind} ${sources})
  target_link_libraries(anyrnn_${host} PRIVATE anyrnn Threads::Threads ${CMAKE_DL_LIBS})
  target_compile_definitions(anyrnn_${host} PRIVATE ANYRNN_BUILDING_SHARED)
  set_target_properties(anyrnn_${host} PROPERTIES EXPORT_NAME ${host}
    INSTALL_RPATH $<IF:$<PLATFORM_ID:Darwin>,@loader_path,$ORIGIN>)
  if(SKBUILD)
    install(TARGETS anyrnn_${host} LIBRARY DESTINATION anyrnn RUNTIME DESTINATION anyrnn)
  endif()
endfunction()

add_adapter(onnxruntime MODULE)
add_adapter(tensorflow MODULE)
add_subdirectory(miopen)
